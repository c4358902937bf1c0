"""Tools: the registry that tool files write to, and the built-ins."""

from agent.tools.decorator import tool
from agent.tools.registry import registry
from agent.tools.results import ToolError, ToolOutput, tool_error, tool_result

__all__ = ["ToolError", "ToolOutput", "registry", "tool", "tool_error", "tool_result"]
