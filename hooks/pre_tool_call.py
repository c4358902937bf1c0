"""Reads a plugin's answer to `pre_tool_call`, and asks it about a call outside a turn."""

import json
from collections.abc import Iterable
from functools import partial
from typing import Any, Literal, NamedTuple

from hooks.plugins import Callback
from hooks.step import PendingText
from hooks.surrogates import repair_surrogates


class CallVerdict(NamedTuple):
    """What a plugin wants done with a tool call."""

    verdict: Literal["pass", "block", "review"]
    message: str = ""  # for the model after a block, and for the owner in a review
    rule_key: str = ""  # names the calls that a lasting approval covers


def read_verdict(*answers: object) -> CallVerdict:
    """Return the first block among the answers, else the first wish for approval, else a pass."""
    verdicts = (it for it in map(_read, answers) if it.verdict != "pass")
    return min(verdicts, key=lambda it: it.verdict != "block", default=CallVerdict("pass"))


def _read(answer: object) -> CallVerdict:
    match answer:
        case {"action": "block", **rest}:
            return CallVerdict("block", _text(rest.get("message")) or "A plugin blocked this call.")
        case {"action": "approve", **rest}:
            return CallVerdict("review", _text(rest.get("message")), _text(rest.get("rule_key")))
    return CallVerdict("pass")


def _text(value: object) -> str:
    return repair_surrogates(str(value or ""))


def guards_of(pending: PendingText, callbacks: Iterable[Callback]) -> list[Callback]:
    """Return the callbacks that are asked about a text. Only a call has any."""
    if pending.surface != "call":
        return []
    guards = (it for it in callbacks if it.event == "pre_tool_call")
    return [it for it in guards if it.hook.applies_to(pending.origin)]


def bind_guard(guard: Callback, call: PendingText) -> partial[Any]:
    """Prepare a callback's question about a call that was typed or stored, and so has no id."""
    about = {"tool_name": call.tool, "args": json.loads(call.arguments)}
    return guard.bind(call.origin, about | {"tool_call_id": "", "api_request_id": ""})
