"""The stages that a text passes: transform, gate, filter and observe.

`Pipeline` decides which of them each kind of text needs. Every stage appends its verdicts to the
caller's list of decisions, and `finish` reports that list.
"""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

from hooks.cleared import Cleared, seal
from hooks.filters import Filters
from hooks.outcome import Decision, Origin, Verdict
from hooks.settings import GateEntry, Surface
from hooks.step import HookAnswer, PendingText, PipelineStep
from hooks.supervisor import PassiveQueue, Supervisor, TimedAnswer

UNCHECKED = "This response was withheld because it could not be checked."


@dataclass(frozen=True, slots=True)
class Stages:
    """Runs a pipeline's steps and filters. It keeps nothing between texts."""

    steps: Sequence[PipelineStep]
    filters: Filters
    supervisor: Supervisor
    passive: PassiveQueue
    on_decisions: Callable[[Origin, Sequence[Decision]], None]

    async def transform(
        self, pending: PendingText, decisions: list[Decision]
    ) -> tuple[PendingText, HookAnswer | None]:
        """Return the rewritten text, and a refusal if a transform failed under `on_error: block`.

        Transforms do not chain. Each gets the same input, and the first usable text wins.
        """
        winner = None
        for timed in await self.supervisor.ask(self._steps_for("transform", pending), pending):
            hook, answer = timed.step.hook, timed.answer
            usable = hook.enforced and not answer.problem
            wins = usable and winner is None and answer.text is not None
            applied = wins if answer.verdict == "rewrite" else hook.enforced
            decisions.append(self._decision(timed, pending, applied))
            if answer.verdict == "error" and hook.fails_closed:
                return pending, HookAnswer("block", UNCHECKED)
            if wins:
                winner = answer.text
        return pending if winner is None else replace(pending, text=winner), None

    async def gate(
        self, pending: PendingText, decisions: list[Decision], may_nudge: bool | None = None
    ) -> HookAnswer | None:
        """Ask the gates in order, and return the first block or nudge that takes effect.

        `may_nudge` is False once the turn has used its nudge, and None for a text that the model
        cannot be asked to write again.
        """
        refusal = None
        refuses = partial(_refusal, may_nudge)
        for timed in await self.supervisor.ask(self._steps_for("gate", pending), pending, refuses):
            refusal = refuses(timed)
            enforced = timed.step.hook.enforced and timed.answer.verdict != "nudge"
            decisions.append(self._decision(timed, pending, bool(refusal) or enforced))
        return refusal

    def finish(
        self,
        pending: PendingText,
        decisions: list[Decision],
        refusal: HookAnswer | None,
        replacement: str | None,
    ) -> Cleared:
        """Filter the text, report the decisions, and queue the result for passive hooks.

        A refused text becomes the gate's message, or else `replacement`. If `replacement` is None,
        it becomes empty even if the gate gave a message.
        """
        text = pending.text
        if refusal:
            text = (refusal.text or replacement) if replacement else ""
        started = time.perf_counter()
        text, kinds = self.filters.scan(text)
        if kinds:
            seconds = time.perf_counter() - started
            redaction = Decision("filters", "filter", pending.surface, "redact", seconds)
            decisions.append(replace(redaction, detail=", ".join(kinds), after=text))
        if decisions:
            self.on_decisions(pending.origin, decisions)
        for step in self._steps_for("observe", pending):
            verdict: Verdict = "block" if refusal else "redact" if kinds else "pass"
            seen = replace(pending, text=text, verdict=verdict)
            self.passive.add(step.hook, partial(self._observe, step, seen))
        return seal(text, pending.surface)

    async def check_prefix(
        self, gates: list[tuple[PipelineStep, Surface]], origin: Origin, prefix: str
    ) -> Verdict:
        """Ask `sentence` gates about the start of a segment that is still streaming.

        Only an error is recorded here. Verdicts are recorded when the finished text is checked.
        """
        for step, surface in gates:
            pending = PendingText(prefix, surface, origin, partial=True)
            [timed] = await self.supervisor.ask([step], pending)
            if timed.answer.verdict == "error":
                # Without the prefix, which may end inside a secret that filters cannot yet see.
                self.on_decisions(origin, [self._decision(timed, replace(pending, text=""), True)])
            if timed.answer.verdict in ("block", "error"):
                return timed.answer.verdict
        return "pass"

    async def _observe(self, step: PipelineStep, pending: PendingText) -> None:
        [timed] = await self.supervisor.ask([step], pending)
        self.on_decisions(pending.origin, [self._decision(timed, pending, applied=False)])

    def _steps_for(
        self, stage: Literal["transform", "gate", "observe"], pending: PendingText
    ) -> list[PipelineStep]:
        return [
            step
            for step in self.steps
            if stage == ("observe" if step.hook.options.passive else step.stage)
            and step.sees(pending.surface, pending.origin, by_model=pending.by_model)
        ]

    def _decision(self, timed: TimedAnswer, pending: PendingText, applied: bool) -> Decision:
        """Make the audit record of an answer. Its texts are redacted, since it will be stored."""
        step, answer, seconds = timed
        decision = Decision(
            step.hook.name, step.stage, pending.surface, answer.verdict, seconds, applied
        )
        if answer.verdict == "pass":
            return decision
        text = self.filters.redact(answer.text or "")
        detail, after = (answer.problem, text) if answer.verdict == "rewrite" else (text, "")
        before = self.filters.redact(pending.text)
        return replace(decision, detail=detail or answer.problem, before=before, after=after)


def _refusal(may_nudge: bool | None, timed: TimedAnswer) -> HookAnswer | None:
    """Return the block or nudge that a gate's answer amounts to under its options, if any."""
    hook, answer = timed.step.hook, timed.answer
    if not hook.enforced:
        return None
    match answer.verdict, may_nudge, hook.options:
        case ("block", _, _) | ("nudge", True, _):
            return answer
        case "nudge", False, GateEntry(on_spent="block"):
            return HookAnswer("block")
        case "error", _, _ if hook.fails_closed:
            return HookAnswer("block", UNCHECKED)
    return None
