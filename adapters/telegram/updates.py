"""Telegram's updates as `Inbound` values."""

import time

import structlog

from adapters.remote import MALFORMED, Json, classify_attachment
from adapters.types import Attachment, Inbound, Place

PRESS_PREFIX = "press:"  # and the id of the callback query
GENERAL_TOPIC = 1
# Clients cut a long text at a break somewhere before the limit of 4096.
SPLIT_LENGTH = 3000
# In this order, since an animation also has a `document` and a venue a `location`.
UNREADABLE = {
    "animation": "an animation",
    "video": "a video",
    "video_note": "a video message",
    "sticker": "a sticker",
    "venue": "a venue",
    "location": "a location",
    "contact": "a contact",
    "poll": "a poll",
    "checklist": "a checklist",
    "dice": "a dice roll",
    "game": "a game",
    "story": "a story",
    "invoice": "an invoice",
    "paid_media": "paid media",
    "rich_message": "a rich message",
}

log = structlog.get_logger()


def parse_update(update: Json, me: Json) -> Inbound | None:
    """Convert an update, or return None if it is of no use or cannot be read."""
    try:
        match update:
            case {"message": {"migrate_from_chat_id": old, "chat": {"id": new}}} | {
                "message": {"migrate_to_chat_id": new, "chat": {"id": old}}
            }:
                return _migration(str(old), str(new))
            case {"message": message}:
                return _message(message, me)
            case {"callback_query": {"data": str(), "message": _} as query}:
                return _press(query)
    except MALFORMED as error:
        log.warning("unreadable update skipped", platform="telegram", error=type(error).__name__)
    return None


def _message(message: Json, me: Json) -> Inbound | None:
    sender = message.get("from")
    if not sender or sender.get("is_bot") or "sender_chat" in message:
        return None
    written = message.get("text") or message.get("caption") or ""
    entities = message.get("entities") or message.get("caption_entities") or []
    words = _without_bot_name(written, entities, me)
    attachments = _attachments(message)
    if words is None or not (written or attachments):
        return None
    text, mentioned = words
    place, reply = _place(message), _reply(message)
    author = reply.get("from", {})
    quoted = message.get("quote") or reply
    asked_about = () if author.get("id") == me["id"] else _attachments(reply)
    return Inbound(
        # Update ids start again after an idle week, and message ids with another bot's token.
        id=f"{place.chat}:{message['message_id']}:{message['date']}",
        place=place,
        sender=str(sender["id"]),
        sender_name=_name(sender),
        text=text if text or attachments else written,
        at=float(message["date"]),
        ref=str(message["message_id"]),
        addressed=place.private or mentioned or author.get("id") == me["id"],
        quote=quoted.get("text") or quoted.get("caption") or "",
        quote_author=_name(author),
        attachments=attachments or tuple(it for it in asked_about if it.kind != "other"),
        more_follows="media_group_id" in message or len(_utf16(written)) // 2 >= SPLIT_LENGTH,
    )


def _migration(old: str, new: str) -> Inbound:
    """Record a group's new id as a message from nobody, of which only the cursor is stored."""
    place = Place(new, private=False)
    return Inbound(
        id=new, place=place, sender="", text="", at=0, addressed=False, cursor=(new, old)
    )


def _press(query: Json) -> Inbound:
    return Inbound(
        id=f"{PRESS_PREFIX}{query['id']}",
        place=_place(query["message"]),
        sender=str(query["from"]["id"]),
        sender_name=_name(query["from"]),
        text=query["data"],
        at=time.time(),
        ref=str(query["message"]["message_id"]),
    )


def _without_bot_name(text: str, entities: list[Json], me: Json) -> tuple[str, bool] | None:
    """Return the text without the bot's name, and whether it had that name.

    The result is None for a command to another bot. The addresses behind links are spelt out.
    """
    units, handle, mentioned = _utf16(text), f"@{me['username']}".lower(), False
    for entity in sorted(entities, key=lambda entity: -entity["offset"]):
        start, end = 2 * entity["offset"], 2 * (entity["offset"] + entity["length"])
        covered = units[start:end].decode("utf-16-le", "surrogatepass")
        if entity["type"] == "bot_command" and start == 0:
            command, at, bot = covered.partition("@")
            if at and f"@{bot.lower()}" != handle:
                return None
            units, mentioned = _utf16(command) + units[end:], mentioned or bool(at)
        elif (entity["type"] == "mention" and covered.lower() == handle) or (
            entity["type"] == "text_mention" and entity["user"]["id"] == me["id"]
        ):
            units, mentioned = units[:start] + units[end:].removeprefix(_utf16(" ")), True
        elif entity["type"] == "text_link":
            units = units[:end] + _utf16(f" ({entity['url']})") + units[end:]
    text = units.decode("utf-16-le", "surrogatepass")
    return (text.strip() if mentioned else text), mentioned


def _utf16(text: str) -> bytes:
    """Encode text in the units that entities count. Lone surrogates are the intake's to repair."""
    return text.encode("utf-16-le", "surrogatepass")


def _place(message: Json) -> Place:
    # A plain chain of replies has a thread id too, and sending to that fails.
    topic = message.get("message_thread_id") if message.get("is_topic_message") else None
    thread = "" if topic in (None, GENERAL_TOPIC) else str(topic)
    return Place(str(message["chat"]["id"]), thread, message["chat"]["type"] == "private")


def _reply(message: Json) -> Json:
    """Return the message that this one answers, but never a topic's root, which is the default."""
    reply: Json = message.get("reply_to_message") or {}
    root = message.get("message_thread_id") if message.get("is_topic_message") else 0
    return {} if "forum_topic_created" in reply or reply.get("message_id") == root else reply


def _name(user: Json) -> str:
    return f"{user.get('first_name', '')} {user.get('last_name', '')}".strip()


def _attachments(message: Json) -> tuple[Attachment, ...]:
    for key, what in UNREADABLE.items():
        if key in message:
            return (Attachment("other", "", what),)
    if sizes := message.get("photo"):
        photo = max(sizes, key=lambda size: size.get("width", 0))
        size = photo.get("file_size", 0)
        return (Attachment("image", photo["file_id"], "photo.jpg", "image/jpeg", size),)
    if sound := message.get("voice") or message.get("audio"):
        name, mime = sound.get("file_name", "voice.ogg"), sound.get("mime_type", "audio/ogg")
        return (Attachment("voice", sound["file_id"], name, mime, sound.get("file_size", 0)),)
    if file := message.get("document"):
        name, mime = file.get("file_name", "file"), file.get("mime_type", "")
        return (classify_attachment(file["file_id"], name, mime, file.get("file_size", 0)),)
    return ()
