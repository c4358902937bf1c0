"""The entry points that turn a text into one that may be shown."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial

from hooks.cleared import Cleared
from hooks.clearing import Stages
from hooks.command_names import spell_commands
from hooks.filters import Filters
from hooks.latex import MathStream
from hooks.offload import offload
from hooks.outcome import AskModel, Decision, HeldText, Origin, Outcome, Refusal
from hooks.plugin_events import PluginEvents
from hooks.plugins import Registrations, absent_guard
from hooks.settings import FilterSettings, InnerSurface, Surface
from hooks.step import HookInfo, PendingText, PipelineStep
from hooks.stream import SegmentStream
from hooks.supervisor import PassiveQueue, Supervisor

BLOCKED = "This response was withheld."
IN_REVIEW = "This needs a person's approval. I will write again when there is a decision."
WORKING = "Working…"
_REFUSED = {
    "message": "I can't take that message.",
    "call": "A check refused this call, so it did not run.",
    "result": "The tool ran, and a check withheld its result.",
}


class Pipeline:
    """One configuration's gates, transforms, filters and plugin callbacks.

    All chats share it, so each call takes the `Origin` of its text. A hook's failure never raises
    from here. `digest` identifies the hooks' code and options, so that nodes can tell whether they
    check alike.
    """

    def __init__(
        self, filters: Filters | None = None, loaded: Registrations | None = None, digest: str = ""
    ) -> None:
        loaded = loaded or Registrations()
        self.filters = filters or Filters(FilterSettings())
        self.hooks = loaded.hooks
        self.digest = digest
        # The gateway replaces these two after loading, so they are looked up at each use.
        self.on_decisions: Callable[[Origin, Sequence[Decision]], None] = lambda *_: None
        self.on_failing: Callable[[str], None] = lambda _: None
        self._prompts = loaded.prompts
        self.steps = loaded.steps
        self._supervisor = Supervisor(self.filters.redact, lambda name: self.on_failing(name))
        self._passive = PassiveQueue()
        self._stages = Stages(
            self.steps,
            self.filters,
            self._supervisor,
            self._passive,
            lambda origin, decisions: self.on_decisions(origin, decisions),
        )
        self.events = PluginEvents(loaded.callbacks, self._stages)

    def prompt_for(self, origin: Origin) -> str:
        """Return what the gates of this chat add to the system prompt."""
        return "\n\n".join(text for hook, text in self._prompts if hook.applies_to(origin))

    def use_model(self, ask_model: AskModel) -> None:
        """Say how `policy` gates reach a model for a text whose `Origin` has no way of its own."""
        for hook in self.hooks:
            hook.ask_model = ask_model

    def without_observers(self) -> Pipeline:
        """Return a copy for trying texts out, with no passive hook and no audit."""
        steps = [it for it in self.steps if not it.hook.options.passive]
        callbacks = [it for it in self.events.callbacks if not it.hook.options.passive]
        return Pipeline(self.filters, Registrations(steps=steps, callbacks=callbacks))

    def count_registered(self, hook: HookInfo) -> int:
        """Count the checks, transforms and callbacks that `hook` has registered."""
        owners = [it.hook for it in self.events.callbacks if it.function is not absent_guard]
        return [*owners, *(it.hook for it in self.steps)].count(hook)

    def stream_blockers(self, origin: Origin) -> list[str]:
        """Name the hooks and patterns that need the whole text, and so prevent a live preview."""
        names = [
            step.hook.name
            for step, _ in self._live_steps(origin)
            if _blocks_streaming(step, origin)
        ]
        return [*dict.fromkeys(names), *self.filters.holds]

    def stream(self, origin: Origin) -> SegmentStream:
        """Start one segment's live preview. It releases nothing if a preview is not allowed."""
        if origin.live == "none" or self.stream_blockers(origin):
            return SegmentStream(None)
        live = list(self._live_steps(origin))
        gates = [(step, it) for step, it in live if step.stage == "gate" and not step.watch]
        watches = [watch() for watch in {step.watch: None for step, _ in live} if watch]
        check = partial(self._stages.check_prefix, gates, origin) if gates else None
        return SegmentStream(
            self.filters.stream(after=origin.preceding), check, self._latex_stream(origin), watches
        )

    async def clear(
        self,
        text: str,
        surface: Surface,
        origin: Origin,
        *,
        may_nudge: bool = False,
        may_review: bool = False,
        streamed: bool = False,
    ) -> Outcome:
        """Take a model's whole text through every stage.

        With `may_nudge`, a gate's nudge on a final text comes back as a hint for the model, and
        nothing is shown. With `may_review`, the caller must keep what comes back as `held` for an
        owner. `streamed` says that the chat already shows this text, in which case interim text is
        not transformed. A transform of interim text changes only what is shown, and history keeps
        the model's words.
        """
        if not text.strip():
            return Outcome(None, "")
        stages, final = self._stages, surface == "final"
        decisions: list[Decision] = []
        pending = PendingText(text, surface, origin)
        refusal = held = None
        if final or not streamed:
            pending, refusal = await stages.transform(pending, decisions)
        display_only = not final and pending.text != text
        pending = replace(pending, text=await self._convert_latex(pending.text, origin))
        refusal = refusal or await stages.gate(
            pending, decisions, may_nudge=may_nudge, may_review=may_review
        )
        if refusal and refusal.verdict == "nudge":
            self.on_decisions(origin, decisions)
            return Outcome(None, "", await stages.redact(refusal.message), tuple(decisions))
        if refusal and refusal.verdict == "review":
            held = HeldText(await stages.redact(pending.text, origin.preceding), refusal)
        if refusal:
            stand_in = refusal.message or (IN_REVIEW if held else BLOCKED)
            pending = replace(pending, text=stand_in if final else "")
        shown = await stages.finish(pending, decisions, refusal)
        history = shown.text
        if display_only and not refusal:
            own_words = await self._convert_latex(text, origin)
            history, _ = await stages.scan(replace(pending, text=own_words))
        return Outcome(shown if shown.text else None, history, None, tuple(decisions), held)

    async def screen(
        self,
        text: str,
        surface: InnerSurface,
        origin: Origin,
        *,
        may_review: bool = False,
        tool: str = "",
        arguments: str = "{}",
    ) -> Refusal | None:
        """Ask the gates that name this surface, and return their block or review, if any.

        The text is never changed. A refusal always has a message, and its words are filtered.
        """
        if not self.screens(surface, origin):
            return None
        stages = self._stages
        decisions: list[Decision] = []
        pending = PendingText(text, surface, origin, tool=tool, arguments=arguments)
        refusal = await stages.gate(pending, decisions, may_review=may_review)
        stages.report(replace(pending, verdict=refusal.verdict if refusal else "pass"), decisions)
        if refusal is None:
            return None
        default = IN_REVIEW if refusal.verdict == "review" else _REFUSED[surface]
        message = await stages.redact(refusal.message or default)
        return replace(refusal, message=message, reason=await stages.redact(refusal.reason))

    def screens(self, surface: InnerSurface, origin: Origin) -> bool:
        """Tell whether any gate names this surface, so that callers can skip preparing a text."""
        return any(step.sees(surface, origin) for step in self.steps)

    async def clear_notice(self, text: str, origin: Origin) -> Cleared:
        """Clear a sentence of Sluice's own. Only gates that name the `notice` surface see it."""
        text = spell_commands(text, origin.command_prefix)
        return await self._clear_own(PendingText(text, "notice", origin), BLOCKED)

    async def clear_progress(self, text: str, origin: Origin) -> Cleared:
        """Clear a progress line that the model did not write, such as the names of tools."""
        return await self._clear_own(PendingText(text, "progress", origin, by_model=False), WORKING)

    async def clear_verbatim(self, text: str, origin: Origin) -> Cleared | None:
        """Clear a text that must be exact, such as an approval prompt.

        Returns None if a gate blocks it or a filter would change it.
        """
        cleared = await self._clear_untransformed(PendingText(text, "progress", origin))
        return cleared if cleared and cleared.text == text else None

    async def clear_file(self, text: str, origin: Origin) -> Cleared | None:
        """Gate a file's text as `final` and redact it. Return None if a gate blocks it."""
        return await self._clear_untransformed(PendingText(text, "final", origin))

    async def close(self) -> None:
        """Give passive hooks a moment to catch up, then cancel what remains."""
        await self._passive.close()

    def _latex_stream(self, origin: Origin) -> MathStream | None:
        if not origin.in_chat:
            return None
        return MathStream(lambda source: bool(self.filters.scan(source)[1]))

    async def _convert_latex(self, text: str, origin: Origin) -> str:
        """Turn LaTeX into symbols if the text is for a chat."""
        math = self._latex_stream(origin)
        return await offload(len(text), partial(math.finish, text)) if math else text

    async def _clear_own(self, pending: PendingText, replacement: str) -> Cleared:
        decisions: list[Decision] = []
        if refusal := await self._stages.gate(pending, decisions):
            pending = replace(pending, text=refusal.message or replacement)
        return await self._stages.finish(pending, decisions, refusal)

    async def _clear_untransformed(self, pending: PendingText) -> Cleared | None:
        decisions: list[Decision] = []
        refusal = await self._stages.gate(pending, decisions)
        # A copy in either case, which frees the visible text before a large file is filtered.
        pending = replace(pending, text="" if refusal else pending.text)
        cleared = await self._stages.finish(pending, decisions, refusal)
        return None if refusal else cleared

    def _live_steps(self, origin: Origin) -> Iterable[tuple[PipelineStep, Surface]]:
        """Yield the steps that could change a streaming segment.

        Until it ends, nobody knows whether it is the answer or commentary, so both surfaces count.
        """
        surfaces: tuple[Surface, ...] = ("final", "commentary")
        for step in self.steps:
            if step.hook.enforced:
                yield from ((step, it) for it in surfaces if step.sees(it, origin))


def _blocks_streaming(step: PipelineStep, origin: Origin) -> bool:
    """Tell whether a step needs the whole text before any of it is shown.

    Both `sentence` and `ahead` rely on taking text back, which an append-only stream cannot do.
    """
    live_mode = "sentence" if step.stage == "gate" else "ahead"
    return step.hook.options.stream != live_mode or origin.live == "append"
