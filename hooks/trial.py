"""Takes a typed text through a pipeline on any surface, for tests, the CLI and the playground."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import msgspec

from hooks.clearing import UNCHECKED_INSIDE
from hooks.outcome import Decision, HeldText, Origin, Outcome, Refusal
from hooks.pipeline import Pipeline
from hooks.plugins import Callback, Registrations
from hooks.pre_tool_call import bind_guard, guards_of, read_verdict
from hooks.settings import Surface
from hooks.step import PendingText


def trial_text(
    text: str,
    surface: Surface,
    origin: Origin,
    tool: str = "",
    arguments: Mapping[str, Any] | None = None,
) -> PendingText:
    """Give a text the form that it has in a turn. Raises `ValueError` for a malformed call."""
    if surface not in ("call", "result"):
        return PendingText(text, surface, origin)
    if surface == "call":
        try:
            arguments = msgspec.json.decode(text, type=dict)
        except (msgspec.DecodeError, RecursionError):
            example = '{"city": "Oslo"}'
            raise ValueError(f"a call's text is a JSON object, such as {example}") from None
    written = json.dumps(arguments or {}, ensure_ascii=False)
    text = written if surface == "call" else text
    return PendingText(text, surface, origin, tool=tool, arguments=written)


async def try_text(pipeline: Pipeline, pending: PendingText) -> Outcome:
    """Return what the chat would be `shown`, and as `history` what the model or tool would get."""
    text, surface, origin = pending.text, pending.surface, pending.origin
    if surface not in ("message", "call", "result"):
        return await pipeline.clear(text, surface, origin, may_nudge=True, may_review=True)
    decisions: list[Decision] = []

    def record(origin: Origin, made: Sequence[Decision]) -> None:
        decisions.extend(made)
        pipeline.on_decisions(origin, made)

    recorded = Pipeline(pipeline.filters, Registrations(steps=pipeline.steps))
    recorded.on_decisions = record
    guards = guards_of(pending, pipeline.events.callbacks)
    refusals = [await _ask_guard(recorded, guard, pending) for guard in guards]
    refusals.append(
        await recorded.screen(
            text, surface, origin, may_review=True, tool=pending.tool, arguments=pending.arguments
        )
    )
    refusal = min(filter(None, refusals), key=lambda it: it.verdict != "block", default=None)
    if refusal is None:
        return Outcome(None, text, None, (*decisions,))
    held = HeldText(text, refusal) if refusal.verdict == "review" else None
    if surface != "message":
        return Outcome(None, refusal.message, None, (*decisions,), held)
    shown = await recorded.clear_notice(refusal.message, origin)
    return Outcome(shown, "", None, (*decisions,), held)


async def _ask_guard(pipeline: Pipeline, guard: Callback, call: PendingText) -> Refusal | None:
    """Ask a plugin's `pre_tool_call`, and record its verdict even if that is a pass."""
    hook, origin = guard.hook, call.origin
    result = await pipeline.events.run(guard, bind_guard(guard, call), origin)
    if result.error:
        return Refusal("block", hook.name, UNCHECKED_INSIDE["call"]) if hook.fails_closed else None
    verdict, message, _ = read_verdict(result.value)
    message = pipeline.filters.redact(message)
    made = Decision(hook.name, "callback", "call", verdict, result.seconds, hook.enforced, message)
    pipeline.on_decisions(origin, [made])
    if verdict == "pass" or not hook.enforced:
        return None
    if verdict == "review":
        return Refusal("review", hook.name, reason=message)
    return Refusal("block", hook.name, message)


def describe_fate(pending: PendingText, outcome: Outcome) -> str:
    """Say in a sentence what `outcome.shown` does not, or return "" if that says all."""
    if outcome.held:
        return "It would wait for an owner."
    if outcome.nudge:
        return "The model would be asked again."
    match pending.surface, outcome.history != pending.text:
        case "message" | "result", False:
            return "The model would get it."
        case "call", False:
            return "The call would run."
        case "call" | "result", True:
            return f"The model would get in its place: {outcome.history}"
    return "" if outcome.shown else "The chat would get nothing."
