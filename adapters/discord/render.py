"""Discord's dialect of Markdown.

Every line opens and closes its own marks, and every chunk its own fences. Text is escaped just
where Discord would take it for markup: a mark that vanished could join two words that the filters
saw apart. Mentions stay as written, and the adapter's `allowed_mentions` keeps them silent.
"""

import re
from collections.abc import Iterator
from itertools import groupby

from msgspec.structs import replace

from adapters.discord import LENGTH
from adapters.render.document import BULLET, Run, text_of
from adapters.render.split import split_markdown
from adapters.types import Chunk, utf16_length

_MAX_HEADING = 3
_GAP = "\u200b"  # keeps marks apart where Discord has no escape

# Style fields and their marks, outermost first.
_LAYERS = (("link", ""), ("strike", "~~"), ("bold", "**"), ("italic", "*"), ("code", ""))

# Discord reads no markup in an address, and would show a backslash put there.
_URL = re.compile(r"https?://(?:[^\s<>`*~|\\\]]|\*(?=[/\w&])|~(?!~)|\|(?!\|)|\](?!\())+")
_MARK = re.compile(
    rf"""(?=[h\\`*_~|(\[\]]) (?:
      (?P<url>{_URL.pattern})
    | (?P<snake>(?<=[A-Za-z0-9])_(?=[A-Za-z0-9]))
    | (?P<times>(?<=[ ])\*(?=[ ]))
    | (?P<bracket>[\[\]])
    | \\(?![A-Za-z0-9]|[ ]+\S) | \\(?=http)
    | [`*_] | ~(?=~) | (?<=~)~ | \|(?=\|) | (?<=\|)\|
    | (?<=\])\((?=\s*<?\w+:)
    )""",
    re.VERBOSE,
)
# Matches up to where a backslash stops a line from being a heading, a quote or a list item.
_LINE_MARK = re.compile(r"\s*(?:(?=(?:#{1,3}|-#|>>>|[-*])\s|>(?!\S))|[0-9]+(?=\.\s))")
# Some marks are harmless until one that cannot be escaped, in code or an address, closes them.
_CLOSERS = {
    "snake": re.compile(r"_(?<![\\_]_)(?:__)*(?![A-Za-z0-9_])"),
    "bracket": re.compile(r"\]\(\s*<?\w+:"),
}
_STYLING = re.compile(
    rf"""(?P<kept> \\. | ^```.*?^``` | ``.+?``(?!`) | `[^`]+` | {_URL.pattern} | (?<=[ ])\*(?=[ ]) )
    | \[ (?P<label>(?:\\.|[^\\\[\]\n])+) \]\( (?P<target><http[^\s>]+>|http[^\s)]+) \)
    | \*+ | ~~""",
    re.DOTALL | re.MULTILINE | re.VERBOSE,
)


def render(markdown: str) -> list[Chunk]:
    """Return the messages that show `markdown`: at least one, unless it is blank."""
    return split_markdown(markdown, _write, LENGTH)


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
    verbatim = "\n".join(part for run in runs for part in _verbatim(run))
    risky = {kind for kind, closer in _CLOSERS.items() if closer.search(verbatim)}
    parts = []
    for language, group in groupby(runs, key=lambda run: run.style.block):
        if language is None:
            parts.append("\n".join(_line(line, risky) for line in _lines(list(group))))
        else:
            code = re.sub("`{3,}", lambda ticks: _GAP.join(ticks[0]), text_of(group))
            parts.append(f"```{language}\n{code}\n```")
    text = "".join(parts)
    return Chunk(text) if utf16_length(text) <= LENGTH else None


def _verbatim(run: Run) -> list[str]:
    if run.style.code or run.style.block is not None:
        return [run.text]
    return [run.style.link, *_URL.findall(run.text)]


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


def _line(runs: list[Run], risky: set[str]) -> str:
    if not runs:
        return ""
    prefix = "> " if runs[0].style.quote else ""
    # Discord drops the hashes that end a heading, so one about C# stays a bold line.
    if 0 < runs[0].style.heading <= _MAX_HEADING and not runs[-1].text.endswith("#"):
        light = [Run(text, replace(style, bold=False)) for text, style in runs]
        return f"{prefix}{'#' * runs[0].style.heading} {_styled(light, 0, risky)}"
    while runs and (runs[0].style.marker or runs[0].text.isspace()) and not runs[0].style.code:
        prefix += runs[0].text.replace(BULLET, "-")
        runs = runs[1:]
    body = _styled(runs, 0, risky)
    if mark := _LINE_MARK.match(body):
        body = f"{mark[0]}\\{body[mark.end() :]}"
    return prefix + body


def _styled(runs: list[Run], depth: int, risky: set[str]) -> str:
    if not runs or depth == len(_LAYERS):
        return _escape(runs, risky)
    field, mark = _LAYERS[depth]
    parts = [""]
    for value, group in groupby(runs, key=lambda run: getattr(run.style, field)):
        if value and field == "code":
            part = _code(text_of(group))
        elif not value:
            part = _styled(list(group), depth + 1, risky)
        elif field == "link":
            target = f"<{value}>" if "(" in value or ")" in value else value
            part = _enclose("[", _styled(list(group), depth + 1, risky), f"]({target})")
        else:
            part = _enclose(mark, _styled(list(group), depth + 1, risky), mark)
        parts += [_spacer(parts[-1], part, styled=bool(value)), part]
    return "".join(parts)


def _spacer(before: str, after: str, styled: bool) -> str:
    """What keeps the marks that start `after` from being read as part of `before`."""
    if styled and "://" in before.rpartition(" ")[2] and not after[:1].isspace():
        return " "  # only white space ends an address
    return _GAP if before.endswith(("*", "~", "`")) and after.startswith(before[-1]) else ""


def _enclose(opening: str, text: str, closing: str) -> str:
    """Put marks around a text, inside its white space, since they count only if they touch it."""
    core = text.strip()
    if not core:
        return text
    before, _, after = text.partition(core)
    gap = _GAP if core[-1] == closing[0] == "~" else ""
    return f"{before}{opening}{core}{gap}{closing}{after}"


def _code(text: str) -> str:
    if "`" not in text:
        return f"`{text}`" if text else ""
    text = re.sub("`(?=`)", f"`{_GAP}", text)
    return f"``{' ' * text.startswith('`')}{text}{' ' * text.endswith('`')}``"


def _escape(runs: list[Run], risky: set[str]) -> str:
    if not runs:
        return ""
    style = runs[0].style
    needed = {
        "snake": "snake" in risky,
        "bracket": "bracket" in risky or bool(style.link),
        "times": style.italic,
    }

    def escaped(match: re.Match[str]) -> str:
        if match["url"]:
            url = match[0].replace("*", "%2A") if style.italic else match[0]
            runs_on = match.string[match.end() : match.end() + 1].strip() not in ("", "<")
            return f"<{url}>" if runs_on else url  # or Discord would read on to the next space
        return "\\" + match[0] if needed.get(match.lastgroup or "", True) else match[0]

    return _MARK.sub(escaped, text_of(runs))
