"""The body of a message: rich text, buttons, and the plain text that stands in for them."""

import html
import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from adapters.payloads import JsonObject
from adapters.render.document import Run, text_of, text_with_addresses
from adapters.types import Button, Chunk, SendRequest

# An edit takes 4,000 bytes of `text`. This leaves room for a note that the gateway adds.
LENGTH = 3900
_ADDRESS = re.compile(
    r"""(https?://[\w-]+(?:(?:[^\s<>"`()]|\([^\s<>"`()]*\))*(?<![.,:;!?'*\]])))"""
)
_EMPHASIS = ("bold", "italic", "strike", "code")


class StyledChunk(Chunk, frozen=True):
    """A chunk with the runs that `text` consists of. Text that is added after them is plain."""

    runs: tuple[Run, ...] = ()


def body(request: SendRequest) -> JsonObject:
    """Return the arguments that posting and editing have in common."""
    chunk = request.chunk
    blocks = [rich_text(chunk), *([_actions(request.buttons)] if request.buttons else [])]
    # The last two keep a bare @here in `text` from becoming a mention.
    return {"blocks": blocks, "text": fallback(chunk), "parse": "none", "link_names": False}


def metadata(key: str) -> JsonObject:
    return {"event_type": "sluice_message", "event_payload": {"key": key}}


def plain_text(chunk: Chunk) -> str:
    return text_with_addresses(_runs(chunk))


def fallback(chunk: Chunk) -> str:
    """Return what notifications and screen readers get. Without `<`, it can hold no mention."""
    return html.escape(plain_text(chunk), quote=False)


def rich_text(chunk: Chunk) -> JsonObject:
    """Return the chunk as a block. Only one with runs has its addresses made into links."""
    parts = []
    boxes = [(box, list(runs)) for box, runs in groupby(_runs(chunk), key=_box)]
    for index, (box, runs) in enumerate(boxes):
        if box["type"] != "rich_text_preformatted":  # each part begins a line by itself
            runs[0] = Run(runs[0].text.removeprefix("\n" * bool(index)), runs[0].style)
            ending = "\n" * (index + 1 < len(boxes))
            runs[-1] = Run(runs[-1].text.removesuffix(ending), runs[-1].style)
        links = isinstance(chunk, StyledChunk)
        if elements := [it for run in runs for it in _elements(run, links=links)]:
            parts.append(box | {"elements": elements})
    return {"type": "rich_text", "elements": parts}


def _runs(chunk: Chunk) -> list[Run]:
    runs = chunk.runs if isinstance(chunk, StyledChunk) else ()
    added = chunk.text[len(text_of(runs)) :]
    return [*runs, *([Run(added)] if added else [])]


def _box(run: Run) -> JsonObject:
    if (language := run.style.block) is not None:
        return {"type": "rich_text_preformatted"} | ({"language": language} if language else {})
    return {"type": "rich_text_quote" if run.style.quote else "rich_text_section"}


def _elements(run: Run, *, links: bool) -> Iterator[JsonObject]:
    text, style = run
    marks = {name: True for name in _EMPHASIS if getattr(style, name)}
    styled = {"style": marks} if marks else {}
    is_prose = links and not (style.link or style.code) and style.block is None
    for index, piece in enumerate(_ADDRESS.split(text) if is_prose else [text]):
        if index % 2:
            yield {"type": "link", "url": piece} | styled
        elif piece:
            kind = {"type": "link", "url": style.link} if style.link else {"type": "text"}
            yield kind | {"text": piece} | styled


def _actions(buttons: Sequence[Button]) -> JsonObject:
    keys = [
        {
            "type": "button",
            "text": {"type": "plain_text", "text": button.label[:75]},
            "action_id": f"choice{number}",
            "value": button.command,
        }
        for number, button in enumerate(buttons)
    ]
    return {"type": "actions", "elements": keys}
