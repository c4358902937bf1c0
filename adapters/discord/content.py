"""What a Discord message holds, as text and attachments, whoever wrote it."""

import re
from collections.abc import Iterator

from adapters.payloads import JsonObject, classify_attachment, join_parts
from adapters.types import Attachment

COMPONENT_TEXTS = ("content", "label", "placeholder", "description", "url")
COMPONENT_CHILDREN = ("components", "options", "items", "accessory", "component", "media", "file")


def text_of(message: JsonObject) -> str:
    """Return what its author wrote or chose: the words, a poll and stickers."""
    people = {user["id"]: f"@{name_of(user)}" for user in message.get("mentions", ())}
    words = re.sub(r"<@!?(\d+)>", lambda m: people.get(m[1], m[0]), message.get("content", ""))
    stickers = [f"Sticker: {name}" for name in _sticker_names(message) if name]
    poll = _poll(message["poll"]) if message.get("poll") else []
    return join_parts([words, *poll, *stickers])


def embeds_of(message: JsonObject) -> str:
    """Return the text of its embeds and components, which come from a website or an app."""
    cards = [*map(_embed, message.get("embeds") or ())]
    cards += map(_component, message.get("components") or ())
    return join_parts(map(join_parts, cards), "\n\n")


def whole_text(message: JsonObject) -> str:
    return join_parts([text_of(message), embeds_of(message)], "\n\n")


def attachments_of(message: JsonObject) -> tuple[Attachment, ...]:
    files = [_attachment(message, file) for file in message.get("attachments", ())]
    unnamed = [Attachment("other", "", "a sticker") for name in _sticker_names(message) if not name]
    return (*files, *unnamed)


def files_in(message: JsonObject) -> list[JsonObject]:
    """Return the files of a message and of what it forwards."""
    copies = [snapshot["message"] for snapshot in message.get("message_snapshots") or ()]
    return [file for it in (message, *copies) for file in it.get("attachments", ())]


def name_of(user: JsonObject) -> str:
    return str(user.get("global_name") or user.get("username", ""))


def _attachment(message: JsonObject, file: JsonObject) -> Attachment:
    # The link expires, and its message has a new one.
    ref = " ".join([message["channel_id"], message["id"], file["id"], file["url"]])
    return classify_attachment(
        ref, file["filename"], file.get("content_type") or "", file.get("size", 0)
    )


def _sticker_names(message: JsonObject) -> list[str]:
    return [it.get("name", "") for it in message.get("sticker_items") or ()]


def _poll(poll: JsonObject) -> list[str]:
    counts = (poll.get("results") or {}).get("answer_counts", ())
    votes = {it["id"]: f" (votes: {it['count']})" for it in counts}
    answers = [
        f"- {_poll_media(it['poll_media'])}{votes.get(it.get('answer_id'), '')}"
        for it in poll["answers"]
    ]
    return [f"Poll: {_poll_media(poll['question'])}", *answers]


def _poll_media(media: JsonObject) -> str:
    return join_parts([(media.get("emoji") or {}).get("name"), media.get("text")], " ")


def _embed(embed: JsonObject) -> Iterator[str | None]:
    yield (embed.get("provider") or {}).get("name")
    yield (embed.get("author") or {}).get("name")
    yield from (embed.get(key) for key in ("title", "url", "description"))
    yield from (f"{field['name']}: {field['value']}" for field in embed.get("fields") or ())
    for key in ("image", "video"):
        if url := (embed.get(key) or {}).get("url"):
            yield f"{key.capitalize()}: {url}"
    yield (embed.get("footer") or {}).get("text")
    yield embed.get("timestamp")


def _component(component: JsonObject) -> Iterator[str | None]:
    yield join_parts(map(component.get, COMPONENT_TEXTS), " ")
    for held in filter(None, map(component.get, COMPONENT_CHILDREN)):
        for child in held if isinstance(held, list) else [held]:
            yield from _component(child)
