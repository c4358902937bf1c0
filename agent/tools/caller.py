"""Who a tool runs for, and what it hands back."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from dataclasses import dataclass

from agent.messages import ToolOutcome


@dataclass(frozen=True, slots=True)
class ApprovalRequest:
    tool: str
    action: str  # exactly what will run
    rule: str  # what "for the session" and "always" remember
    reason: str = ""  # a plugin's words on why it asks


class NotApproved(Exception):
    """Says why, in words for the model."""


async def _nobody_to_ask(request: ApprovalRequest) -> None:
    raise NotApproved("this call needs approval, and there is nobody to ask")


@dataclass(frozen=True, slots=True)
class Caller:
    toolsets: frozenset[str]  # names as configured; the toolbox resolves includes
    owner: bool = True
    user: str = ""  # opaque and safe as a folder name; a guest's files live under it
    approve: Callable[[ApprovalRequest], Awaitable[None]] = _nobody_to_ask


@dataclass(frozen=True, slots=True)
class ToolResult:
    content: str
    outcome: ToolOutcome
    seconds: float
    images: tuple[str, ...] = ()  # data URLs for the model
    files: tuple[tuple[str, bytes], ...] = ()  # for the chat, not yet cleared


current_caller: ContextVar[Caller] = ContextVar("current_caller")
