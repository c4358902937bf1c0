"""Markdown as styled terminal text."""

import re
from collections import Counter

from markdown_it import MarkdownIt
from rich.console import Console
from rich.markdown import Markdown
from rich.segment import Segments
from rich.text import Text

from adapters.render.emphasis import cjk_emphasis

# rich would drop `<T>` as HTML, and link definitions too.
_PARSER = MarkdownIt(options_update={"html": False}).enable(["strikethrough", "table"])
_PARSER.disable("reference").use(cjk_emphasis)
_MARKUP = re.compile(r"(?m)^[ >]*(?:(?:```+|~~~+) *\w*|\d+[.)] )|&#?\w+;")
_PREVIEW_CHARS = 4000


def styled(console: Console, text: str, style: str = "none") -> str:
    """Render Markdown for `console`, or keep it as written if rendering would lose a word."""
    markdown = Markdown("", hyperlinks=False, style=style, code_theme="ansi_dark")
    markdown.parsed = _PARSER.parse(text)
    for block in markdown.parsed:
        for token in block.children or ():
            if token.type == "softbreak":  # in a chat, a line break is meant
                token.type = "hardbreak"
    segments = list(console.render(markdown))
    lost = _letters(_MARKUP.sub("", text)) - _letters("".join(part.text for part in segments))
    with console.capture() as capture:
        console.print(Text(text, style) if lost else Segments(segments))
    return capture.get()


def tail(console: Console, text: str, lines: int) -> str:
    """Render the last lines of a growing text, at a cost that does not grow with it."""
    if len(text) > _PREVIEW_CHARS:
        in_code = text.count("```", 0, -_PREVIEW_CHARS) % 2
        text = "```\n" * in_code + text[-_PREVIEW_CHARS:]
    return "".join(styled(console, text).splitlines(keepends=True)[-lines:])


def _letters(text: str) -> Counter[str]:
    return Counter(filter(str.isalnum, text))
