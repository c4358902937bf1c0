"""Decides whether a delimiter opens a formula, and where that ends.

Each delimiter has an everyday use too: `$` in prices and shell variables, and `\\(` and `\\[` as
escaped brackets. So what lies between two of them must look like math, and in doubt it is not.

Every decision rests on text that has arrived and that no later text can change. Until then the
answer is `Undecided`, so a stream gets the same result however it is cut.
"""

import re
from typing import NamedTuple

from hooks.latex.environments import ENVIRONMENTS
from hooks.latex.formula import is_known

MAX_INLINE, MAX_DISPLAY = 1000, 4000  # characters in one formula
CONTEXT = 64  # how many characters on either side of a formula can matter

_CLOSERS = {"$": "$", "$$": "$$", "\\(": "\\)", "\\[": "\\]"}
# All that may come before the closer. It stops at code, and at the start of another formula.
_BODIES = {
    "$": re.compile(r"(?:[^\\$`\n]++|\\[^()\[\]\n])*+"),
    "$$": re.compile(r"(?:[^\\$`]++|\\[^()\[\]]|\$(?=[^$]))*+"),
    "\\(": re.compile(r"(?:[^\\`]++|\\[^()\[\]])*+"),
    "\\[": re.compile(r"(?:[^\\`]++|\\[^()\[\]])*+"),
}
_BLANK_LINE = re.compile(r"\n[ \t\r>]*\n")
_BRACES = re.compile(r"(?P<open>\{)|(?P<close>\})|\\.|(?P<code>`)", re.S)
_BEGINS = re.compile(r"(?P<open>\\begin\{)|(?P<close>\\end\{[A-Za-z*]*\})|\\.|(?P<code>`)", re.S)
_MAX_NESTING = 20
_ATTACHED = re.compile(rf"[!-~]{{0,{CONTEXT}}}")

# Prose after a price or a shell variable. This frees a preview long before the end of the line.
_PROSE_AHEAD = re.compile(
    r"""(?=[^\w\n]|\d|[A-Z]{3}) [^\\{]*? [^\W\d_]{2} [,.:]?[ ] [^\W\d_]{2}   # two words
    | [^\\{]*? [，。；！？]
    | [^\\{^=]{80}""",
    re.VERBOSE,
)
_TWO_PRICES = re.compile(r"\d[\d.,]*[,;] \d[\d.,]*")  # "$5, 6$"
_WORDS = re.compile(r"""[^\W\d_]{2}\s+\w|\w\s+[^\W\d_]{2}|["@#&\u2e80-\ud7ff]|\*\*|__""")
_DANGLING = re.compile(r"^[,.:;/*)?]|(?<!\^)[-+*]$|[,.:;/=<>(\[_^\\]$")
_RELATION = re.compile(r"[=<>+^]|\b[A-Za-z]_\w\b")
_LONG_WORD = re.compile(r"[a-z]{4}|[^\W\d_]{6}")


class Undecided(Exception):
    """The answer depends on text that has yet to arrive."""


class FormulaSpan(NamedTuple):
    latex: str
    end: int
    display: bool  # whether its rows are meant to be lines
    before: str  # the ASCII characters that touch it on either side, up to a space
    after: str


def find_span(text: str, start: int, opener: str, *, final: bool) -> FormulaSpan | None:
    """The formula that `opener` starts at `start`, if any. `final` says that the text is whole."""
    inside = start + len(opener)
    if opener in _CLOSERS:
        stop = _closer(text, inside, opener, final)
    else:
        stop = _balanced_end(text, start, opener, final)
    if stop is None:
        return None
    end = stop + len(_CLOSERS.get(opener, ""))
    after = _match(_ATTACHED, text, end, len(text))
    if end + len(after) == len(text) and not final:
        raise Undecided
    before = text[max(0, start - CONTEXT) : start]
    if opener in _CLOSERS and not _is_math(opener, before, text[inside:stop], after):
        return None
    latex = text[inside if opener in _CLOSERS else start : stop]
    return FormulaSpan(
        latex, end, opener not in ("$", "\\("), re.split("[^!-~]", before)[-1], after
    )


def _match(pattern: re.Pattern[str], text: str, start: int, limit: int) -> str:
    match = pattern.match(text, start, limit)
    return match[0] if match else ""


def _closer(text: str, inside: int, opener: str, final: bool) -> int | None:
    """Where the delimiter that closes `opener` starts."""
    limit = inside + (MAX_INLINE if opener in ("$", "\\(") else MAX_DISPLAY)
    body = _match(_BODIES[opener], text, inside, limit)
    if _BLANK_LINE.search(body.partition("\\begin")[0]):
        return None
    if opener[0] == "$" and _PROSE_AHEAD.match(body):
        return None
    stop = inside + len(body)
    if text.startswith(_CLOSERS[opener], stop):
        return stop
    if not final and text[stop : stop + 2] in ("", "\\", "$") and len(text) < limit + 2:
        raise Undecided
    return None


def _balanced_end(text: str, start: int, opener: str, final: bool) -> int | None:
    """The end of a bare `\\boxed{..}` or environment."""
    name = re.match(r"\\[a-z]+(?:(\{)([A-Za-z*]{0,20})(.?))?", text[start : start + 30], re.S)
    if not (name and name[1]):
        return None
    if opener == "\\begin" and not (name[3] == "}" and ENVIRONMENTS.fullmatch(name[2])):
        if not (name[3] or final):
            raise Undecided
        return None
    depth, limit = 0, start + MAX_DISPLAY
    for mark in (_BEGINS if opener == "\\begin" else _BRACES).finditer(text, start, limit):
        depth += (mark.lastgroup == "open") - (mark.lastgroup == "close")
        if mark.lastgroup == "code" or depth > _MAX_NESTING:
            return None
        if mark.lastgroup == "close" and depth == 0:
            return mark.end()
    if not final and len(text) < limit:
        raise Undecided
    return None


def _is_math(opener: str, before: str, body: str, after: str) -> bool:
    """Whether `body`, which lies between a pair of delimiters, is a formula."""
    core = re.sub(r"\n[ \t>]*", " ", body).strip()
    if not core:
        return False
    if opener == "\\(" and _is_regex_group(before, core):
        return False
    # Only a script or a macro is written onto a word, as in `CO$_2$` and `5$\times$`.
    if re.search(r"[A-Za-z0-9]\Z", before) and body[0] not in "^_\\" and not body[0].isspace():
        return opener[0] == "\\" and _has_latex(core)
    if opener == "$":
        return _is_between_dollars(before, body, after)
    if _has_latex(core):
        return True
    if opener[0] == "\\" and body[0].isspace() and body[-1].isspace():
        return True  # nobody pads an escaped bracket
    if re.match(r"[ \r]*\n", body) and body.rstrip(" \t>").endswith("\n"):
        return True  # its delimiters have lines of their own
    if not _is_expression(core):
        return False
    if opener == "$$":
        return bool(re.search(r"\w", core)) and not (core.isalpha() and len(core) > 1)
    return opener == "\\(" or bool(_RELATION.search(core))


def _is_regex_group(before: str, core: str) -> bool:
    """Whether `\\(..\\)` belongs to sed or grep."""
    alternatives = re.fullmatch(r"[\w .*-]+(?:\\\|[\w .*-]+)+", core) and re.search(r"\w\w", core)
    return bool(alternatives or re.search(r"""['"]s/\S*\Z""", before))


def _is_between_dollars(before: str, body: str, after: str) -> bool:
    """Whether `body` is a formula between single dollar signs, which have many other uses."""
    padded, core = body[0].isspace(), body.strip()
    if body[-1].isspace() and not padded and re.match(r"[\w{(\\]", after):
        return False  # the second sign starts something of its own
    if padded and re.search(r"\d\s?\Z", before) and core[0] not in "^_\\":
        return False  # "5 $"
    if _has_latex(core):
        return True
    if padded != body[-1].isspace() or _TWO_PRICES.fullmatch(core) or not _is_expression(core):
        return False
    if padded and core.isalpha() and len(core) > 1:
        return False  # "in $ or $"
    if core[0] in "{(" and after[:1] in ("{", "("):
        return False  # `${A}${B}`
    if not re.match(r"(?!(?:s|st|nd|rd|th)\b)[A-Za-z0-9_$]", after):
        return True  # it ends its word, or takes an ending as in `$n$th`
    # In `$a$b` the second sign starts a variable, but a script may stand inside a word.
    return core[0] in "^_" or bool(re.search(r"\^|_\d$", core) and after[0].isalpha())


def _has_latex(core: str) -> bool:
    """Whether it holds what only LaTeX would. In `$HOME\\bin`, a backslash does not prove that."""
    if re.match(r"\\[A-Za-z]+(?:\{|$)", core) or re.search(r"[_^]\{|\d\\ \w", core):
        return True
    return any(map(is_known, re.findall(r"\\([A-Za-z]+|[^\\ _#&])", core)))


def _is_expression(core: str) -> bool:
    """Whether text without a known macro reads as math, such as `x` or `f(2) = 5`."""
    if core in ("+", "-", "=", "<", ">"):
        return True
    if _WORDS.search(core) or _DANGLING.search(core) or not re.search(r"[^\W_]", core):
        return False
    if core.count("|") % 2 and "(" not in core and "{" not in core:
        return False  # it reaches into the next cell of a table
    return bool(_RELATION.search(core)) or not (_LONG_WORD.search(core) or "\\" in core)
