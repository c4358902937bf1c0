"""The ways in which a piece of Markdown can be read.

Whether `_` or `](` is markup depends on text far away, and on the platform. A stream can know
neither, so the filters try each plausible reading, and redact what any of them matches.
"""

import html
import re
from functools import cache, lru_cache
from typing import NamedTuple
from urllib.parse import unquote

from hooks.visible import INVISIBLE


class Syntax(NamedTuple):
    """One family of markup, as regular expressions without capturing groups."""

    initials: str
    """The inside of a character class that holds the first character of every token."""
    token: str
    unfinished: str
    """An end of the text that what follows could make a token, or a different one."""


Reading = frozenset[Syntax]

_SPACES = r"\xa0\u2007\u2009\u202f"
_HYPHENS = r"\u2010-\u2013\u2212"


def visible_forms(found: list[str]) -> list[str]:
    """Return what the reader sees of each token: one character or none."""
    return ["" if token[0] in "*~`[]|<>#!_" else _character(token) for token in found]


@lru_cache(maxsize=1024)
def _character(token: str) -> str:
    if token[0] == "%" or (token[0] == "\\" and token[1].isalpha()):
        return _decoded(token)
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
    # No renderer hides a longer target, and a bound keeps an endless one from holding the stream.
    some = "{0,2000}+"
    nested = rf"\((?:{plain}|\((?:{plain}){some}(?:\){otherwise})){some}(?:\){otherwise})"
    target = rf"<[^<>\n]{some}(?:>{otherwise})|(?:{plain}|{nested}){some}"
    title = "|".join(
        rf"{left}(?:\\.|[^{left}{right}\n]){some}(?:{right}{otherwise})"
        for left, right in ('""', "''", (r"\(", r"\)"))
    )
    inline = rf"\(\s{some}(?:{target})\s{some}(?:{title})?\s{some}(?:\){otherwise})"
    return rf"\](?:{inline}|\[[^\[\]\n]{{0,100}}+(?:\]{otherwise}){otherwise})"


_HEX = "[0-9A-Fa-f]"
_CHARACTERS = Syntax(
    rf"\\&{INVISIBLE}{_SPACES}{_HYPHENS}",
    rf"\\[\n!-/:-@\[-`{{-~]|&#?[A-Za-z0-9]{{1,31}};|[{INVISIBLE}{_SPACES}{_HYPHENS}]",
    r"\\|&#?[A-Za-z0-9]{0,31}",
)
_ENCODINGS = Syntax(
    r"%\\",
    rf"\\[nrt]|\\u{_HEX}{{4}}|%[0-7]{_HEX}|%[C-Fc-f]{_HEX}(?:%[89ABab]{_HEX}){{1,3}}",
    rf"\\(?:u{_HEX}{{0,3}})?|(?:%[C-Fc-f]{_HEX}(?:%[89ABab]{_HEX}){{0,2}})?(?:%{_HEX}?)?",
)
_LINKS = Syntax(r"\]", _link_tail(""), _link_tail(r"|\Z"))
_LINE_MARKS = r"(?<![^\n])[>#][># ]{0,60}+"  # of quotes and headings
_MARKS = Syntax(r"*~`\[\]|>#!", rf"[*~`\[]+|\]|!(?=\[)|\|\||{_LINE_MARKS}", rf"[|!]|{_LINE_MARKS}")
# Chats show a tag as it is written, and a client of the HTTP API may not.
_TAGS = Syntax(
    "<",
    r"</?[A-Za-z]{1,10} ?/?>|<!--[^<>\n]{0,100}>",
    r"</?(?:[A-Za-z]{1,10} ?/?)?|<!-?|<!--[^<>\n]{0,100}",
)
_UNDERSCORES = Syntax("_", r"(?<![^\W_])_|_(?![^\W_])", "_")
# Where two tokens start alike, the earlier syntax wins.
_SYNTAXES = (_ENCODINGS, _CHARACTERS, _LINKS, _MARKS, _TAGS, _UNDERSCORES)

SOURCE: Reading = frozenset()
DECODED: Reading = frozenset({_CHARACTERS, _ENCODINGS})
READINGS: tuple[Reading, ...] = (
    SOURCE,
    DECODED,
    frozenset({_CHARACTERS, _MARKS}),
    frozenset({_CHARACTERS, _MARKS, _LINKS}),
    frozenset({_CHARACTERS, _MARKS, _UNDERSCORES}),
    frozenset({_CHARACTERS, _MARKS, _LINKS, _UNDERSCORES}),
    frozenset({_CHARACTERS, _MARKS, _LINKS, _TAGS}),
    frozenset({_CHARACTERS, _MARKS, _LINKS, _TAGS, _UNDERSCORES}),
)


@cache
def _any_initial() -> re.Pattern[str]:
    return re.compile(f"[{''.join(syntax.initials for syntax in _SYNTAXES)}]")


@cache
def _sign(syntax: Syntax) -> re.Pattern[str]:
    """Matches where a token starts. `re` skips quickly to a leading character class."""
    return re.compile(rf"[{syntax.initials}](?<=(?={syntax.token}|(?:{syntax.unfinished})\Z).)")


def syntaxes_in(text: str) -> Reading:
    """Return the syntaxes of which a token could start in the text."""
    if not (first := _any_initial().search(text)):
        return SOURCE
    return frozenset(syntax for syntax in _SYNTAXES if _sign(syntax).search(text, first.start()))


@cache
def tokens(reading: Reading, final: bool) -> re.Pattern[str]:
    """Matches an unfinished end in its first group, or else a token in its second."""
    syntaxes = [syntax for syntax in _SYNTAXES if syntax in reading]
    initials = "".join(syntax.initials for syntax in syntaxes)
    unfinished = "(?!)" if final else "|".join(syntax.unfinished for syntax in syntaxes)
    token = "|".join(syntax.token for syntax in syntaxes)
    return re.compile(rf"(?=[{initials}])(?:({unfinished})\Z|({token}))")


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
