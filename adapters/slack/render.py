"""Markdown as chunks of rich text, which leaves Slack no markup to misread."""

import json

from adapters.render.document import Run, text_of
from adapters.render.split import split_markdown
from adapters.slack.blocks import LENGTH, StyledChunk, fallback, rich_text
from adapters.types import Chunk

# Slack refuses blocks of about 13,000 characters, by a measure that it does not publish.
_MAX_BLOCK_CHARS = 11_000


def render(markdown: str) -> list[Chunk]:
    """Return the messages that show `markdown`: at least one, unless it is blank."""
    return split_markdown(markdown, _write, LENGTH)


def _write(runs: list[Run]) -> Chunk | None:
    chunk = StyledChunk(text_of(runs), runs=tuple(runs))
    if len(fallback(chunk).encode()) > LENGTH:
        return None
    return chunk if len(json.dumps(rich_text(chunk))) <= _MAX_BLOCK_CHARS else None
