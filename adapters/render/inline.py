"""Emphasis, code, links and images, as runs."""

from __future__ import annotations

from collections.abc import Iterable

from markdown_it.token import Token
from msgspec.structs import replace

from adapters.render.document import VISIBLE, Run, Style, text_of

_EMPHASIS = {"strong": "bold", "em": "italic", "s": "strike"}


def inline_runs(tokens: Iterable[Token] | None, base: Style, indent: str = "") -> list[Run]:
    runs: list[Run] = []
    styles = [base]
    links: list[tuple[Token, int]] = []  # each open link, and the run at which its label starts
    for token in tokens or ():
        style = styles[-1]
        match token.type:
            case "strong_open" | "em_open" | "s_open":
                styles.append(replace(style, **{_EMPHASIS[token.tag]: True}))
            case "strong_close" | "em_close" | "s_close":
                styles.pop()
            case "link_open":
                links.append((token, len(runs)))
            case "link_close":
                opening, start = links.pop()
                runs[start:] = _link(opening, runs[start:], style)
            case "image":
                runs += inline_runs(token.children, style, indent)
                runs += _asides(style, token.attrs["src"], token.attrs.get("title"))
            case "code_inline":
                code = replace(style, code=True, bold=False, italic=False, strike=False)
                runs.append(Run(token.content, code))
            case "softbreak" | "hardbreak":
                runs.append(Run("\n" + indent, style))
            case _:
                runs.append(Run(token.content, style))
    return runs


def _link(token: Token, label: list[Run], style: Style) -> list[Run]:
    url, title, text = str(token.attrs["href"]), token.attrs.get("title"), text_of(label)
    if not url:
        return [Run("[", style), *label, Run("]()", style)]
    if text == url:  # both platforms link a bare address by themselves
        return label + _asides(style, title)
    # An address must hide neither behind nothing nor behind a different address.
    if "://" in text or not VISIBLE.search(text):
        return label + _asides(style, url, title)
    linked = [Run(run.text, replace(run.style, link=url, code=False)) for run in label]
    return linked + _asides(style, title)


def _asides(style: Style, *asides: object) -> list[Run]:
    return [Run(f" ({aside})", style) for aside in asides if aside]
