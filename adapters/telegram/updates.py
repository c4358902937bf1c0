"""Telegram's updates as `Inbound` values."""

import time

import structlog
from msgspec.structs import replace

from adapters.payloads import MALFORMED, JsonObject, join_parts
from adapters.telegram.content import MessageContent, name_of, read_content
from adapters.types import Forward, Inbound, Place, utf16_length

MESSAGES = ("message", "channel_post")
EDITS = ("edited_message", "edited_channel_post")
PRESS_PREFIX = "press:"  # and the id of the callback query
GENERAL_TOPIC = 1
# Clients cut a long text at a break somewhere before the limit of 4096.
SPLIT_LENGTH = 3000
ELSEWHERE = "(It is in another chat, so Telegram shows no more of it.)"

log = structlog.get_logger()


def parse_update(update: JsonObject, me: JsonObject) -> Inbound | None:
    """Convert an update, or return None if it is of no use or cannot be read."""
    try:
        match update:
            case {"message": {"migrate_from_chat_id": old, "chat": {"id": new}}} | {
                "message": {"migrate_to_chat_id": new, "chat": {"id": old}}
            }:
                return _migration(str(old), str(new))
            case {"message": message} | {"channel_post": message}:
                return _message(message, me)
            case {"edited_message": message} | {"edited_channel_post": message}:
                return _edit(message, me, f"{message.get('edit_date')}:{update['update_id']}")
            case {"callback_query": {"data": str(), "message": _} as query}:
                return _press(query)
    except (*MALFORMED, RecursionError) as error:
        log.warning("unreadable update skipped", platform="telegram", error=type(error).__name__)
    return None


def _message(message: JsonObject, me: JsonObject) -> Inbound | None:
    sender = _sender(message)
    # A channel's posts are copied into its discussion group, where nobody has sent them.
    if not sender or sender.get("is_bot") or message.get("is_automatic_forward"):
        return None
    author = _original_author(message)
    content = read_content(message, me if author is None else None)
    if content.is_for_another_bot or not (content.as_text() or content.attachments):
        return None
    own, forwards = content, tuple[Forward, ...]()
    if author is not None:
        forward = Forward(author, content.as_text(), content.attachments, _original_id(message))
        own, forwards = MessageContent(), (forward,)
    place, reply = _place(message), _reply(message)
    was_split = utf16_length(message.get("text", "")) >= SPLIT_LENGTH
    inbound = Inbound(
        # Update ids start again after an idle week, and message ids with another bot's token.
        id=f"{place.chat}:{message['message_id']}:{message['date']}",
        place=place,
        sender=str(sender["id"]),
        sender_name=name_of(sender),
        text=own.text,
        at=float(message["date"]),
        ref=str(message["message_id"]),
        addressed=place.private or own.mentions_bot or _sender(reply).get("id") == me["id"],
        attachments=own.attachments,
        forwards=forwards,
        embeds=own.embeds,
        more_follows=bool(forwards) or "media_group_id" in message or was_split,
    )
    return _with_quote(inbound, message, me)


def _edit(message: JsonObject, me: JsonObject, version: str) -> Inbound | None:
    """Convert an edit. A forward cannot be edited, so a change in one is not its sender's doing."""
    inbound = _message(message, me)
    if inbound is None or inbound.forwards:
        return None
    return replace(inbound, id=f"edit:{inbound.id}:{version}", corrects=inbound.id)


def _with_quote(inbound: Inbound, message: JsonObject, me: JsonObject) -> Inbound:
    """Add all that is known of the message that `message` answers."""
    marked = read_content(message.get("quote", {})).text
    if external := message.get("external_reply"):
        content = read_content(external)
        return replace(
            inbound,
            quote=join_parts([marked, content.as_text(), ELSEWHERE]),
            quote_author=_origin_name(external.get("origin", {})),
            quote_attachments=content.attachments,
        )
    if story := message.get("reply_to_story"):
        author, content = name_of(story["chat"]), read_content({"story": story})
        return replace(inbound, quote_author=author, quote_attachments=content.attachments)
    reply = _reply(message)
    content, sender, original = read_content(reply), _sender(reply), _original_author(reply)
    whole, is_ours = content.as_text(), str(sender.get("id")) in (inbound.sender, str(me["id"]))
    is_persons_own = sender and original is None and not sender.get("is_bot")
    return replace(
        inbound,
        quote=marked or whole,
        quote_whole=whole if marked not in ("", whole) else "",
        quote_author=name_of(sender) if original is None else original,
        quote_sender=str(sender["id"]) if is_persons_own and sender["id"] != me["id"] else "",
        quote_attachments=content.attachments,
        quote_is_ours=is_ours and original is None and not content.embeds,
    )


def _sender(message: JsonObject) -> JsonObject:
    """Return who sent it, as a user. For an anonymous admin or a channel that is a chat.

    Such a sender's id is no number, so that it cannot be listed as an owner's.
    """
    place = message.get("chat", {})
    if chat := message.get("sender_chat") or (place if place.get("type") == "channel" else None):
        return {"id": f"chat{chat['id']}", "title": _signed(chat, message)}
    return message.get("from") or {}


def _original_author(message: JsonObject) -> str | None:
    """Name who wrote a message that its sender only passed on, or return None if it is theirs."""
    if "forward_origin" in message:
        return _origin_name(message["forward_origin"])
    if "forward_date" in message:  # from a server older than Bot API 7
        origin = message.get("forward_from") or message.get("forward_from_chat") or {}
        return str(name_of(origin) or message.get("forward_sender_name", ""))
    return name_of(message["via_bot"]) if "via_bot" in message else None


def _original_id(message: JsonObject) -> str:
    """Return the id of a forward's author, in the form of `_sender`, unless they hide it."""
    origin = message.get("forward_origin", {})
    chat = origin.get("sender_chat") or origin.get("chat") or message.get("forward_from_chat")
    user = origin.get("sender_user") or message.get("forward_from") or message.get("via_bot") or {}
    return f"chat{chat['id']}" if chat and "id" in chat else str(user.get("id", ""))


def _origin_name(origin: JsonObject) -> str:
    author = origin.get("sender_user") or origin.get("sender_chat") or origin.get("chat")
    return _signed(author, origin) if author else str(origin.get("sender_user_name", ""))


def _signed(author: JsonObject, message: JsonObject) -> str:
    signature = message.get("author_signature")
    return f"{name_of(author)} ({signature})" if signature else name_of(author)


def _migration(old: str, new: str) -> Inbound:
    """Record a group's new id as a message from nobody, of which only the cursor is stored."""
    place = Place(new, private=False)
    return Inbound(
        id=new, place=place, sender="", text="", at=0, addressed=False, cursor=(new, old)
    )


def _press(query: JsonObject) -> Inbound:
    return Inbound(
        id=f"{PRESS_PREFIX}{query['id']}",
        place=_place(query["message"]),
        sender=str(query["from"]["id"]),
        sender_name=name_of(query["from"]),
        text=query["data"],
        at=time.time(),
        ref=str(query["message"]["message_id"]),
    )


def _place(message: JsonObject) -> Place:
    # A plain chain of replies has a thread id too, and sending to that fails.
    topic = message.get("message_thread_id") if message.get("is_topic_message") else None
    thread = "" if topic in (None, GENERAL_TOPIC) else str(topic)
    return Place(str(message["chat"]["id"]), thread, message["chat"]["type"] == "private")


def _reply(message: JsonObject) -> JsonObject:
    """Return the message that this one answers, but never a topic's root, which is the default."""
    reply: JsonObject = message.get("reply_to_message") or {}
    root = message.get("message_thread_id") if message.get("is_topic_message") else 0
    return {} if "forum_topic_created" in reply or reply.get("message_id") == root else reply
