"""Turns an attachment into text or an image for the model. Nothing is written to disk."""

import asyncio
import io
import mimetypes
from dataclasses import dataclass

import aiohttp
import structlog

from adapters.errors import PlatformError, RateLimited, Transient
from adapters.types import Attachment
from agent.decoding import decode_text
from agent.images import image_url
from gateway.work.context import WorkContext
from hooks.surrogates import repair_surrogates
from hooks.threads import call_foreign

log = structlog.get_logger()
PDF_SECONDS = 20
TRANSCRIPTION_SECONDS = 120
UNREAD = "[An attachment could not be read, and the user has been told.]"


@dataclass(frozen=True, slots=True)
class Read:
    text: str = ""
    image: str = ""  # a data URL
    trouble: str = ""  # a sentence for the user
    remark: str = ""  # tells the model what it is missing, and is nothing to answer by itself


class _Unreadable(Exception):
    pass


async def read(context: WorkContext, attachment: Attachment) -> Read:
    try:
        return await _read(context, attachment)
    except _Unreadable as why:
        return Read(trouble=str(why), remark=UNREAD)


async def _read(context: WorkContext, attachment: Attachment) -> Read:
    settings = context.config.settings
    if attachment.kind == "other":
        raise _Unreadable(f"I can't read {attachment.name or 'that kind of message'}.")
    if attachment.kind == "voice" and settings.transcription is None:
        raise _Unreadable("I can't listen to voice notes: transcription is not set up.")
    data = await _download(context, attachment)
    if attachment.kind == "voice":
        return Read(f"[Voice note] {await _transcript(context, attachment, data)}")
    if url := await image_url(data):
        return Read(image=url)
    limit = settings.limits.message_chars
    text = await (_pdf(data, limit) if data.startswith(b"%PDF-") else _text(data))
    shown = f"[File {attachment.name[:200]!r}]\n{text[:limit]}"
    if len(text) <= limit:
        return Read(shown)
    return Read(
        shown,
        trouble=f"I read only the first {limit:,} characters of that file.",
        remark=f"[Those are the first {limit:,} characters of it, and the user has been told.]",
    )


async def _download(context: WorkContext, attachment: Attachment) -> bytes:
    limit = context.config.settings.limits.attachment_bytes
    limit = min(limit, context.adapter.abilities.download_bytes or limit)
    if attachment.size > limit:
        raise _Unreadable(f"That file is too large: the limit is {limit / 2**20:.3g} MB.")
    for pause in (0.5, 2, None):
        try:
            return await context.adapter.download(attachment, limit)
        except PlatformError as error:
            log.warning("could not download an attachment", reason=str(error))
            if pause is None or not isinstance(error, Transient | RateLimited):
                break
            await asyncio.sleep(pause)
    raise _Unreadable(f"I could not download that file. It may be over {limit / 2**20:.3g} MB.")


async def _text(data: bytes) -> str:
    if (decoded := await asyncio.to_thread(decode_text, data)) is None:
        raise _Unreadable("I can't read that file: I take text, PDFs and images.")
    return decoded.text


async def _pdf(data: bytes, limit: int) -> str:
    def extract() -> str:
        from pypdf import PdfReader

        text = ""
        for page in PdfReader(io.BytesIO(data)).pages:
            if len(text := f"{text}{page.extract_text()}\n") > limit:
                break
        return text.strip()

    try:
        text = await call_foreign(extract, timeout=PDF_SECONDS)
    except Exception as error:  # a parser, on a stranger's file
        log.warning("could not read a PDF", reason=type(error).__name__)
        raise _Unreadable("I could not read that PDF. It may be damaged or locked.") from error
    if not text:
        raise _Unreadable("That PDF has no text that I can read. It may be a scan.")
    return repair_surrogates(text)


async def _transcript(context: WorkContext, attachment: Attachment, data: bytes) -> str:
    speech = context.config.settings.transcription
    assert speech is not None
    mime = attachment.mime.partition(";")[0] or "audio/ogg"
    # Services go by the name's ending, and some do not know .oga.
    ending = (mimetypes.guess_extension(mime) or ".ogg").replace(".oga", ".ogg")
    form = aiohttp.FormData({"model": speech.name})
    form.add_field("file", data, filename=f"voice{ending}")
    headers = {"Authorization": f"Bearer {speech.api_key}"} if speech.api_key else {}
    url = f"{speech.base_url.rstrip('/')}/audio/transcriptions"
    try:
        async with (
            asyncio.timeout(TRANSCRIPTION_SECONDS),
            context.services.http.post(url, data=form, headers=headers) as response,
        ):
            response.raise_for_status()
            text = str((await response.json(content_type=None))["text"]).strip()
    except (aiohttp.ClientError, TimeoutError, ValueError, LookupError, TypeError) as error:
        log.warning("could not transcribe a voice note", reason=str(error))
        raise _Unreadable("I could not transcribe that voice note.") from error
    if not text:
        raise _Unreadable("I heard no words in that voice note.")
    return repair_surrogates(text)
