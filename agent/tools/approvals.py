"""Whether a call may run: plugins can block it, and they or the tool can have an owner asked."""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

from agent.tools.caller import ApprovalRequest, Caller, NotApproved
from agent.tools.registry import Arguments, Tool


async def permit(tool: Tool, args: Arguments, caller: Caller, answers: Iterable[Any]) -> None:
    """Raise `NotApproved`, or return. `answers` are those of plugins' `pre_tool_call`."""
    directive: dict[str, Any] = next(filter(_is_directive, answers), {})
    if directive.get("action") == "block":
        raise NotApproved(str(directive["message"]))
    if not directive and not tool.needs_approval:
        return
    action = tool.needs_approval(args) if callable(tool.needs_approval) else _shown(args)
    if hidden := next((c for c in action if not c.isprintable() and c not in "\n\t"), None):
        raise NotApproved(f"an approval prompt cannot show U+{ord(hidden):04X}; write it escaped")
    rule = f"{tool.name}:{action}"
    if directive:
        # Consent to a plugin's question never answers the tool's own, nor the other way round.
        key = directive.get("rule_key")
        rule = f"plugin/{rule}" if tool.needs_approval or not key else f"plugin/{tool.name}/{key}"
    reason = str(directive.get("message") or "")
    await caller.approve(ApprovalRequest(tool.name, action, rule, reason))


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
