"""An MCP server with a tool for each way in which annotations can describe one."""

from mcp.server.mcpserver import MCPServer
from mcp.types import ToolAnnotations

server = MCPServer("wiki", log_level="ERROR")


def page(title: str) -> str:
    return f"The page {title} says that the office opens at nine."


for name, hints in {
    "read": {"read_only_hint": True, "open_world_hint": False},
    "browse": {"read_only_hint": True},
    "write": {"open_world_hint": False},
    "plain": None,
}.items():
    server.add_tool(page, name=name, annotations=hints and ToolAnnotations(**hints))

if __name__ == "__main__":
    server.run()
