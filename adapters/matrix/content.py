"""What a Matrix message holds, as text and attachments, whoever wrote it.

The server checks little of a message and nothing of an encrypted one, so any field can be anything.
"""

import html
import json
import mimetypes
import re
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from adapters.matrix.encryption import ENCRYPTED, RELATION
from adapters.payloads import JsonObject, classify_attachment
from adapters.types import Attachment

FILES = ("m.image", "m.file", "m.audio")
UNREADABLE = {"m.video": "a video", "m.key.verification.request": "a request to verify a device"}
UNDECRYPTABLE = "a message whose encryption key has not reached me, so please send it again"
POLL = "org.matrix.msc3381.poll.start"
KINDS = ("m.room.message", "m.sticker", "m.poll.start", POLL, ENCRYPTED)
PERMALINK = "https://matrix.to/#/"
_LINK = re.compile(r"""<a\s[^<>]{0,200}?href=["']([^"'<>]+)["'][^<>]{0,200}>([^<]*)""")
_REPLY_FALLBACK = re.compile(r"\A> (?:\* )?<@.*\n(?:>.*\n)*\n?")


@dataclass(frozen=True, slots=True)
class EventContent:
    """What one event says, and the files that it carries."""

    text: str = ""
    attachments: tuple[Attachment, ...] = ()


def text_in(holder: JsonObject, key: str) -> str:
    return value if isinstance(value := holder.get(key), str) else ""


def object_in(holder: JsonObject, key: str) -> JsonObject:
    return value if isinstance(value := holder.get(key), dict) else {}


def read_content(kind: str, content: JsonObject) -> EventContent:
    """Read the content of an event of this type."""
    body, message_type = text_in(content, "body"), text_in(content, "msgtype")
    if kind == ENCRYPTED:
        return _unreadable(UNDECRYPTABLE)
    if kind == "m.sticker":
        return EventContent(f"Sticker: {body}") if body else _unreadable("a sticker")
    if poll := object_in(content, POLL) or object_in(content, "m.poll"):
        answers = (f"- {_extensible_text(it)}" for it in poll.get("answers", ()))
        return EventContent("\n".join([f"Poll: {_extensible_text(poll['question'])}", *answers]))
    if message_type == "m.location":
        position = text_in(content, "geo_uri").removeprefix("geo:").partition(";")[0]
        return EventContent(f"Location: {position.replace(',', ', ')}\n{body}".strip())
    # The body of a file is its name, unless the name is given apart.
    caption = _words(content) if text_in(content, "filename") not in ("", body) else ""
    if message_type in FILES:
        return EventContent(caption, (_attachment(content),))
    if message_type in UNREADABLE:
        return _unreadable(UNREADABLE[message_type], caption)
    return EventContent(f"* {_words(content)}" if message_type == "m.emote" else _words(content))


def without_name(content: JsonObject, text: str, user: str, name: str) -> tuple[str, bool]:
    """Return the text without its mention of a user, and whether the message mentions them.

    In the plain body, clients write a mention as the label of its link, as the id or as the name.
    """
    labels = [label for url, label in _links(content) if _person_in(url) == user]
    typed = rf"{re.escape(user)}(?![\w-]|[.:]\w)"
    listed = object_in(content, "m.mentions").get("user_ids")
    if not (labels or re.search(typed, text) or (isinstance(listed, list) and user in listed)):
        return text, False
    names = "|".join(re.escape(it) for it in (*labels, name) if it.strip()) or typed
    as_markdown = rf"\[(?:{names})\]\({re.escape(PERMALINK)}[^\s)]+\)"
    # A bare name is taken only from the start and with a link or a colon, as it may be a word too.
    leading = rf"\A\s*@?(?:{names})" + (r"(?!\w)" if labels else "(?=:)")
    rest = re.sub(rf"(?:{as_markdown}|{typed}|{leading})[:,]? ?", "", text, count=1).strip()
    return rest, True


def _words(content: JsonObject) -> str:
    """Return the body without its copy of what it answers, and with the links that it lacks."""
    body = text_in(content, "body")
    if "m.in_reply_to" in object_in(content, RELATION):
        body = _REPLY_FALLBACK.sub("", body)
    hidden = {url: label for url, label in _links(content) if not _person_in(url)}
    links = (f"Link: {label} ({url})" for url, label in hidden.items() if url not in body)
    return "\n".join([body, *links])


def _links(content: JsonObject) -> list[tuple[str, str]]:
    markup = text_in(content, "formatted_body").rpartition("</mx-reply>")[2]
    return [(html.unescape(url), html.unescape(label)) for url, label in _LINK.findall(markup)]


def _person_in(url: str) -> str:
    target = unquote(url.removeprefix(PERMALINK).partition("?")[0])
    return target if url.startswith(PERMALINK) and target.startswith("@") else ""


def _attachment(content: JsonObject) -> Attachment:
    """Describe the file that a message holds.

    Its `ref` is the file's address and, in an encrypted room, the key to that one file.
    """
    file, info = object_in(content, "file"), object_in(content, "info")
    file = {key: file[key] for key in ("url", "key", "iv", "hashes") if key in file}
    name = text_in(content, "filename") or text_in(content, "body") or "file"
    mime = text_in(info, "mimetype") or mimetypes.guess_type(name)[0] or ""
    if "org.matrix.msc3245.voice" in content or "m.voice" in content:
        mime = mime or "audio/ogg"
        name = f"voice.{mime.partition(';')[0].rpartition('/')[2].replace('mp4', 'm4a')}"
    size = info.get("size")
    ref = json.dumps(file or {"url": text_in(content, "url")})
    return classify_attachment(ref, name, mime, size if type(size) is int and size > 0 else 0)


def _extensible_text(part: JsonObject) -> str:
    text: Any = part.get("org.matrix.msc1767.text") or part.get("m.text") or part.get("body", "")
    return str(text[0]["body"] if isinstance(text, list) else text)


def _unreadable(what: str, caption: str = "") -> EventContent:
    return EventContent(caption, (Attachment("other", "", what),))
