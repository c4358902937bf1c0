"""The `delegate` tool. The program that runs the loop runs its tasks, behind `Delegation`."""

from agent.tools.caller import current_caller
from agent.tools.decorator import HostTool
from agent.tools.registry import Arguments

_SCHEMA = {
    "description": "Run a long task in the background and get its result. Calls run in parallel. "
    "It cannot see this chat, so give it all it needs.",
    "parameters": {"properties": {"task": {"type": "string"}}, "required": ["task"]},
}


async def _delegate(args: Arguments, call_id: str) -> str:
    delegation = current_caller.get().delegation
    assert delegation is not None  # whoever supplies a host and this tool supplies that too
    return await delegation.run(call_id, args["task"])


DELEGATE = HostTool("delegate", "tasks", _SCHEMA, _delegate, is_async=True)
