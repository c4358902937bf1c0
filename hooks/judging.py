"""What the judges of goals and of `policy` share: showing evidence, and reading an answer."""

import json
import re
from collections.abc import Iterator, Sequence
from typing import Any

from hooks.outcome import CallEvidence
from hooks.surrogates import repair_surrogates

REASON_CHARS = 500


def clip(text: str, limit: int) -> str:
    """Cut the middle out of a text that is over `limit` characters, and mark the cut."""
    if len(text) <= limit:
        return text
    keep = max(limit // 2 - 20, 1)
    return f"{text[:keep]}\n[{len(text) - 2 * keep} characters truncated]\n{text[-keep:]}"


def describe_calls(calls: Sequence[CallEvidence], room: int) -> Iterator[str]:
    """Yield a line for each call. Their results share about `room` characters."""
    for call in calls:
        share = max(room // len(calls), 200)
        arguments = clip(call.arguments, max(share // 8, 200))
        yield f"{call.name}({arguments}): {call.outcome}: {clip(call.result, share)}"


def json_objects(text: str) -> Iterator[dict[str, Any]]:
    """Yield the outermost JSON objects of a model's answer, wherever in it they stand."""
    decoder, end = json.JSONDecoder(strict=False), 0
    for brace in re.finditer(r'\{\s*"', text):
        if brace.start() >= end:
            try:
                found, end = decoder.raw_decode(text, brace.start())
            except json.JSONDecodeError as broken:
                end = broken.pos  # what a broken object quotes is no verdict of its own
            except (ValueError, RecursionError):  # thousands of digits, or of levels
                return
            else:
                yield found


def reason_of(verdict: dict[str, Any]) -> str:
    """Return the `reason` of a judge's JSON object, short enough to show and fit to store."""
    return repair_surrogates(str(verdict.get("reason") or "")[:REASON_CHARS])
