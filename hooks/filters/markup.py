"""The ways in which a piece of Markdown can be read.

Whether `_` or `](` is markup depends on text far away, and on the platform. A stream can know
neither, so the filters try each plausible reading, and redact what any of them matches.
"""

import html
import re
from collections.abc import Callable
from functools import cache
from typing import NamedTuple
from urllib.parse import unquote

from hooks.visible import INVISIBLE


class Syntax(NamedTuple):
    """One family of markup, as regular expressions without capturing groups."""

    name: str
    initials: str
    """The inside of a character class that holds the first character of every token."""
    token: str
    unfinished: str
    """An end of the text that what follows could make a token, or a different one."""
    visible_form: Callable[[str], str] = lambda token: ""
    """What the reader sees of a token: one character or none."""


Reading = frozenset[Syntax]

_SPACES = r"\xa0\u2007\u2009\u202f"
_HYPHENS = r"\u2010-\u2013\u2212"


def _character(token: str) -> str:
    character = token[1] if token[0] == "\\" else html.unescape(token)[:1]
    if re.match(f"[{_SPACES}]", character):
        return " "
    if re.match(f"[{_HYPHENS}]", character):
        return "-"
    return "" if re.match(f"[{INVISIBLE}]", character) else character


def _decoded(token: str) -> str:
    if token[0] == "%":
        return unquote(token)[0]
    return {"n": "\n", "r": "\r", "t": "\t"}.get(token[1]) or chr(int(token[2:], 16))


def _link_tail(otherwise: str) -> str:
    """What follows a link's text. `otherwise` may stand in for each closing character."""
    plain = r"\\\S|[^\s()]"
    nested = rf"\((?:{plain}|\((?:{plain})*+(?:\){otherwise}))*+(?:\){otherwise})"
    target = rf"<[^<>\n]*+(?:>{otherwise})|(?:{plain}|{nested})*+"
    title = "|".join(
        rf"{left}(?:\\.|[^{left}{right}\n])*+(?:{right}{otherwise})"
        for left, right in ('""', "''", (r"\(", r"\)"))
    )
    inline = rf"\(\s*+(?:{target})\s*+(?:{title})?\s*+(?:\){otherwise})"
    return rf"\](?:{inline}|\[[^\[\]\n]{{0,100}}+(?:\]{otherwise}){otherwise})"


_HEX = "[0-9A-Fa-f]"
_CHARACTERS = Syntax(
    "characters",
    rf"\\&{INVISIBLE}{_SPACES}{_HYPHENS}",
    rf"\\[!-/:-@\[-`{{-~]|&#?[A-Za-z0-9]{{1,31}};|[{INVISIBLE}{_SPACES}{_HYPHENS}]",
    r"\\|&#?[A-Za-z0-9]{0,31}",
    _character,
)
_ENCODINGS = Syntax(
    "encodings",
    r"%\\",
    rf"\\[nrt]|\\u{_HEX}{{4}}|%[0-7]{_HEX}|%[C-Fc-f]{_HEX}(?:%[89ABab]{_HEX}){{1,3}}",
    rf"\\u{_HEX}{{0,3}}|(?:%[C-Fc-f]{_HEX}(?:%[89ABab]{_HEX}){{0,2}})?(?:%{_HEX}?)?",
    _decoded,
)
_LINKS = Syntax("links", r"\]!", _link_tail("") + r"|!(?=\[)", _link_tail(r"|\Z") + "|!")
_MARKS = Syntax(
    "marks",
    r"*~`\[\]|<",
    r"[*~`\[]+|\]|\|\||</?[A-Za-z]{1,10} ?/?>|<!--[^<>\n]{0,100}>",
    r"\||</?(?:[A-Za-z]{1,10} ?/?)?|<!-?|<!--[^<>\n]{0,100}",
)
_UNDERSCORES = Syntax("underscores", "_", r"(?<![^\W_])_|_(?![^\W_])", "_")
# Where two tokens start alike, the earlier syntax wins.
_SYNTAXES = (_ENCODINGS, _CHARACTERS, _LINKS, _MARKS, _UNDERSCORES)

SOURCE: Reading = frozenset()
DECODED: Reading = frozenset({_CHARACTERS, _ENCODINGS})
READINGS: tuple[Reading, ...] = (
    SOURCE,
    DECODED,
    frozenset({_CHARACTERS, _MARKS}),
    frozenset({_CHARACTERS, _MARKS, _LINKS}),
    frozenset({_CHARACTERS, _MARKS, _UNDERSCORES}),
    frozenset({_CHARACTERS, _MARKS, _LINKS, _UNDERSCORES}),
)
VISIBLE_FORM = {syntax.name: syntax.visible_form for syntax in _SYNTAXES}


@cache
def _initials(*syntaxes: Syntax) -> re.Pattern[str]:
    return re.compile(f"[{''.join(syntax.initials for syntax in syntaxes)}]")


@cache
def _any_initial() -> re.Pattern[str]:
    return _initials(*_SYNTAXES)


def syntaxes_in(text: str) -> Reading:
    """The syntaxes of which a token could start in the text."""
    if not _any_initial().search(text):
        return SOURCE
    return frozenset(syntax for syntax in _SYNTAXES if _initials(syntax).search(text))


@cache
def tokens(reading: Reading, final: bool) -> re.Pattern[str]:
    """Matches a token in a group named for its syntax, or an end in the group `unfinished`."""
    syntaxes = [syntax for syntax in _SYNTAXES if syntax in reading]
    choices = [f"(?P<{syntax.name}>{syntax.token})" for syntax in syntaxes]
    if not final:
        unfinished = "|".join(syntax.unfinished for syntax in syntaxes)
        choices.insert(0, rf"(?P<unfinished>{unfinished})\Z")
    return re.compile(f"(?={_initials(*syntaxes).pattern})(?:{'|'.join(choices)})")


def unpaired_marks(removed: str, before: str) -> tuple[str, str]:
    """The opening and the closing marks in removed text whose partners lie outside it."""
    line = before.rpartition("\n")[2].lstrip().removeprefix("* ")
    earlier = _marks(line)
    unpaired: list[str] = []
    for mark in _marks(removed):
        partner = "[" if mark == "]" else mark
        if mark != "[" and partner in unpaired:
            unpaired.remove(partner)
        else:
            unpaired.append(mark)
    opening = closing = ""
    for mark in unpaired:
        if mark == "]" or (mark != "[" and earlier.count(mark) % 2):
            closing += mark
        else:
            opening += mark
    return opening, closing


def _marks(text: str) -> list[str]:
    pattern = r"\\.|(\*\*?|~~|\|\||__|`+|[\[\]]|(?<![^\W_])_|_(?![^\W_]))"
    return [mark for mark in re.findall(pattern, text) if mark]
