"""Plain text with entities, which leaves Telegram no markup to misread."""

import re
from collections.abc import Iterator
from itertools import groupby

from adapters.render.document import PLAIN, Run, Style, text_of
from adapters.render.split import split_markdown
from adapters.telegram import LENGTH
from adapters.types import Chunk, Entity, utf16_length

_MAX_ENTITIES = 100

# Style fields and their entity types, outermost first: entities may nest, but not cross.
_LAYERS = (
    ("block", "pre"),
    ("quote", "blockquote"),
    ("link", "text_link"),
    ("strike", "strikethrough"),
    ("bold", "bold"),
    ("italic", "italic"),
    ("code", "code"),
)
_MENTION = re.compile(r"https?://\S+|(?<!\w)(@[A-Za-z0-9_]{3,32})(?!\w)")


def render(markdown: str) -> list[Chunk]:
    """Return the messages that show `markdown`: at least one, unless it is blank."""
    return split_markdown(markdown, _write, LENGTH)


def _write(runs: list[Run]) -> Chunk | None:
    if runs and runs[0].text[:1].isspace():
        # Shields indented code from the trimming of a message, and is not copied with the code.
        runs = [Run("\u200b\n"), *runs]
    text = text_of(runs)
    room = LENGTH - utf16_length(text)
    if room < 0:
        return None
    if "@" in text:
        runs = [part for run in runs for part in _without_mentions(run)]
    entities = []
    for entity in _entities(runs, 0, 0):
        entities.append(entity)
        # Addresses count as text: a chunk sent again without entities has to spell them out.
        # This also keeps entity data well below the 9,500 characters that Telegram refuses.
        room -= len(entity.url.encode()) + 1 if entity.url else 0
        if len(entities) > _MAX_ENTITIES or room < 0:
            return None
    return Chunk(text, tuple(entities))


def _without_mentions(run: Run) -> Iterator[Run]:
    """Set each @name as code, since Telegram notifies any that it finds in ordinary text."""
    text, style = run
    done = 0
    if style.block is None and not style.code and not style.link:
        for match in _MENTION.finditer(text):
            if match[1]:
                if match.start() > done:
                    yield Run(text[done : match.start()], style)
                yield Run(match[1], Style(code=True, quote=style.quote))
                done = match.end()
    if done < len(text):
        yield Run(text[done:], style)


def _entities(runs: list[Run], offset: int, depth: int) -> Iterator[Entity]:
    if depth == len(_LAYERS) or all(run.style == PLAIN for run in runs):
        return
    field, kind = _LAYERS[depth]
    for value, group in groupby(runs, key=lambda run: getattr(run.style, field)):
        inner = list(group)
        text = text_of(inner)
        length = utf16_length(text)
        if value != getattr(PLAIN, field) and text.strip():
            style = inner[0].style
            url = style.link if field == "link" else None
            yield Entity(kind, offset, length, url, style.block or None)
        yield from _entities(inner, offset, depth + 1)
        offset += length
