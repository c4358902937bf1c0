"""The content of the events that the bot sends. It does no I/O."""

from collections.abc import Sequence
from html import escape

from adapters.matrix.encryption import RELATION
from adapters.payloads import JsonObject
from adapters.types import Button, Chunk, Place, SendRequest

PREFIX = "!"  # clients keep the slash for commands of their own
# A message lists the command for each reaction, so that a press needs no record on our side.
BUTTONS = "io.sluice.buttons"
KEYCAPS = [f"{digit}\ufe0f\u20e3" for digit in "123456789"]
NO_MENTIONS: JsonObject = {"m.mentions": {}}


class HtmlChunk(Chunk, frozen=True):
    """A chunk whose `text` is the plain body."""

    html: str = ""


def message(request: SendRequest, *, link_previews: bool) -> JsonObject:
    """Return a text's content, without any relation. Clients keep a notice silent."""
    chunk, buttons = request.chunk, _by_reaction(request.buttons)
    kind = "m.notice" if request.is_silent else "m.text"
    content = NO_MENTIONS | {"msgtype": kind, "body": chunk.text}
    legend = " · ".join(f"{key} {button.label}" for key, button in buttons.items())
    if isinstance(chunk, HtmlChunk):
        markup = chunk.html + (legend and f"<p>{escape(legend)}</p>")
        content |= {"format": "org.matrix.custom.html", "formatted_body": markup}
    if buttons:
        content["body"] += f"\n\n{legend}"
        content[BUTTONS] = {key: button.command for key, button in buttons.items()}
    return content if link_previews else content | {"com.beeper.linkpreviews": []}


def relation(place: Place, reply_to: str = "") -> JsonObject:
    """Return what puts a message in its thread and, in a group, under what it answers."""
    reply_to = "" if place.private or reply_to == place.thread else reply_to
    reply = {"m.in_reply_to": {"event_id": reply_to or place.thread}}
    if not place.thread:
        return {RELATION: reply} if reply_to else {}
    thread = {"rel_type": "m.thread", "event_id": place.thread, "is_falling_back": not reply_to}
    return {RELATION: thread | reply}


def replacement(original: str, content: JsonObject) -> JsonObject:
    """Return an edit. Its own body is for clients that know nothing of edits."""
    fallback = NO_MENTIONS | {"msgtype": content["msgtype"], "body": f"* {content['body']}"}
    replaces = {"rel_type": "m.replace", "event_id": original}
    return fallback | {"m.new_content": content, RELATION: replaces}


def reaction(target: str, key: str) -> JsonObject:
    return {RELATION: {"rel_type": "m.annotation", "event_id": target, "key": key}}


def _by_reaction(buttons: Sequence[Button]) -> dict[str, Button]:
    return dict(zip(KEYCAPS, buttons, strict=False))
