"""Markdown as Matrix's HTML, with a plain body for the clients and notifications that show none."""

import json
import re
from functools import partial
from html import escape
from itertools import groupby

from adapters.matrix.outgoing import HtmlChunk
from adapters.render.document import PLAIN, Run, text_of, text_with_addresses
from adapters.render.split import split_markdown
from adapters.types import Chunk

# An event may have 65,536 bytes. An edit has the body twice, and encryption adds a third.
_MAX_BYTES = 44_000
# Style fields and their tags, outermost first.
_LAYERS = (
    ("block", "pre"),
    ("quote", "blockquote"),
    ("heading", "h"),
    ("link", "a"),
    ("strike", "del"),
    ("bold", "strong"),
    ("italic", "em"),
    ("code", "code"),
)
_BOXES = "pre|blockquote|h[1-6]"
_BREAK_BESIDE_A_BOX = re.compile(rf"(?:<br>){{1,2}}(?=<(?:{_BOXES})>)|(</(?:{_BOXES})>)(?:<br>)+")
_INDENT = re.compile(r"(?<=<br>) +")


def render(markdown: str, length: int) -> list[Chunk]:
    """Return the messages that show `markdown`: at least one, unless it is blank."""
    return split_markdown(markdown, partial(_write, length), length)


def _write(length: int, runs: list[Run]) -> Chunk | None:
    body = text_with_addresses(runs)
    html = "" if all(run.style == PLAIN for run in runs) else _html(runs, 0)
    html = _BREAK_BESIDE_A_BOX.sub(r"\1", html)  # which begins and ends its line by itself
    html = _INDENT.sub(lambda spaces: "\xa0" * len(spaces[0]), html)
    # Measured as it is encrypted, with every character beyond ASCII escaped.
    if len(body) > length or 2 * len(json.dumps(body)) + len(json.dumps(html)) > _MAX_BYTES:
        return None
    return HtmlChunk(body, html=html) if html else Chunk(body)


def _html(runs: list[Run], depth: int) -> str:
    if depth == len(_LAYERS) or all(run.style == PLAIN for run in runs):
        return escape(text_of(runs), quote=False).replace("\n", "<br>")
    (field, tag), parts = _LAYERS[depth], []
    for value, group in groupby(runs, key=lambda run: getattr(run.style, field)):
        inner = list(group)
        if value == getattr(PLAIN, field):
            parts.append(_html(inner, depth + 1))
        elif tag == "pre":
            language = value and f' class="language-{escape(value)}"'
            parts.append(f"<pre><code{language}>{escape(text_of(inner), quote=False)}</code></pre>")
        else:
            name = f"h{value}" if tag == "h" else tag
            target = f' href="{escape(value)}"' if tag == "a" else ""
            parts.append(f"<{name}{target}>{_html(inner, depth + 1)}</{name}>")
    return "".join(parts)
