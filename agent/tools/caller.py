"""Who a tool runs for, whether a call of theirs may run, and what it hands back."""

import json
from collections.abc import Awaitable, Callable, Iterable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from agent.messages import ToolOutcome
from agent.tools.registry import Arguments, Tool
from agent.tools.results import ToolError


@dataclass(frozen=True, slots=True)
class ApprovalRequest:
    """What an owner is asked before a call may run."""

    tool: str
    action: str  # exactly what will run
    rule: str  # what "for the session" and "always" remember
    reason: str = ""  # a plugin's words on why it asks
    call_id: str = ""


class CallDeferred(Exception):
    """The call waits for an answer, and has not started. It is made again when the turn goes on."""


class NotApproved(ToolError):
    """The call was denied, and never ran."""


async def _nobody_to_ask(request: ApprovalRequest) -> None:
    raise NotApproved("this call needs approval, and there is nobody to ask")


@dataclass(frozen=True, slots=True)
class Caller:
    """The person whom tools run for, their rights, and how to ask for an approval."""

    toolsets: frozenset[str]  # names as configured; the toolbox resolves includes
    owner: bool = True
    user: str = ""  # opaque and safe as a folder name; a guest's files live under it
    approve: Callable[[ApprovalRequest], Awaitable[None]] = _nobody_to_ask
    denial: Callable[[str], str | None] = lambda call_id: None  # why a deferred call must not run
    host: object = None  # what the program that runs the loop hands to its own tools
    session: str = ""  # safe as a folder name; with `user`, it says whose attachments open

    async def permit(
        self, tool: Tool, call_id: str, args: Arguments, answers: Iterable[Any]
    ) -> None:
        """Return if the call may run. `answers` are those of plugins' `pre_tool_call`."""
        directive: dict[str, Any] = next(filter(_is_directive, answers), {})
        if directive.get("action") == "block":
            raise NotApproved(str(directive["message"]))
        if not directive and not tool.needs_approval:
            return
        action = tool.needs_approval(args) if callable(tool.needs_approval) else _shown(args)
        if hidden := next((c for c in action if not c.isprintable() and c not in "\n\t"), None):
            raise NotApproved(f"an approval prompt cannot show U+{ord(hidden):04X}; escape it")
        rule = f"{tool.name}:{action}"
        if directive:
            # Consent to a plugin's question never answers the tool's own, nor the reverse.
            key = None if tool.needs_approval else directive.get("rule_key")
            rule = f"plugin/{tool.name}/{key}" if key else f"plugin/{rule}"
        reason = str(directive.get("message") or "")
        await self.approve(ApprovalRequest(tool.name, action, rule, reason, call_id))


def _is_directive(answer: object) -> bool:
    match answer:
        case {"action": "approve"}:
            return True
        case {"action": "block", "message": message}:
            return bool(message)
    return False


def _shown(args: Arguments) -> str:
    text = json.dumps(args, ensure_ascii=False, sort_keys=True)
    return text if text.isprintable() else json.dumps(args, sort_keys=True)


@dataclass(frozen=True, slots=True)
class ToolResult:
    """How a call ended, with its text as the model will read it."""

    content: str
    outcome: ToolOutcome
    seconds: float
    images: tuple[str, ...] = ()  # data URLs for the model
    files: tuple[tuple[str, bytes], ...] = ()  # for the chat, not yet cleared


current_caller: ContextVar[Caller] = ContextVar("current_caller")
