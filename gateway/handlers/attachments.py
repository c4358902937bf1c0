"""Turns an attachment into text or an image for the model, and keeps it for its sender's tools."""

import asyncio
from dataclasses import dataclass, replace
from pathlib import PurePath

import structlog

from adapters.errors import PlatformError, RateLimited, Transient
from adapters.types import Attachment
from agent.documents.parts import Excerpt, Unreadable
from agent.documents.reading import CONVERSION_SECONDS, QUEUE_SECONDS, is_html, read_document
from agent.images import UnreadableImage, image_url
from agent.tools.caller import Caller
from gateway.store.attachments import AttachmentFiles, KeptFile, NotKept
from gateway.work.context import WorkContext
from hooks.threads import call_foreign
from hooks.word_breaks import REACH, between_words

log = structlog.get_logger()
# Without one of these, nothing is kept.
OPENING_TOOLS = frozenset({"read_file", "search_documents", "terminal"})
LISTED_LABELS = 10
_VOICE_NOTE_STEMS = ("", "voice", "voice-message", "video_note")  # as the adapters name them


@dataclass(frozen=True, slots=True)
class AttachmentContent:
    """What came of one attachment."""

    text: str = ""
    image: str = ""  # a data URL
    trouble: str = ""  # a sentence for the user
    remark: str = ""  # tells the model what it is missing, and is nothing to answer by itself
    path: str = ""  # where it is kept, if it is

    def adding(self, trouble: str = "", remark: str = "") -> "AttachmentContent":
        """Return a copy that also says this to the user, and that to the model."""
        trouble, remark = f"{self.trouble} {trouble}", f"{self.remark}\n{remark}"
        return replace(self, trouble=trouble.strip(), remark=remark.strip())


class _Refused(Exception):
    """The attachment gives the model nothing. The message is a sentence for the user."""


async def read(context: WorkContext, attachment: Attachment) -> AttachmentContent:
    """Download, keep and read an attachment. Whatever falls short is said to both sides."""
    if attachment.kind == "other":
        return _unread(f"I can't read {attachment.name or 'that kind of message'}.")
    if is_voice_note(attachment) and context.config.settings.transcription is None:
        return _unread("I can't listen to voice notes: transcription is not set up.")
    try:
        data = await _download(context, attachment)
    except _Refused as why:
        return _unread(str(why))
    path, trouble = await _keep(context, attachment, data)
    try:
        result = await _understand(context, attachment, data, path)
    except (_Refused, UnreadableImage) as why:
        result = _unread(str(why))
    where = f"[The file is kept at {path}]" if path and not result.text else ""
    return replace(result.adding(trouble, where), path=path)


def _unread(sentence: str) -> AttachmentContent:
    remark = f"[An attachment could not be read, and the user has been told: {sentence}]"
    return AttachmentContent(trouble=sentence, remark=remark)


async def _download(context: WorkContext, attachment: Attachment) -> bytes:
    limit = context.limits.attachment_bytes
    limit = min(limit, context.adapter.abilities.download_bytes or limit)
    if attachment.size > limit:
        raise _Refused(f"That file is too large: the limit is {limit / 2**20:.3g} MB.")
    for pause in (0.5, 2, None):
        try:
            return await context.adapter.download(attachment, limit)
        except PlatformError as error:
            log.warning("could not download an attachment", reason=str(error))
            if pause is None or not isinstance(error, Transient | RateLimited):
                break
            await asyncio.sleep(pause)
    raise _Refused(f"I could not download that file. It may be over {limit / 2**20:.3g} MB.")


async def _keep(context: WorkContext, attachment: Attachment, data: bytes) -> tuple[str, str]:
    """Return the file's path if it is kept, and a sentence for the user if one is due."""
    if is_voice_note(attachment) or not await _opening_tools(context):
        return "", ""

    def save() -> KeptFile:
        files = AttachmentFiles(context.config.config, context.limits.attachment_bytes)
        return files.keep(context.person, context.session.id, attachment.name, data, context.now)

    await context.claim.is_stopped()  # which raises if an erasure has withdrawn the work
    try:
        kept = await asyncio.to_thread(save)
    except NotKept as why:
        log.warning("could not keep an attachment", reason=str(why.__cause__ or why))
        return "", f"I could not keep that file for later: {why}."
    evicted = f"To make room, I deleted the oldest {kept.evicted:,} of the files that you sent."
    return kept.path, evicted if kept.evicted else ""


async def _opening_tools(context: WorkContext) -> frozenset[str]:
    if context.adapter.abilities.local:  # its client has the file, and sends it with every request
        return frozenset()
    caller = Caller(frozenset(context.toolsets), context.role == "owner")
    offered = await context.config.toolbox.schemas(caller, [])
    return OPENING_TOOLS.intersection(schema["name"] for schema in offered)


async def _understand(
    context: WorkContext, attachment: Attachment, data: bytes, path: str
) -> AttachmentContent:
    if attachment.kind == "voice":
        return await _listen(context, attachment, data, path)
    if url := await image_url(data):
        return AttachmentContent(image=url)
    limit = context.limits.message_chars
    excerpt, code_page = await _extract(attachment, data, limit + REACH)
    if context.mask:  # which would not know half of a value
        limit = between_words(excerpt.text, limit)
    heading = _heading("File", attachment, path, code_page and f"read as {code_page}")
    result = AttachmentContent(f"{heading}\n{excerpt.text[:limit]}")
    if labels := excerpt.without_text:
        listed = ", ".join(labels[:LISTED_LABELS]) + ", …" * (len(labels) > LISTED_LABELS)
        result = result.adding(f"I found no text on {listed} of that file.")
    if (total := excerpt.total_chars) > limit:
        tools = await _opening_tools(context) if path else frozenset()
        # The tool gives a web page's source, in which this offset would mean nothing.
        goes_on = "read_file" in tools and not is_html(data, attachment.name)
        result = result.adding(
            f"I read only the first {limit:,} characters of that file, which has {total:,}.",
            f"[Those are the first {limit:,} of the {total:,} characters of {_name(attachment)}, "
            "and the user has been told."
            + " search_documents covers all of it." * ("search_documents" in tools)
            + (f" The rest begins at read_file's offset {limit}.]" if goes_on else "]"),
        )
    return result


async def _extract(attachment: Attachment, data: bytes, limit: int) -> tuple[Excerpt, str]:
    """Return the start of a file's text, and its code page if that had to be guessed."""

    def extract() -> tuple[Excerpt, str]:
        document = read_document(data, attachment.name)
        return document.excerpt(0, limit), document.code_page

    try:
        return await call_foreign(extract, timeout=QUEUE_SECONDS + 2 * CONVERSION_SECONDS)
    except (Unreadable, TimeoutError) as why:
        what = "could not read that PDF" if data.startswith(b"%PDF-") else "can't read that file"
        raise _Refused(f"I {what}: {str(why) or 'it took too long'}.") from why


async def _listen(
    context: WorkContext, attachment: Attachment, data: bytes, path: str
) -> AttachmentContent:
    speech, is_note = context.config.settings.transcription, is_voice_note(attachment)
    if speech is None:  # a voice note has been refused before its download
        raise _Refused("I can't listen to audio files: transcription is not set up.")
    from gateway.handlers.transcription import NotTranscribed, transcribe

    what = "voice note" if is_note else "audio file"
    try:
        words = await transcribe(context.services.http, speech, attachment, data, context.meter)
    except NotTranscribed as why:
        cause = f": {why}" if str(why) else ""
        raise _Refused(f"I could not transcribe that {what}{cause}.") from why
    if not words:
        raise _Refused(f"I heard no words in that {what}.")
    heading = "[Voice note]" if is_note else _heading("Transcript of", attachment, path)
    return AttachmentContent(f"{heading} {words}")


def is_voice_note(attachment: Attachment) -> bool:
    """Whether it was spoken into the chat, and so is a message and not a file."""
    return attachment.kind == "voice" and PurePath(attachment.name).stem in _VOICE_NOTE_STEMS


def _heading(kind: str, attachment: Attachment, path: str, detail: str = "") -> str:
    facts = (f"{kind} {_name(attachment)}", detail, path and f"kept at {path}")
    return f"[{', '.join(filter(None, facts))}]"


def _name(attachment: Attachment) -> str:
    """Whoever made the file chose its name, which must not close the label that it stands in."""
    return repr(attachment.name[:200].replace("[", "(").replace("]", ")"))
