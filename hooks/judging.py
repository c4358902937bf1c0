"""Reads the answer of a judge, be it a goal's or that of a `policy` gate."""

import json
import re
from collections.abc import Iterator
from typing import Any

from hooks.surrogates import repair_surrogates
from hooks.word_breaks import between_words

REASON_CHARS = 500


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
    reason = str(verdict.get("reason") or "")
    return repair_surrogates(reason[: between_words(reason, REASON_CHARS)])
