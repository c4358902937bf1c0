"""Sorts providers' errors by what can be done about them."""

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, Literal

from hooks.surrogates import repair_surrogates

# transient: the same request may work later. overflow: a smaller one may. rejected: another may.
ErrorKind = Literal["transient", "overflow", "rejected", "fatal"]

_OVERFLOW = (
    r"context.(length|window|size|limit)|(prompt|input) is too (long|large)|request.too.large"
    r"|token count.*exceeds|maximum prompt length|reduce the length|exceeded model token limit"
    r"|too many (input )?tokens|sequence length is greater|maximum model length|string too long"
)
_NO_CREDIT = r"insufficient.quota|credit balance|insufficient (balance|credits)"
# Other 429s also speak of too many tokens, and pass by waiting.
_OVER_THE_RATE_LIMIT = r"request.too.large|(prompt|request|input) is too (long|large)"
_CALLERS_FAULT = r"invalid|policy|image|unsupported"  # in an error's code
_DELAY = r"(?:retryDelay\W+|(?:try again|retry) in )((?:\d{1,9}(?:\.\d+)?(?:ms|[hms])){1,3})\b"
_SECONDS = {"h": 3600, "m": 60, "s": 1, "ms": 0.001}
_STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "permission_error": 403,
    "not_found_error": 404,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
}
BROKE_OFF = "The model's answer broke off before its end."


class ModelError(Exception):
    """A failed model call.

    Its message is one plain sentence that never quotes the provider, who may quote a key or a text.
    """

    def __init__(self, sentence: str, kind: ErrorKind = "fatal", detail: str = "") -> None:
        super().__init__(sentence)
        self.kind = kind
        self.detail = detail  # all that the provider answered, or what the connection raised
        self.status = 0  # of a refusal
        self.reason = ""  # the provider's own sentence; only an owner may read it, and filtered
        self.retry_after = 0.0

    @property
    def is_outage(self) -> bool:
        """Whether the server is busy, down or out of reach, and not just answering badly."""
        return self.kind == "transient" and (
            bool(self.status) or isinstance(self, ModelUnreachable)
        )


class ModelUnreachable(ModelError):
    """The connection failed or fell silent."""

    def __init__(self, sentence: str, detail: str = "") -> None:
        super().__init__(sentence, "transient", detail)


class ModelStalled(ModelUnreachable):
    """The server took the request and fell silent, so it may well charge for it."""


def refusal(status: int, headers: Mapping[str, str], body: str) -> ModelError:
    """Make the error for a response whose status is not 200."""
    sentence, kind = _classify(status, body.lower())
    if kind != "overflow" and headers.get("x-should-retry") == "true":
        kind = "transient"
    elif kind == "transient" and headers.get("x-should-retry") == "false":
        kind = "fatal"
    error = ModelError(sentence, kind, body[:4000])
    error.status, error.reason = status, " ".join(repair_surrogates(_reason(body)).split())
    error.retry_after = _retry_after(headers) or _delay_in(body)
    return error


def raise_if_error(event: dict[str, Any]) -> None:
    """Raise `ModelError` if an event is an error, which can follow a status of 200."""
    if event.get("type") == "response.failed":
        error = (event.get("response") or {}).get("error") or "The response failed."
    elif not (error := event.get("error")):
        if "error" not in (event.get("object"), event.get("type")):
            return
        error = event
    fields = error if isinstance(error, dict) else {}
    code = fields.get("code")
    if not (isinstance(code, int) and 400 <= code < 600):
        named = _STATUS_OF_TYPE.get(str(code)) or _STATUS_OF_TYPE.get(str(fields.get("type")))
        code = named or (400 if re.search(_CALLERS_FAULT, str(code)) else 500)
    raise refusal(code, {}, json.dumps(error))


def _reason(body: Any, depth: int = 0) -> str:
    """The sentence in an error, wherever this server puts it."""
    if isinstance(body, str) and depth < 6 and body.lstrip().startswith(("{", "[", '"')):
        with suppress(ValueError, RecursionError):
            body = json.loads(body)
    match body:
        case {"metadata": {"raw": inner}} if inner and depth < 6:  # OpenRouter passes another's on
            return _reason(inner, depth + 1)
        case {"message": inner} | {"error": inner} | {"detail": inner} | [inner] if depth < 6:
            return _reason(inner, depth + 1)
        case str():  # perhaps a proxy's page
            title = re.search(r"<title>([^<]*)", body)
            return title[1] if title else body
    return "" if body is None else json.dumps(body, ensure_ascii=False)


def _classify(status: int, body: str) -> tuple[str, ErrorKind]:
    if status == 402 or re.search(_NO_CREDIT, body):
        return "The model provider's account is out of credit.", "fatal"
    if status == 429 and not re.search(_OVER_THE_RATE_LIMIT, body):
        return "The model provider is limiting requests.", "transient"
    if status in (413, 429) or re.search(_OVERFLOW, body):
        return "The conversation is too long for the model, even when shortened.", "overflow"
    if status in (401, 403):
        return f"The model provider refused the API key (HTTP {status}).", "fatal"
    # Some servers answer 404 or 500 when a text-only model is shown an image.
    if status in (400, 415, 422) or re.search("image input|multimodal", body):
        return f"The model provider refused the request (HTTP {status}).", "rejected"
    if status in (408, 409) or status >= 500:
        return f"The model provider had an error (HTTP {status}).", "transient"
    return f"The model provider knows no such model or address (HTTP {status}).", "fatal"


def _delay_in(body: str) -> float:
    """Return the delay that a body names, as those of Gemini and of errors in a stream do."""
    return max(map(_seconds, re.findall(_DELAY, body)), default=0.0)


def _seconds(duration: str) -> float:
    """Return the seconds in a duration such as `850ms` or `1m6.5s`."""
    parts = re.findall(r"([\d.]+)([a-z]+)", duration)
    return sum(float(number) * _SECONDS[unit] for number, unit in parts)


def _retry_after(headers: Mapping[str, str]) -> float:
    value = headers.get("retry-after", "")
    for number, unit in (headers.get("retry-after-ms", ""), 0.001), (value, 1):
        if re.fullmatch(r"\d+(\.\d+)?", number):
            return float(number) * unit
    try:
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    except ValueError:
        return 0.0
