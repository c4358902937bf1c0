"""What a Discord message holds, as text and attachments, whoever wrote it."""

import re
from collections.abc import Iterator

from adapters.remote import Json, classify_attachment
from adapters.types import Attachment

COMPONENT_TEXTS = ("content", "label", "placeholder", "description", "url")
COMPONENT_CHILDREN = ("components", "options", "items", "accessory", "component", "media", "file")


def text_of(message: Json) -> str:
    """Return what its author wrote or chose: the words, a poll and stickers."""
    people = {user["id"]: f"@{name_of(user)}" for user in message.get("mentions", ())}
    words = re.sub(r"<@!?(\d+)>", lambda m: people.get(m[1], m[0]), message.get("content", ""))
    stickers = [f"Sticker: {name}" for name in _sticker_names(message) if name]
    poll = _poll(message["poll"]) if message.get("poll") else []
    return "\n".join(filter(None, (words, *poll, *stickers)))


def embeds_of(message: Json) -> str:
    """Return the text of its embeds and components, which come from a website or an app."""
    cards = [*map(_embed, message.get("embeds") or ())]
    cards += map(_component, message.get("components") or ())
    return "\n\n".join(filter(None, ("\n".join(filter(None, lines)) for lines in cards)))


def whole_text(message: Json) -> str:
    return "\n\n".join(filter(None, (text_of(message), embeds_of(message))))


def attachments_of(message: Json) -> tuple[Attachment, ...]:
    files = [_attachment(message, file) for file in message.get("attachments", ())]
    unnamed = [Attachment("other", "", "a sticker") for name in _sticker_names(message) if not name]
    return (*files, *unnamed)


def files_in(message: Json) -> list[Json]:
    """Return the files of a message and of what it forwards."""
    copies = [snapshot["message"] for snapshot in message.get("message_snapshots") or ()]
    return [file for it in (message, *copies) for file in it.get("attachments", ())]


def name_of(user: Json) -> str:
    return str(user.get("global_name") or user.get("username", ""))


def _attachment(message: Json, file: Json) -> Attachment:
    # The link expires, and its message has a new one.
    ref = " ".join([message["channel_id"], message["id"], file["id"], file["url"]])
    return classify_attachment(
        ref, file["filename"], file.get("content_type") or "", file.get("size", 0)
    )


def _sticker_names(message: Json) -> list[str]:
    return [it.get("name", "") for it in message.get("sticker_items") or ()]


def _poll(poll: Json) -> list[str]:
    counts = (poll.get("results") or {}).get("answer_counts", ())
    votes = {it["id"]: f" (votes: {it['count']})" for it in counts}
    answers = [
        f"- {_poll_media(it['poll_media'])}{votes.get(it.get('answer_id'), '')}"
        for it in poll["answers"]
    ]
    return [f"Poll: {_poll_media(poll['question'])}", *answers]


def _poll_media(media: Json) -> str:
    return " ".join(filter(None, ((media.get("emoji") or {}).get("name"), media.get("text"))))


def _embed(embed: Json) -> Iterator[str | None]:
    yield (embed.get("provider") or {}).get("name")
    yield (embed.get("author") or {}).get("name")
    yield from (embed.get(key) for key in ("title", "url", "description"))
    yield from (f"{field['name']}: {field['value']}" for field in embed.get("fields") or ())
    for key in ("image", "video"):
        if url := (embed.get(key) or {}).get("url"):
            yield f"{key.capitalize()}: {url}"
    yield (embed.get("footer") or {}).get("text")
    yield embed.get("timestamp")


def _component(component: Json) -> Iterator[str | None]:
    yield " ".join(filter(None, map(component.get, COMPONENT_TEXTS)))
    for held in filter(None, map(component.get, COMPONENT_CHILDREN)):
        for child in held if isinstance(held, list) else [held]:
            yield from _component(child)
