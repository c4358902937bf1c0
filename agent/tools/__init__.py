"""Tools: how they are declared, found and run.

A `Tool` is a schema and a handler. Users declare one with `registry.register` or `@tool`, and
`discovery` imports their files. A `Toolbox` gathers those, the `builtin` tools, plugins' tools and
the `mcp` servers, and knows which of them a `Caller` may use. An `Invocation` takes one call from
end to end: it validates the arguments, asks plugins, gates and the `guard`, gets any approval, has
`running` call the handler, and has gates check the result.

These must always hold:

- A call runs only if the caller has its toolset, and with exactly the arguments that were approved.
- Where the `guard` asks, no outward call follows untrusted text without an owner's approval.
- Whatever a handler does, including a hang or `sys.exit`, becomes a result for the model.
- Sluice's own credentials are masked in every result's text.
- A file that is not text is sent only if the operator allows it, since no filter can read it.
"""

from agent.tools.decorator import tool
from agent.tools.registry import registry
from agent.tools.results import ToolError, ToolOutput, tool_error, tool_result

__all__ = ["ToolError", "ToolOutput", "registry", "tool", "tool_error", "tool_result"]
