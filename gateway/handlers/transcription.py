"""Turns a recording into text, through an OpenAI-compatible service."""

import asyncio
import io
import mimetypes
import re
from typing import Any

import aiohttp
import structlog

from adapters.types import Attachment
from agent.messages import Meter, ModelCall, Usage
from agent.tools.running import preload
from gateway.config.settings import TranscriptionSettings
from hooks.surrogates import repair_surrogates

log = structlog.get_logger()
SECONDS = 120
# Services go by the name's ending, and know these containers only under another one.
_KNOWN_AS = {"oga": "ogg", "opus": "ogg", "weba": "webm", "m4b": "m4a", "m4v": "mp4"}


class NotTranscribed(Exception):
    """The service gave no text. The message names the cause, if it lies in the file."""


async def transcribe(
    http: aiohttp.ClientSession,
    speech: TranscriptionSettings,
    audio: Attachment,
    data: bytes,
    meter: Meter,
) -> str:
    """Return the words of a recording, which are empty if nobody speaks.

    `meter` gets the call, unless the service refused it or was not reached.
    """
    await preload("filetype")
    ending = _ending(audio, data)
    form = aiohttp.FormData({"model": speech.name})
    form.add_field("file", io.BytesIO(data), filename=f"voice.{ending}")
    headers = {"Authorization": f"Bearer {speech.api_key}"} if speech.api_key else {}
    url = f"{speech.base_url.rstrip('/')}/audio/transcriptions"
    try:
        async with (
            asyncio.timeout(SECONDS),
            http.post(url, data=form, headers=headers) as response,
        ):
            response.raise_for_status()
            answer = await response.json(content_type=None)
            meter.add(_call(url, speech.name, answer))
            text = str(answer["text"])
    except asyncio.CancelledError:
        meter.add(ModelCall(url, speech.name, Usage()))
        raise
    except (aiohttp.ClientError, TimeoutError, ValueError, LookupError, TypeError) as error:
        if isinstance(error, TimeoutError):
            meter.add(ModelCall(url, speech.name, Usage()))
        log.warning("could not transcribe a recording", reason=str(error))
        raise NotTranscribed(_cause(error, ending)) from error
    return repair_surrogates(text.strip())


def _call(url: str, model: str, answer: Any) -> ModelCall:
    """Describe the request for the ledger.

    Services state the tokens, the length of the recording, or neither.
    """

    def stated(*path: str) -> float:
        value = answer
        for key in path:
            value = value.get(key) if isinstance(value, dict) else None
        return value if isinstance(value, int | float) and 0 < value < 1e9 else 0

    read = stated("usage", "input_tokens") or stated("usage", "prompt_tokens")
    written = stated("usage", "output_tokens") or stated("usage", "completion_tokens")
    seconds = stated("usage", "seconds") or stated("usage", "prompt_audio_seconds")
    return ModelCall(
        url,
        model,
        Usage(int(read), int(written)),
        audio_tokens=int(stated("usage", "input_token_details", "audio_tokens")),
        seconds=seconds or stated("duration"),
    )


def _ending(audio: Attachment, data: bytes) -> str:
    """Go by the content, since a name or a MIME type is only what the sender's app claimed."""
    import filetype

    claimed = re.search(r"\.([a-z0-9]{2,4})\Z", audio.name.lower())
    by_mime = mimetypes.guess_extension(audio.mime.partition(";")[0]) or ".ogg"
    ending: str = filetype.guess_extension(data) or (claimed[1] if claimed else by_mime[1:])
    return _KNOWN_AS.get(ending, ending)


def _cause(error: Exception, ending: str) -> str:
    match error:
        case aiohttp.ClientResponseError(status=413):
            return "it is too large for the service"
        case aiohttp.ClientResponseError(status=400 | 415 | 422):
            return f"the service refused this .{ending} file"
    return ""
