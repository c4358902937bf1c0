"""The message that asks owners for a decision.

All that a user, a model or a gate wrote is in code blocks, so that none of it can pass for a part
of the request, or hide a link's address.
"""

import asyncio
import re
from dataclasses import replace

from adapters.types import Button
from gateway.config.active import ActiveConfig
from gateway.schedule import short_time
from gateway.store.review_types import HeldAnswer, HeldCall, HeldCommand, HeldMessage, Ruling
from gateway.store.work import Review
from hooks.cleared import Cleared
from hooks.command_names import SLASH
from hooks.filters import Filters
from hooks.outcome import Origin

HELD_CHARS, CONTEXT_CHARS = 12_000, 1_500
ELSEWHERE = "the console or `sluice review list`"


def command_name(config: ActiveConfig) -> str:
    """Return the name of the command that decides, which gives way to a plugin's /review."""
    return "sluice_review" if "review" in config.plugin_commands else "review"


def code_block(text: str) -> str:
    """Fence a text so that nothing in it can end the block."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}\n{text}\n{fence}"


def heading(review: Review) -> str:
    match review.held:
        case HeldAnswer():
            what = "an answer to"
        case HeldMessage():
            what = "a message from"
        case HeldCommand(name=name):
            what = f"a {_code_span(SLASH + name)} from"
        case HeldCall(tool=tool):
            what = f"a call of {_code_span(tool)} for"
    who = _code_span(f"{review.creator.sender_name} {review.person}")
    return f"**Review {review.id}**: {what} {who}"


def result(review_id: str, ruling: Ruling) -> str:
    if ruling.verdict == "expired":
        return f"Review {review_id} has expired, and counts as rejected."
    return f"Review {review_id} was {ruling}."


def buttons(config: ActiveConfig, review: Review, approvable: bool) -> tuple[Button, ...]:
    editable = not isinstance(review.held, HeldCall)
    offered = {"Approve": approvable, "Edit": approvable and editable, "Reject": True}
    return tuple(
        Button(label, f"/{command_name(config)} {label.lower()} {review.id}")
        for label, is_offered in offered.items()
        if is_offered
    )


async def clear_request(
    config: ActiveConfig, review: Review, origin: Origin
) -> tuple[Cleared, bool]:
    """Return the request as a notice, and whether it shows enough to approve by.

    The gate that has doubts is not asked again. If another withholds the request, or a call
    cannot be shown exactly, the notice only says where to find it.
    """
    pipeline, held = config.pipeline, review.held
    others = (it.name for it in pipeline.hooks if it.applies_to(origin) and it.name != review.gate)
    origin = replace(origin, hooks=frozenset(others))
    exact = held.text if isinstance(held, HeldCall) else ""
    if not exact or (len(exact) <= HELD_CHARS and await pipeline.clear_verbatim(exact, origin)):
        text = await asyncio.to_thread(_request, config, review)
        cleared = await pipeline.clear_notice(text, origin)
        if review.id in cleared.text and exact in cleared.text:
            return cleared, True
    pointer = f"{heading(review)}\n\nIt cannot be shown here as it is, so it waits in {ELSEWHERE}."
    return await pipeline.clear_notice(pointer, origin), False


def _request(config: ActiveConfig, review: Review) -> str:
    held, filters = review.held, config.pipeline.filters
    label = {HeldAnswer: "Draft", HeldCall: "It would run"}.get(type(held), "Text")
    why = ": ".join(filter(None, (review.gate, review.reason)))
    parts = [
        heading(review),
        _section(filters, "Question", review.question, CONTEXT_CHARS),
        _section(filters, label, held.text, HELD_CHARS),
        _section(filters, "Reason", why, CONTEXT_CHARS),
    ]
    if isinstance(held, HeldMessage) and held.images:
        parts.append(f"Images that came with it and are not shown: {held.images}.")
    typed = (
        f"`{SLASH}{it.command[1:]}{' TEXT' * (it.label == 'Edit')}`"
        for it in buttons(config, review, True)
    )
    expires = short_time(review.expires, config.settings.schedules.timezone)
    parts.append(f"Answer {' or '.join(typed)} by {expires}.")
    return "\n\n".join(filter(None, parts))


def _section(filters: Filters, label: str, text: str, limit: int) -> str:
    if not text:
        return ""
    if len(text) > limit:  # filtered before it is cut, so that the cut leaves no half of a secret
        text = filters.redact(text)
    rest = f"\n{len(text) - limit:,} more characters are in {ELSEWHERE}."
    return f"{label}:\n{code_block(text[:limit])}{rest * (len(text) > limit)}"


def _code_span(text: str) -> str:
    return f"`{' '.join(text.replace('`', ' ').split())}`"
