"""One tool call from end to end: the checks on its arguments, the run, and those on its result."""

import json
import time
import traceback
from collections.abc import Awaitable, Callable
from dataclasses import replace
from typing import Any

import structlog
from msgspec import Struct

from agent.messages import ToolCall, parse_arguments
from agent.tools import running
from agent.tools.caller import (
    CallDeferred,
    Caller,
    Doubt,
    Findings,
    NotApproved,
    PluginQuestion,
    ToolResult,
    current_caller,
)
from agent.tools.decorator import HostTool
from agent.tools.guard import GUARD, CallGuard, current_guard
from agent.tools.outcomes import classify_call
from agent.tools.registry import Arguments, Tool
from agent.tools.results import ToolError, ToolOutput, describe, tool_error
from agent.tools.settings import ToolSettings
from hooks.clipping import cut_end
from hooks.outcome import Origin
from hooks.pipeline import Pipeline
from hooks.pre_tool_call import read_verdict

log = structlog.get_logger()


class Invocation(Struct, frozen=True):
    """A call, and all that decides whether and how it runs."""

    call: ToolCall
    caller: Caller
    pipeline: Pipeline
    origin: Origin
    settings: ToolSettings
    without_credentials: Callable[[str], str]
    guard: CallGuard | None

    async def run(self, find_tool: Callable[[], Awaitable[Tool]], user_task: str) -> ToolResult:
        """Check and run the call. A failure becomes its result. May raise `CallDeferred`."""
        call, caller = self.call, self.caller
        failure: Exception | None = None
        arguments = None  # as JSON, once the tool has been given them
        began = time.monotonic()
        caller_token, guard_token = current_caller.set(caller), current_guard.set(self.guard)
        earlier = caller.take_findings(call.id)
        try:
            if denial := caller.denial(call.id):
                raise NotApproved(denial)
            tool = await find_tool()
            args = await running.validate(tool, call.arguments)
            arguments = await self._permit(tool, args, earlier)
            if self.guard:
                self.guard.note_start(tool)
            began = time.monotonic()
            supplied = _supplied(tool, call, caller, {**self._session, "user_task": user_task})
            output = await running.run(tool, args, supplied, self.settings)
            text = self.without_credentials(output.text)
            if (limit := tool.max_result_size_chars) and len(text) > limit:  # it may be infinite
                text = cut_end(text, int(limit))
        except CallDeferred:
            raise
        except Exception as error:  # noqa: BLE001 - the user's code
            if not isinstance(error, ToolError):
                log.warning("tool raised", tool=call.name, error=type(error).__name__)
                log.debug("tool traceback", trace=traceback.format_exc())
            failure, output = error, ToolOutput("")
            text = tool_error(self.without_credentials(describe(error)))
        finally:
            current_caller.reset(caller_token)
            current_guard.reset(guard_token)
        seconds = time.monotonic() - began

        outcome, ending = classify_call(text, failure, seconds)
        await self._emit("post_tool_call", **ending, middleware_trace=[])
        rewrites = await self._emit("transform_tool_result", **ending)
        content = next((it for it in rewrites if isinstance(it, str)), text)
        result = ToolResult(content, outcome, seconds, (*output.images,), (*output.files.items(),))
        return result if arguments is None else await self._screened(result, arguments)

    async def _permit(self, tool: Tool, args: Arguments, earlier: Findings | None) -> str:
        """Return the arguments as JSON if every check, and any owner who is asked, lets it run."""
        # Written anew, so that no escape of the model's can hide a word from a gate.
        arguments = json.dumps(args, ensure_ascii=False)
        if (delegation := self.caller.delegation) and delegation.has_started(self.call.id):
            return arguments
        findings = await self._ask_hooks(tool, arguments, earlier)
        reason = self.guard and await self.guard.check(tool, args, again=earlier is not None)
        doubt = Doubt(GUARD, reason) if reason else None
        await self.caller.permit(tool, self.call.id, args, findings, doubt)
        return arguments

    async def _ask_hooks(self, tool: Tool, arguments: str, earlier: Findings | None) -> Findings:
        """Ask plugins and gates about the call, and raise `NotApproved` if one blocks it.

        Their `earlier` findings stand, unless the hooks have changed since.
        """
        enabled = (it.name for it in self.pipeline.hooks if it.applies_to(self.origin))
        hooks = " ".join([self.pipeline.digest, *enabled])
        if earlier and earlier.hooks == hooks:
            return earlier
        said = read_verdict(*await self._emit("pre_tool_call", middleware_trace=[]))
        refusal = await self.pipeline.screen(
            arguments, "call", self.origin, may_review=True, tool=tool.name, arguments=arguments
        )
        doubt = None
        if refusal and refusal.verdict == "review":
            reason = f"{refusal.hook}: {refusal.reason or refusal.message}"
            doubt = Doubt(f"gate/{refusal.hook}", reason, refusal.message)
        elif refusal:
            raise NotApproved(refusal.message)
        if said.verdict == "block":
            raise NotApproved(said.message)
        question = PluginQuestion(said.message, said.rule_key) if said.verdict == "review" else None
        return Findings(hooks, question, doubt)

    async def _screened(self, result: ToolResult, arguments: str) -> ToolResult:
        """Ask the gates about a result, and return it or their message in its place.

        A blocked result loses its images and files too. Its outcome stays, since the tool ran.
        """
        refusal = await self.pipeline.screen(
            result.content, "result", self.origin, tool=self.call.name, arguments=arguments
        )
        if refusal:
            return replace(result, content=refusal.message, images=(), files=())
        if self.guard:
            self.guard.mark_conversation()
        return result

    async def _emit(self, event: str, **more: Any) -> list[Any]:
        if not self.pipeline.events.has_callbacks(event):
            return []
        about = {"tool_name": self.call.name, "tool_call_id": self.call.id, "api_request_id": ""}
        # Parsed anew, so that no plugin can alter a call once an owner has seen it.
        args = parse_arguments(self.call.arguments) or {}
        return await self.pipeline.events.emit(event, self.origin, **about, args=args, **more)

    @property
    def _session(self) -> dict[str, str]:
        return dict.fromkeys(("task_id", "session_id"), self.origin.session_id)


def _supplied(tool: Tool, call: ToolCall, caller: Caller, public: dict[str, Any]) -> dict[str, Any]:
    """The keywords that a handler may take beside the model's arguments."""
    if not isinstance(tool, HostTool):
        return public
    if caller.host is None:
        raise ToolError("this tool works only in a conversation; try it with `sluice chat`")
    return {"context": caller.host, "call_id": call.id}
