"""Transform, convert, gate, filter, observe: the way from a text to one that may be shown."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

from hooks.cleared import Cleared, seal
from hooks.filters import Filters
from hooks.latex import MathStream
from hooks.outcome import Decision, Origin, Outcome, Verdict
from hooks.plugins import Callback, Registrations
from hooks.settings import FilterSettings, GateEntry, Surface
from hooks.stage import Answer, Draft, HookInfo, Step
from hooks.stream import RETRACT, SegmentStream
from hooks.supervisor import Backlog, Reply, Supervisor
from hooks.threads import Result

__all__ = ["RETRACT", "Pipeline", "SegmentStream"]

BLOCKED = "This response was withheld."
UNCHECKED = "This response was withheld because it could not be checked."
WORKING = "Working…"

# What stands in for the answer of a callback that failed under `on_error: block`.
_FAILED_CLOSED: dict[str, Any] = {
    "pre_tool_call": {"action": "block", "message": "The call could not be checked."},
    "transform_tool_result": '{"error": "The result could not be checked."}',
}


class Pipeline:
    def __init__(
        self, filters: Filters | None = None, loaded: Registrations | None = None, digest: str = ""
    ) -> None:
        loaded = loaded or Registrations()
        self.filters = filters or Filters(FilterSettings())
        self.hooks = loaded.hooks
        self.tools = loaded.tools
        self.commands = loaded.commands
        self.digest = digest
        self.on_decisions: Callable[[Origin, Sequence[Decision]], None] = lambda *_: None
        self.on_failing: Callable[[str], None] = lambda _: None
        self._prompts = loaded.prompts
        self._callbacks = loaded.callbacks
        self.steps = loaded.steps
        self._supervisor = Supervisor(self.filters.redact, lambda name: self.on_failing(name))
        self._backlog = Backlog()

    def prompt_for(self, origin: Origin) -> str:
        return "\n\n".join(text for hook, text in self._prompts if hook.serves(origin))

    def rehearsal(self) -> Pipeline:
        """The same gates, transforms and filters, whose verdicts and failures nothing observes."""
        steps = [step for step in self.steps if not step.hook.options.passive]
        return Pipeline(self.filters, Registrations(steps=steps))

    def parts(self, hook: HookInfo) -> int:
        """How many of its checks, transforms and callbacks are in use."""
        return sum(part.hook is hook for part in self.steps) + sum(
            callback.hook is hook for callback in self._callbacks
        )

    def holders(self, origin: Origin) -> list[str]:
        """The hooks and patterns that cost the live preview."""
        names = [step.hook.name for step, _ in self._live_steps(origin) if _holds(step, origin)]
        return [*dict.fromkeys(names), *self.filters.holds]

    def stream(self, origin: Origin) -> SegmentStream:
        if origin.live == "none" or self.holders(origin):
            return SegmentStream(None)
        gates = [pair for pair in self._live_steps(origin) if pair[0].stage == "gate"]
        check = partial(self._check_prefix, gates, origin) if gates else None
        return SegmentStream(self.filters.stream(), check, self._math(origin))

    async def clear(
        self,
        text: str,
        surface: Surface,
        origin: Origin,
        *,
        may_nudge: bool = False,
        streamed: bool = False,
    ) -> Outcome:
        """Take a model's whole text through every stage."""
        if not text.strip():
            return Outcome(None, "")
        final = surface == "final"
        decisions: list[Decision] = []
        draft = Draft(text, surface, origin)
        refusal = None
        if final or not streamed:
            draft, refusal = await self._transform(draft, decisions)
        display_only = not final and draft.text != text
        draft = replace(draft, text=self._readable(draft.text, origin))
        refusal = refusal or await self._gate(draft, decisions, may_nudge if final else None)
        if refusal and refusal.verdict == "nudge":
            self.on_decisions(origin, decisions)
            return Outcome(None, "", self.filters.redact(refusal.text or ""), tuple(decisions))
        shown = self._finish(draft, decisions, refusal, BLOCKED if final else None)
        history = shown.text
        if display_only and not refusal:
            history = self.filters.redact(self._readable(text, origin))
        return Outcome(shown if shown.text else None, history, None, tuple(decisions))

    async def notice(self, text: str, origin: Origin) -> Cleared:
        """Sluice's own words."""
        return await self._clear_own(Draft(text, "notice", origin), BLOCKED)

    async def line(self, text: str, origin: Origin) -> Cleared:
        """Progress that the model did not write, such as the names of tools."""
        return await self._clear_own(Draft(text, "progress", origin, by_model=False), WORKING)

    async def verbatim(self, text: str, origin: Origin) -> Cleared | None:
        """A text that must be shown exactly or not at all, such as an approval prompt."""
        cleared = await self._clear_untransformed(Draft(text, "progress", origin))
        return cleared if cleared and cleared.text == text else None

    async def clear_file(self, text: str, origin: Origin) -> Cleared | None:
        """A text file's content, which gates see as `final`. None if one blocks it."""
        return await self._clear_untransformed(Draft(text, "final", origin))

    def wants(self, hook_name: str) -> bool:
        return any(callback.event == hook_name for callback in self._callbacks)

    async def emit(self, hook_name: str, origin: Origin, /, **kwargs: Any) -> list[Any]:
        """Call the plugins' callbacks for an event, and return what they answered."""
        results: list[Any] = []
        for callback in self._callbacks:
            hook = callback.hook
            if callback.event != hook_name or not hook.serves(origin):
                continue
            notify = partial(self._notify, callback, callback.bind(origin, kwargs), origin)
            if hook.options.passive:
                self._backlog.add(hook, notify)
                continue
            result = await notify()
            if result.value is not None and hook.enforced:
                results.append(result.value)
            elif result.error and hook.fails_closed and hook_name in _FAILED_CLOSED:
                results.insert(0, _FAILED_CLOSED[hook_name])  # callers take the first
        return results

    async def close(self) -> None:
        """Give passive hooks a moment to catch up."""
        await self._backlog.close()

    def _math(self, origin: Origin) -> MathStream | None:
        if not origin.in_chat:
            return None
        return MathStream(lambda source: bool(self.filters.scan(source)[1]))

    def _readable(self, text: str, origin: Origin) -> str:
        """The text with its LaTeX as symbols, if that is how its reader will get it."""
        math = self._math(origin)
        return math.finish(text) if math else text

    async def _clear_own(self, draft: Draft, stand_in: str) -> Cleared:
        decisions: list[Decision] = []
        return self._finish(draft, decisions, await self._gate(draft, decisions), stand_in)

    async def _clear_untransformed(self, draft: Draft) -> Cleared | None:
        decisions: list[Decision] = []
        refusal = await self._gate(draft, decisions)
        cleared = self._finish(draft, decisions, refusal, None)
        return None if refusal else cleared

    async def _transform(
        self, draft: Draft, decisions: list[Decision]
    ) -> tuple[Draft, Answer | None]:
        """Every transform gets the same input, and the first usable text wins."""
        winner = None
        for reply in await self._supervisor.ask(self._due("transform", draft), draft):
            hook, answer = reply.step.hook, reply.answer
            usable = hook.enforced and not answer.objection
            wins = usable and winner is None and answer.text is not None
            applied = wins if answer.verdict == "rewrite" else hook.enforced
            decisions.append(self._decision(reply, draft, applied))
            if answer.verdict == "error" and hook.fails_closed:
                return draft, Answer("block", UNCHECKED)
            if wins:
                winner = answer.text
        return draft if winner is None else replace(draft, text=winner), None

    async def _gate(
        self, draft: Draft, decisions: list[Decision], may_nudge: bool | None = None
    ) -> Answer | None:
        """The first refusal. `may_nudge` is None for a text that cannot be regenerated."""
        refusal = None
        refuses = partial(_refusal, may_nudge)
        for reply in await self._supervisor.ask(self._due("gate", draft), draft, refuses):
            refusal = refuses(reply)
            applied = bool(refusal) or (
                reply.step.hook.enforced and reply.answer.verdict != "nudge"
            )
            decisions.append(self._decision(reply, draft, applied))
        return refusal

    def _finish(
        self, draft: Draft, decisions: list[Decision], refusal: Answer | None, stand_in: str | None
    ) -> Cleared:
        """Filter and observe. Without a `stand_in`, a refused text leaves nothing in its place."""
        text = draft.text
        if refusal:
            text = (refusal.text or stand_in) if stand_in else ""
        started = time.perf_counter()
        text, kinds = self.filters.scan(text)
        if kinds:
            seconds = time.perf_counter() - started
            redaction = Decision("filters", "filter", draft.surface, "redact", seconds)
            decisions.append(replace(redaction, detail=", ".join(kinds), after=text))
        if decisions:
            self.on_decisions(draft.origin, decisions)
        for step in self._due("observe", draft):
            verdict: Verdict = "block" if refusal else "redact" if kinds else "pass"
            seen = replace(draft, text=text, verdict=verdict)
            self._backlog.add(step.hook, partial(self._observe, step, seen))
        return seal(text, draft.surface)

    async def _observe(self, step: Step, draft: Draft) -> None:
        [reply] = await self._supervisor.ask([step], draft)
        self.on_decisions(draft.origin, [self._decision(reply, draft, applied=False)])

    def _due(self, stage: Literal["transform", "gate", "observe"], draft: Draft) -> list[Step]:
        return [
            step
            for step in self.steps
            if stage == ("observe" if step.hook.options.passive else step.stage)
            and step.sees(draft.surface, draft.origin, by_model=draft.by_model)
        ]

    def _live_steps(self, origin: Origin) -> Iterable[tuple[Step, Surface]]:
        """The steps that could change a streaming segment, whichever surface it turns out to be."""
        surfaces: tuple[Surface, ...] = ("final", "commentary")
        for step in self.steps:
            if step.hook.enforced:
                yield from ((step, it) for it in surfaces if step.sees(it, origin))

    async def _check_prefix(
        self, gates: list[tuple[Step, Surface]], origin: Origin, prefix: str
    ) -> Verdict:
        """Only an error is recorded here; verdicts are, when the finished text is checked."""
        for step, surface in gates:
            draft = Draft(prefix, surface, origin, partial=True)
            [reply] = await self._supervisor.ask([step], draft)
            if reply.answer.verdict == "error":
                # Without the prefix, which may end inside a secret that filters cannot yet see.
                self.on_decisions(origin, [self._decision(reply, replace(draft, text=""), True)])
            if reply.answer.verdict in ("block", "error"):
                return reply.answer.verdict
        return "pass"

    async def _notify(self, callback: Callback, call: partial[Any], origin: Origin) -> Result:
        hook = callback.hook
        result = await hook.runner.call(call, hook.options.timeout)
        if error := self._supervisor.record(hook, result):
            failure = Decision(hook.name, "callback", "progress", "error", result.seconds)
            self.on_decisions(origin, [replace(failure, detail=f"{callback.event}: {error}")])
        return result

    def _decision(self, reply: Reply, draft: Draft, applied: bool) -> Decision:
        step, answer, seconds = reply
        decision = Decision(
            step.hook.name, step.stage, draft.surface, answer.verdict, seconds, applied
        )
        if answer.verdict == "pass":
            return decision
        text = self.filters.redact(answer.text or "")
        detail, after = (answer.objection, text) if answer.verdict == "rewrite" else (text, "")
        before = self.filters.redact(draft.text)
        return replace(decision, detail=detail or answer.objection, before=before, after=after)


def _holds(step: Step, origin: Origin) -> bool:
    """Either live mode relies on taking text back, which an appending stream cannot do."""
    live_mode = "sentence" if step.stage == "gate" else "ahead"
    return step.hook.options.stream != live_mode or origin.live == "append"


def _refusal(may_nudge: bool | None, reply: Reply) -> Answer | None:
    """What a gate's answer does to the text: a block, a nudge or nothing."""
    hook, answer = reply.step.hook, reply.answer
    if not hook.enforced:
        return None
    match answer.verdict, may_nudge, hook.options:
        case ("block", _, _) | ("nudge", True, _):
            return answer
        case "nudge", False, GateEntry(on_spent="block"):
            return Answer("block")
        case "error", _, _ if hook.fails_closed:
            return Answer("block", UNCHECKED)
    return None
