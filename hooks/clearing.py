"""The stages that a text passes: transform, gate, filter and observe.

`Pipeline` decides which of them each kind of text needs. Every stage appends its verdicts to the
caller's list of decisions, and `report` hands that list on.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Literal

import structlog
from msgspec import Struct

from hooks.cleared import Cleared, seal
from hooks.filters import Filters
from hooks.offload import offload
from hooks.outcome import Decision, Origin, Refusal, Verdict
from hooks.plugins import check_preserved
from hooks.settings import GateEntry, Surface
from hooks.step import HookAnswer, PendingText, PipelineStep
from hooks.supervisor import PassiveQueue, Supervisor, TimedAnswer

log = structlog.get_logger()

UNCHECKED = "This response was withheld because it could not be checked."
UNCHECKED_INSIDE = {
    "message": "Your message could not be checked, so I have not read it.",
    "call": "The call could not be checked.",
    "result": "The result was withheld because it could not be checked.",
}
_UNPARSED = "Sluice could not work out the visible text"


def effect_of(verdict: Verdict, surface: Surface) -> Verdict:
    """Return what a gate's verdict amounts to on a surface.

    Only an answer can be written again, and only a message, a call or an answer can wait.
    """
    if verdict == "nudge" and surface != "final":
        return "block" if surface == "call" else "pass"
    if verdict == "review" and surface not in ("message", "call", "final"):
        return "block"
    return verdict


class Stages(Struct, frozen=True):
    """Runs a pipeline's steps and filters. It keeps nothing between texts."""

    steps: Sequence[PipelineStep]
    filters: Filters
    supervisor: Supervisor
    passive: PassiveQueue
    on_decisions: Callable[[Origin, Sequence[Decision]], None]

    async def transform(
        self, pending: PendingText, decisions: list[Decision]
    ) -> tuple[PendingText, Refusal | None]:
        """Return the rewritten text, and a refusal if a transform failed under `on_error: block`.

        Transforms do not chain. Each gets the same input, and the first usable text wins.
        """
        winner = None
        for timed in await self.supervisor.ask(self._steps_for("transform", pending), pending):
            hook = timed.step.hook
            checking = partial(check_preserved, hook, pending.text, timed.answer)
            answer = await offload(len(timed.answer.text or ""), checking)
            usable = hook.enforced and not answer.problem
            wins = usable and winner is None and answer.text is not None
            applied = wins if answer.verdict == "rewrite" else hook.enforced
            decisions.append(await self._decision(timed._replace(answer=answer), pending, applied))
            if answer.verdict == "error" and hook.fails_closed:
                return pending, Refusal("block", hook.name, UNCHECKED)
            if wins:
                winner = answer.text
        return pending if winner is None else replace(pending, text=winner), None

    async def gate(
        self,
        pending: PendingText,
        decisions: list[Decision],
        *,
        may_nudge: bool | None = None,
        may_review: bool = False,
    ) -> Refusal | None:
        """Ask the gates in order, and return the first block or nudge that takes effect.

        A review comes back only if there is neither, so that an owner's approval can never carry
        a text past a later gate. Without `may_review` it is a block. `may_nudge` is False once the
        turn has used its nudge, and None for a text that the model cannot be asked to write again.
        """
        refuses = partial(_refusal, pending.surface, may_nudge, may_review)

        def is_decisive(timed: TimedAnswer) -> bool:
            return (refusal := refuses(timed)) is not None and refusal.verdict != "review"

        answers = await self._ask_gates(self._steps_for("gate", pending), pending, is_decisive)
        refusing = [timed for timed in answers if refuses(timed)]
        decider = next(filter(is_decisive, refusing), next(iter(refusing), None))
        for timed in answers:
            conditional = timed.answer.verdict in ("nudge", "review")
            applied = timed is decider if conditional else timed.step.hook.enforced
            decisions.append(await self._decision(timed, pending, applied))
        return refuses(decider) if decider else None

    async def finish(
        self, pending: PendingText, decisions: list[Decision], refusal: Refusal | None = None
    ) -> Cleared:
        """Filter, report and seal a text. After a `refusal`, that is the message in its place."""
        started = time.perf_counter()
        text, kinds = await self.scan(pending)
        if kinds:
            seconds = time.perf_counter() - started
            redaction = Decision("filters", "filter", pending.surface, "redact", seconds)
            decisions.append(replace(redaction, detail=", ".join(kinds), after=text))
        verdict: Verdict = refusal.verdict if refusal else "redact" if kinds else "pass"
        self.report(replace(pending, text=text, verdict=verdict), decisions)
        return seal(text, pending.surface)

    def report(self, result: PendingText, decisions: list[Decision]) -> None:
        """Record the decisions, and queue the result for passive hooks."""
        if decisions:
            self.on_decisions(result.origin, decisions)
        for step in self._steps_for("observe", result):
            self.passive.add(step.hook, partial(self._observe, step, result))

    async def scan(self, pending: PendingText) -> tuple[str, list[str]]:
        """Filter a text beside the segments around it, off the event loop if it is long."""
        text, after = pending.text, pending.origin.preceding
        continues = pending.surface in ("commentary", "status")
        return await offload(
            len(text), partial(self.filters.scan, text, after, continues=continues)
        )

    async def redact(self, text: str, preceding: str = "") -> str:
        return await offload(len(text), partial(self.filters.redact, text, preceding))

    async def check_prefix(
        self, gates: list[tuple[PipelineStep, Surface]], origin: Origin, prefix: str
    ) -> Verdict:
        """Ask `sentence` gates about the start of a segment that is still streaming.

        Only an error is recorded here. Verdicts are recorded when the finished text is checked.
        """
        pending = PendingText(prefix, "final", origin, partial=True)
        for step, surface in gates:
            pending.surface = surface  # the same object, so that it is parsed once
            [timed] = await self._ask_gates([step], pending)
            if timed.answer.verdict == "error":
                # Without the prefix, which may end inside a secret that filters cannot yet see.
                failure = await self._decision(timed, replace(pending, text=""), True)
                self.on_decisions(origin, [failure])
                return "error"
            if timed.answer.verdict in ("block", "review"):
                return "block"
        return "pass"

    async def _ask_gates(
        self,
        steps: list[PipelineStep],
        pending: PendingText,
        is_decisive: Callable[[TimedAnswer], bool] = lambda _: False,
    ) -> list[TimedAnswer]:
        """Ask the gates. If the text cannot be parsed for them, each answers with that error."""
        try:
            if any(step.stage == "gate" and step.reads_visible for step in steps):
                await pending.parse()
        except Exception:  # a library's parser, on text of any shape
            log.exception("could not parse a text for the gates")
            return [TimedAnswer(it, HookAnswer("error", problem=_UNPARSED), 0) for it in steps]
        return await self.supervisor.ask(steps, pending, is_decisive)

    async def _observe(self, step: PipelineStep, pending: PendingText) -> None:
        [timed] = await self._ask_gates([step], pending)
        self.on_decisions(pending.origin, [await self._decision(timed, pending, applied=False)])

    def _steps_for(
        self, stage: Literal["transform", "gate", "observe"], pending: PendingText
    ) -> list[PipelineStep]:
        return [
            step
            for step in self.steps
            if stage == ("observe" if step.hook.options.passive else step.stage)
            and step.sees(pending.surface, pending.origin, by_model=pending.by_model)
        ]

    async def _decision(self, timed: TimedAnswer, pending: PendingText, applied: bool) -> Decision:
        """Make the audit record of an answer. Its texts are redacted, since it will be stored."""
        step, answer, seconds = timed
        decision = Decision(
            step.hook.name, step.stage, pending.surface, answer.verdict, seconds, applied
        )
        if answer.verdict == "pass":
            return decision
        preceding = pending.origin.preceding
        text = await self.redact(answer.reason or answer.text or "", preceding)
        detail, after = (answer.problem, text) if answer.verdict == "rewrite" else (text, "")
        before = await self.redact(pending.text, preceding)
        if pending.tool:
            before = f"{pending.tool} {before}"
        return replace(decision, detail=detail or answer.problem, before=before, after=after)


def _refusal(
    surface: Surface, may_nudge: bool | None, may_review: bool, timed: TimedAnswer
) -> Refusal | None:
    """Return the refusal that a gate's answer amounts to under its options, if any."""
    hook, answer = timed.step.hook, timed.answer
    if not hook.enforced:
        return None
    said = answer.text or "", answer.reason
    match effect_of(answer.verdict, surface), may_nudge, hook.options:
        case "review", _, _ if may_review:
            return Refusal("review", hook.name, *said)
        case "block" | "review", _, _:
            return Refusal("block", hook.name, *said)
        case "nudge", True, _:
            return Refusal("nudge", hook.name, *said)
        case "nudge", False, GateEntry(on_spent="block"):
            return Refusal("block", hook.name)
        # A failure of Sluice's own is not the hook's, so `on_error` does not excuse it.
        case "error", _, _ if hook.fails_closed or answer.problem == _UNPARSED:
            return Refusal("block", hook.name, UNCHECKED_INSIDE.get(surface, UNCHECKED))
    return None
