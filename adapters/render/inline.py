"""Emphasis, code, links and images, as runs."""

import re
from collections.abc import Iterable

from markdown_it.token import Token
from msgspec.structs import replace

from adapters.render.document import VISIBLE, Run, Style, text_of

_EMPHASIS = {"strong": "bold", "em": "italic", "s": "strike"}

_MAX_URL = 1000  # bytes; leaves room for a label in the smallest message
_URL = re.compile(
    r"""https?://
    (?:[a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?\.){1,10} [a-z]{2,63}
    (?: :(?P<port>[1-9][0-9]{0,4}) )?
    (?: [/?\#] (?u:[^\s<>\\`\x00-\x1f\x7f])* )?""",
    re.ASCII | re.IGNORECASE | re.VERBOSE,
)


def inline_runs(tokens: Iterable[Token] | None, base: Style, indent: str = "") -> list[Run]:
    """Convert inline tokens to runs. `indent` follows each line break."""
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
                runs[start:] = _link(opening, token, runs[start:], style)
            case "image":
                runs += _link(token, token, inline_runs(token.children, style, indent), style)
            case "code_inline":
                code = replace(style, code=True, bold=False, italic=False, strike=False)
                runs.append(Run(token.content, code))
            case "softbreak" | "hardbreak":
                runs.append(Run("\n" + indent, style))
            case "lines":
                runs.append(Run(token.content.replace("\n", "\n" + indent), style))
            case _:
                runs.append(Run(token.content, style))
    return runs


def _link(opening: Token, closing: Token, label: list[Run], style: Style) -> list[Run]:
    """A link, or an image, whose one token both opens and closes it."""
    is_image = opening.type == "image"
    url = str(opening.attrs["src" if is_image else "href"])
    title = str(opening.attrs.get("title", ""))
    if opening.markup == "autolink":
        return label if _is_linkable(url) else [Run("<", style), *label, Run(">", style)]
    tail, text = closing.meta["tail"], text_of(label)
    # Anything that no platform would open, or that the parser had to decode, stays as written.
    # So does a target too involved for the filters to read past, since hiding it could join words.
    simple = "\n" not in tail and tail.count("(") <= 3
    if not (simple and _is_linkable(url) and url in tail and title in tail):
        return [Run("![" if is_image else "[", style), *label, Run(tail, style)]
    if text == url:  # platforms link a bare address by themselves
        return label + _in_parentheses(style, title)
    # An address must hide neither behind nothing nor behind a different address.
    has_address = "://" in text or any(run.style.link for run in label)
    if is_image or has_address or not VISIBLE.search(text):
        return label + _in_parentheses(style, url, title)
    linked = [Run(run.text, replace(run.style, link=url, code=False)) for run in label]
    return linked + _in_parentheses(style, title)


def _is_linkable(url: str) -> bool:
    """Tell whether every platform takes the address. Telegram refuses a message for a bad one."""
    match = _URL.fullmatch(url) if len(url.encode()) <= _MAX_URL else None
    return match is not None and int(match["port"] or 0) < 2**16


def _in_parentheses(style: Style, *notes: str) -> list[Run]:
    return [Run(f" ({note})", style) for note in notes if note]
