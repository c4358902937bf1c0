"""Discord's dialect of Markdown.

Every line opens and closes its own marks, and every chunk its own fences. Text is escaped just
where Discord would take it for markup: a mark that vanished could join two words that the filters
saw apart. Mentions stay as written, and the adapter's `allowed_mentions` keeps them silent.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from itertools import groupby

from msgspec.structs import replace

from adapters.render.document import BULLET, Run, text_of, utf16_length
from adapters.render.markdown import parse
from adapters.render.split import split
from adapters.types import Chunk

_MAX_LENGTH = 2000
_MAX_HEADING = 3
_GAP = "\u200b"  # keeps marks apart where Discord has no escape

# Style fields and their marks, outermost first.
_LAYERS = (("link", ""), ("strike", "~~"), ("bold", "**"), ("italic", "*"), ("code", ""))

# Discord reads no markup in an address, and would show a backslash put there.
_URL = r"https?://(?:[^\s<`*~|\\\]]|(?<=[/=])\*(?=[/\w&])|~(?!~)|\|(?!\|)|\](?!\())+"
_MARK = re.compile(
    rf"""(?=[h\\`*_~|(\[\]]) (?:
      (?P<url>{_URL})
    | (?P<snake>(?<=[A-Za-z0-9])_(?=[A-Za-z0-9]))
    | (?P<times>(?<=[ ])\*(?=[ ]))
    | (?P<bracket>[\[\]])
    | \\(?![A-Za-z0-9 ]) | [`*_] | ~(?=~) | (?<=~)~ | \|(?=\|) | (?<=\|)\|
    | (?<=\])\((?=\s*<?\w+:)
    )""",
    re.VERBOSE,
)
# Matches up to where a backslash stops a line from being a heading, a quote or a list item.
_LINE_MARK = re.compile(r"\s*(?:(?=(?:#{1,3}|-#|>|>>>|[-*])\s)|[0-9]+(?=\.\s))")
# Ends the italics that any earlier underscore began, even from inside code or an address.
_ITALICS_END = re.compile(r"(?<![\\_])(?:__)*_(?![A-Za-z0-9_])")
_STYLING = re.compile(
    rf"""(?P<kept> \\. | ^```.*?^``` | ``.+?``(?!`) | `[^`]+` | {_URL} | (?<=[ ])\*(?=[ ]) )
    | \[ (?P<label>(?:\\.|[^\\\[\]\n])+) \]\( (?P<target><http[^\s>]+>|http[^\s)]+) \)
    | \*+ | ~~""",
    re.DOTALL | re.MULTILINE | re.VERBOSE,
)


def render(markdown: str) -> list[Chunk]:
    """The messages that show `markdown`: at least one, unless it is blank."""
    return split(parse(markdown), _write, _MAX_LENGTH)


def plain(chunk: Chunk) -> Chunk:
    """A rendered chunk without emphasis or masked links, and no longer than it was.

    Discord has no plain mode, so code and escapes stay: they are how it shows text as it is.
    """
    return Chunk(_STYLING.sub(_unstyled, chunk.text))


def _unstyled(match: re.Match[str]) -> str:
    if match["label"]:
        return f"{_STYLING.sub(_unstyled, match['label'])} ({match['target']})"
    exposed = match.string.endswith(("|", "~", "]", "`"), 0, match.start())
    return match["kept"] or (_GAP if exposed else "")


def _write(runs: list[Run]) -> Chunk | None:
    text = _message(runs, snakes=False)
    if "_" in text and _ITALICS_END.search(text):
        text = _message(runs, snakes=True)
    return Chunk(text) if utf16_length(text) <= _MAX_LENGTH else None


def _message(runs: list[Run], snakes: bool) -> str:
    """With `snakes`, even the underscores of snake_case are escaped."""
    parts = []
    for language, group in groupby(runs, key=lambda run: run.style.block):
        if language is None:
            parts.append("\n".join(_line(line, snakes) for line in _lines(list(group))))
        else:
            code = re.sub("`{3,}", lambda ticks: _GAP.join(ticks[0]), text_of(group))
            parts.append(f"```{language}\n{code}\n```")
    return "".join(parts)


def _lines(runs: list[Run]) -> Iterator[list[Run]]:
    line: list[Run] = []
    for text, style in runs:
        for number, part in enumerate(text.split("\n")):
            if number:
                yield line or [Run("", style)]
                line = []
            if part:
                line.append(Run(part, style))
    yield line


def _line(runs: list[Run], snakes: bool) -> str:
    if not runs:
        return ""
    prefix = "> " if runs[0].style.quote else ""
    # Discord drops the hashes that end a heading, so one about C# stays a bold line.
    if 0 < runs[0].style.heading <= _MAX_HEADING and not runs[-1].text.endswith("#"):
        light = [Run(text, replace(style, bold=False)) for text, style in runs]
        return f"{prefix}{'#' * runs[0].style.heading} {_styled(light, 0, snakes)}"
    while runs and (runs[0].style.marker or runs[0].text.isspace()) and not runs[0].style.code:
        prefix += runs[0].text.replace(BULLET, "-")
        runs = runs[1:]
    body = _styled(runs, 0, snakes)
    if mark := _LINE_MARK.match(body):
        body = f"{mark[0]}\\{body[mark.end() :]}"
    return prefix + body


def _styled(runs: list[Run], depth: int, snakes: bool) -> str:
    if not runs or depth == len(_LAYERS):
        return _escape(runs, snakes)
    field, mark = _LAYERS[depth]
    parts = [""]
    for value, group in groupby(runs, key=lambda run: getattr(run.style, field)):
        if value and field == "code":
            part = _code(text_of(group))
        elif not value:
            part = _styled(list(group), depth + 1, snakes)
        elif field == "link":
            target = f"<{value}>" if "(" in value or ")" in value else value
            part = _enclose("[", _styled(list(group), depth + 1, snakes), f"]({target})")
        else:
            part = _enclose(mark, _styled(list(group), depth + 1, snakes), mark)
        if parts[-1].endswith(("*", "~")) and part.startswith(parts[-1][-1]):
            parts.append(_GAP)
        parts.append(part)
    return "".join(parts)


def _enclose(opening: str, text: str, closing: str) -> str:
    """Marks count only when they touch the text, so white space stays outside them."""
    core = text.strip()
    if not core:
        return text
    before, _, after = text.partition(core)
    return f"{before}{opening}{core}{closing}{after}"


def _code(text: str) -> str:
    if "`" not in text:
        return f"`{text}`"
    text = re.sub("`(?=`)", f"`{_GAP}", text)
    return f"``{' ' * text.startswith('`')}{text}{' ' * text.endswith('`')}``"


def _escape(runs: list[Run], snakes: bool) -> str:
    if not runs:
        return ""
    style = runs[0].style
    needed = {
        "url": False,
        "snake": snakes,
        "times": style.italic,
        "bracket": bool(style.link),
    }

    def escaped(match: re.Match[str]) -> str:
        return "\\" + match[0] if needed.get(match.lastgroup or "", True) else match[0]

    return _MARK.sub(escaped, text_of(runs))
