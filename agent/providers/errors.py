"""Sorts providers' errors by what can be done about them."""

import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any, Literal

# transient: the same request may work later. overflow: a smaller one may. rejected: another may.
Kind = Literal["transient", "overflow", "rejected", "fatal"]

_OVERFLOW = (
    r"context.(length|window|size|limit)|(prompt|input) is too (long|large)|request.too.large"
    r"|token count.*exceeds|maximum prompt length|reduce the length|exceeded model token limit"
    r"|too many (input )?tokens|sequence length is greater|maximum model length|string too long"
)
_NO_CREDIT = r"insufficient.quota|credit balance|insufficient (balance|credits)"
_STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "permission_error": 403,
    "not_found_error": 404,
    "rate_limit_error": 429,
}


class ModelError(Exception):
    """Reads as one plain sentence. It never quotes the provider, who may quote a key or a text."""

    def __init__(self, sentence: str, kind: Kind = "fatal", detail: str = "") -> None:
        super().__init__(sentence)
        self.kind = kind
        self.detail = detail  # the provider's own words, for the operator
        self.retry_after = 0.0


def refusal(status: int, headers: Mapping[str, str], body: str) -> ModelError:
    sentence, kind = _sort(status, body.lower())
    if kind != "overflow" and headers.get("x-should-retry") == "true":
        kind = "transient"
    elif kind == "transient" and headers.get("x-should-retry") == "false":
        kind = "fatal"
    error = ModelError(sentence, kind, body[:2000])
    error.retry_after = _retry_after(headers)
    return error


def raise_if_error(event: dict[str, Any]) -> None:
    """A stream that began with 200 can still carry an error."""
    error = event.get("error") or (event if event.get("object") == "error" else None)
    if error is None:
        return
    fields = error if isinstance(error, dict) else {}
    code = fields.get("code")
    is_status = isinstance(code, int) and 400 <= code < 600
    status = code if is_status else _STATUS_OF_TYPE.get(str(fields.get("type")))
    raise refusal(status or 500, {}, str(error))


def _sort(status: int, body: str) -> tuple[str, Kind]:
    if status == 402 or re.search(_NO_CREDIT, body):
        return "The model provider's account is out of credit.", "fatal"
    if status == 429:
        return "The model provider is limiting requests, so please try again later.", "transient"
    if status == 413 or re.search(_OVERFLOW, body):
        return "The conversation is too long for the model, even when shortened.", "overflow"
    if status in (401, 403):
        return f"The model provider refused the API key (HTTP {status}).", "fatal"
    # Some servers answer 404 or 500 when a text-only model is shown an image.
    if status in (400, 415, 422) or re.search("image input|multimodal", body):
        return f"The model provider refused the request (HTTP {status}).", "rejected"
    if status in (408, 409) or status >= 500:
        return f"The model provider had an error (HTTP {status}), so please try again.", "transient"
    return f"The model provider knows no such model or address (HTTP {status}).", "fatal"


def _retry_after(headers: Mapping[str, str]) -> float:
    value = headers.get("retry-after", "")
    for number, unit in (headers.get("retry-after-ms", ""), 0.001), (value, 1):
        if re.fullmatch(r"\d+(\.\d+)?", number):
            return float(number) * unit
    try:
        return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
    except ValueError:
        return 0.0
