"""Who a tool runs for, whether a call of theirs may run, and what it hands back."""

import json
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Protocol

from msgspec import Struct

from agent.messages import ToolOutcome
from agent.tools.guard import GuardedConversation
from agent.tools.registry import Arguments, Tool
from agent.tools.results import ToolError


class Doubt(Struct, frozen=True):
    """Why a gate or the guard wants an owner to decide on a call."""

    source: str  # the same each time that it doubts this call, as a grant remembers it
    reason: str  # for the owner
    message: str = ""  # for the sender, if the gate gave one


class PluginQuestion(Struct, frozen=True):
    """A plugin's wish that an owner be asked about a call."""

    message: str
    rule_key: str


@dataclass(frozen=True, slots=True)
class Findings:
    """What plugins and gates said of a call that none of them blocked.

    It is stored while the call waits, so that the same hooks are not asked about it twice.
    """

    hooks: str = ""  # identifies those that were asked
    plugin: PluginQuestion | None = None
    gate: Doubt | None = None


@dataclass(frozen=True, slots=True)
class ApprovalRequest:
    """What an owner is asked before a call may run."""

    tool: str
    action: str  # exactly what will run
    rule: str  # what "for the session" and "always" remember
    reason: str = ""  # why a plugin, a gate or the guard asks
    call_id: str = ""
    doubts: tuple[Doubt, ...] = ()
    findings: Findings = Findings()


class CallDeferred(Exception):
    """The call waits for an answer, and has not started. It is made again when the turn goes on."""


class NotApproved(ToolError):
    """The call was denied, and never ran."""


class Delegation(Protocol):
    """Runs the tasks of a turn's calls of `delegate`. A call can be made again after a wait."""

    def has_started(self, call_id: str) -> bool:
        """Whether this call has been let through before, and its task has begun."""

    async def run(self, call_id: str, task: str) -> str:
        """Start the call's task, unless it has begun. Return its result or raise `CallDeferred`."""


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
    take_findings: Callable[[str], Findings | None] = lambda call_id: None  # if the call has waited
    host: object = None  # what the program that runs the loop hands to its own tools
    session: str = ""  # safe as a folder name; with `user`, it says whose attachments open
    conversation: GuardedConversation | None = None  # without one, no call is guarded
    delegation: Delegation | None = None

    async def permit(
        self, tool: Tool, call_id: str, args: Arguments, findings: Findings, guard: Doubt | None
    ) -> None:
        """Return if the call may run, after one question at most."""
        plugin, doubts = findings.plugin, tuple(filter(None, (findings.gate, guard)))
        if not (plugin or doubts or tool.needs_approval):
            return
        action = tool.needs_approval(args) if callable(tool.needs_approval) else _shown(args)
        if hidden := next((c for c in action if not c.isprintable() and c not in "\n\t"), None):
            raise NotApproved(f"an approval prompt cannot show U+{ord(hidden):04X}; escape it")
        rule = f"{tool.name}:{action}"
        if plugin:
            # Consent to a plugin's question never answers the tool's own, nor the reverse.
            key = None if tool.needs_approval or doubts else plugin.rule_key
            rule = f"plugin/{tool.name}/{key}" if key else f"plugin/{rule}"
        rule = "/".join([*(doubt.source for doubt in doubts), rule])
        reasons = [plugin.message if plugin else "", *(doubt.reason for doubt in doubts)]
        reason = "\n".join(filter(None, reasons))
        request = ApprovalRequest(tool.name, action, rule, reason, call_id, doubts, findings)
        await self.approve(request)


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
