"""What a Telegram message holds, as text and attachments, whoever wrote it."""

import mimetypes
from collections.abc import Callable, Mapping

from msgspec import Struct

from adapters.payloads import JsonObject, classify_attachment, join_parts
from adapters.telegram.rich import RichReader, location_text, names_bot
from adapters.types import Attachment

# These are looked for first, since an animation also has a `document`.
UNREADABLE = {
    "animation": "an animation",
    "video": "a video",
    "story": "a story",
    "paid_media": "paid media",
}
# The name and the MIME type of each kind of recording, where Telegram gives neither.
RECORDINGS = {
    "voice": ("voice", "audio/ogg"),
    "audio": ("audio", "audio/mpeg"),
    "video_note": ("video_note", "video/mp4"),
}
# The endings that Python's table lacks, or has in a form that services refuse.
ENDINGS = {"audio/ogg": ".ogg", "audio/mp4": ".m4a"}


class MessageContent(Struct, frozen=True):
    """The parts of one message. `text` is what its author wrote, and `embeds` what others did."""

    text: str = ""
    embeds: str = ""
    attachments: tuple[Attachment, ...] = ()
    mentions_bot: bool = False
    is_for_another_bot: bool = False

    def as_text(self) -> str:
        return join_parts([self.text, self.embeds])


def read_content(message: JsonObject, me: JsonObject | None = None) -> MessageContent:
    """Read a message. Given `me`, the bot's name is taken out of it, unless that is all it says."""
    written = message.get("text") or message.get("caption") or ""
    entities = message.get("entities") or message.get("caption_entities") or []
    if (words := _spelt_out(written, entities, me)) is None:
        return MessageContent(is_for_another_bot=True)
    (text, mentioned), rich = words, RichReader(me)
    formatted = rich.blocks(message.get("rich_message", {}).get("blocks", []))
    if "venue" in message:
        message = message | {"location": message["venue"]["location"]}
    text = join_parts([text, formatted.strip(), _describe(message, _SHARED)])
    mentioned |= rich.mentions_bot
    attachments = tuple(filter(None, map(_attachment, [message, *rich.media])))
    if me and mentioned and not (text or attachments):
        text = f"@{me['username']}"
    embeds = join_parts([_describe(message, _CARDS), _links(message)])
    return MessageContent(text, embeds, attachments, mentioned)


def name_of(author: JsonObject) -> str:
    """Return the name of a user, a contact or a chat."""
    person = f"{author.get('first_name', '')} {author.get('last_name', '')}".strip()
    return str(person or author.get("title") or author.get("username", ""))


def _utf16(text: str) -> bytes:
    """Encode text in the units that entities count. Lone surrogates are the intake's to repair."""
    return text.encode("utf-16-le", "surrogatepass")


def _spelt_out(
    text: str, entities: list[JsonObject], me: JsonObject | None
) -> tuple[str, bool] | None:
    """Return the text with its links' addresses and without the bot's name, and if it had that.

    The result is None for a command to another bot.
    """
    units, mentioned = _utf16(text), False
    # From the end, so that a change moves no entity that is still to come.
    for entity in sorted(entities, key=lambda it: (-it["offset"], it["type"] != "text_link")):
        start, end = 2 * entity["offset"], 2 * (entity["offset"] + entity["length"])
        covered = units[start:end].decode("utf-16-le", "surrogatepass")
        if entity["type"] == "text_link":
            units = units[:end] + _utf16(f" ({entity['url']})") + units[end:]
        elif me and entity["type"] == "bot_command":
            if start == 0 and "@" in covered:
                if not names_bot(entity, covered, me):
                    return None
                units, mentioned = _utf16(covered.partition("@")[0]) + units[end:], True
        elif me and names_bot(entity, covered, me):
            units, mentioned = units[:start] + units[end:].removeprefix(_utf16(" ")), True
    text = units.decode("utf-16-le", "surrogatepass")
    return (text.strip() if mentioned else text), mentioned


def _attachment(message: JsonObject) -> Attachment | None:
    for key, what in UNREADABLE.items():
        if key in message:
            return Attachment("other", "", what)
    if "sticker" in message and not message["sticker"].get("emoji"):
        return Attachment("other", "", "a sticker")
    if sizes := message.get("photo") or message.get("live_photo", {}).get("photo"):
        photo = max(sizes, key=lambda size: size.get("width", 0))
        size = photo.get("file_size", 0)
        return Attachment("image", photo["file_id"], "photo.jpg", "image/jpeg", size)
    for key, (stem, usual_mime) in RECORDINGS.items():
        if sound := message.get(key):
            name = sound.get("file_name", "")
            mime = sound.get("mime_type") or mimetypes.guess_type(name)[0] or usual_mime
            name = name or stem + (ENDINGS.get(mime) or mimetypes.guess_extension(mime) or "")
            return Attachment("voice", sound["file_id"], name, mime, sound.get("file_size", 0))
    if file := message.get("document"):
        name, mime = file.get("file_name", "file"), file.get("mime_type", "")
        return classify_attachment(file["file_id"], name, mime, file.get("file_size", 0))
    return None


def _describe(message: JsonObject, kinds: Mapping[str, Callable[[JsonObject], str]]) -> str:
    return join_parts(describe(message[key]) for key, describe in kinds.items() if key in message)


def _links(message: JsonObject) -> str:
    """List the buttons under a message that lead somewhere."""
    rows = message.get("reply_markup", {}).get("inline_keyboard", ())
    keys = [key for row in rows for key in row if "url" in key]
    return join_parts(f"Button: {key['text']} ({key['url']})" for key in keys)


def _poll(poll: JsonObject) -> str:
    right = poll.get("correct_option_ids") or [poll.get("correct_option_id")]
    options = [
        f"- {it['text']} (votes: {it.get('voter_count', 0)}{', correct' * (number in right)})"
        for number, it in enumerate(poll["options"])
    ]
    question = f"{'Quiz' if poll.get('type') == 'quiz' else 'Poll'}: {poll['question']}"
    return join_parts([question, poll.get("description"), *options, poll.get("explanation")])


def _checklist(checklist: JsonObject) -> str:
    marks = ("completed_by_user", "completed_by_chat", "completion_date")
    tasks = [
        f"- [{'x' if any(map(task.get, marks)) else ' '}] {task['text']}"
        for task in checklist["tasks"]
    ]
    return join_parts([f"Checklist: {checklist['title']}", *tasks])


def _contact(contact: JsonObject) -> str:
    heading = f"Contact: {name_of(contact)}, {contact['phone_number']}"
    return join_parts([heading, contact.get("vcard")])


def _venue(venue: JsonObject) -> str:
    return join_parts([f"Venue: {venue['title']}", venue["address"]])


def _giveaway(giveaway: JsonObject) -> str:
    heading = f"Giveaway for {giveaway['winner_count']}"
    return join_parts([heading, giveaway.get("prize_description")])


# What the author chose or wrote, and then cards whose words are someone else's.
_SHARED: dict[str, Callable[[JsonObject], str]] = {
    "location": location_text,
    "poll": _poll,
    "checklist": _checklist,
    "sticker": lambda it: f"Sticker: {it['emoji']}" if it.get("emoji") else "",
    "dice": lambda it: f"Dice: {it['emoji']} shows {it['value']}",
}
_CARDS: dict[str, Callable[[JsonObject], str]] = {
    "venue": _venue,
    "contact": _contact,
    "game": lambda it: join_parts([f"Game: {it['title']}", it.get("description"), it.get("text")]),
    "invoice": lambda it: join_parts([f"Invoice: {it['title']}", it.get("description")]),
    "giveaway": _giveaway,
    "giveaway_winners": _giveaway,
}
