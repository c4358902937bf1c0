"""Tells plugins of the events of a turn, and collects their answers."""

import json
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from msgspec import Struct

from hooks.clearing import UNCHECKED_INSIDE, Stages
from hooks.outcome import Decision, Origin
from hooks.plugins import Callback
from hooks.pre_tool_call import read_verdict
from hooks.step import HookInfo
from hooks.threads import CallResult

# What stands in for the answer of a callback that failed under `on_error: block`.
_FAILED_CLOSED: dict[str, Any] = {
    "pre_tool_call": {"action": "block", "message": UNCHECKED_INSIDE["call"]},
    "transform_tool_result": '{"error": "The result could not be checked."}',
}


class PluginEvents(Struct, frozen=True):
    """Runs a pipeline's callbacks, under the supervisor and the audit that its stages have."""

    callbacks: Sequence[Callback]
    stages: Stages

    def has_callbacks(self, hook_name: str) -> bool:
        """Tell whether any plugin listens for an event, so that callers can skip preparing it."""
        return any(callback.event == hook_name for callback in self.callbacks)

    async def emit(self, hook_name: str, origin: Origin, /, **kwargs: Any) -> list[Any]:
        """Call the plugins' callbacks for an event, and return their answers other than None.

        Passive callbacks run later, and a shadow's answer is dropped. If a callback fails under
        `on_error: block`, a refusal comes first in the list.
        """
        results: list[Any] = []
        for callback in self.callbacks:
            hook = callback.hook
            if callback.event != hook_name or not hook.applies_to(origin):
                continue
            run = partial(self.run, callback, callback.bind(origin, kwargs), origin)
            if hook.options.passive:
                self.stages.passive.add(hook, run)
                continue
            result = await run()
            if hook_name == "pre_tool_call":
                await self._audit_block(hook, result, origin, kwargs)
            if result.value is not None and hook.enforced:
                results.append(result.value)
            elif result.error and hook.fails_closed and hook_name in _FAILED_CLOSED:
                results.insert(0, _FAILED_CLOSED[hook_name])  # callers take the first
        return results

    async def run(self, callback: Callback, call: partial[Any], origin: Origin) -> CallResult:
        """Make a bound call of a callback. A failure is logged, recorded and returned."""
        hook = callback.hook
        result = await hook.runner.call(call, hook.options.timeout)
        if error := self.stages.supervisor.record(hook, result):
            failure = Decision(hook.name, "callback", "progress", "error", result.seconds)
            self.stages.on_decisions(
                origin, [replace(failure, detail=f"{callback.event}: {error}")]
            )
        return result

    async def _audit_block(
        self, hook: HookInfo, result: CallResult, origin: Origin, about: dict[str, Any]
    ) -> None:
        """Record an answer to `pre_tool_call` if it is a block."""
        verdict, message, _ = read_verdict(result.value)
        if verdict == "block":
            call = f"{about.get('tool_name')} {json.dumps(about.get('args'), ensure_ascii=False)}"
            texts = [await self.stages.redact(text) for text in (message, call)]
            block = Decision(
                hook.name, "callback", "call", "block", result.seconds, hook.enforced, *texts
            )
            self.stages.on_decisions(origin, [block])
