"""An MCP server built with the official SDK. A port as its argument selects HTTP."""

import asyncio
import json
import os
import sys

from mcp.server.mcpserver import Context, Image, MCPServer

server = MCPServer("test", log_level="ERROR")


@server.tool()
def add(a: int, b: int) -> int:
    """Add two numbers."""
    return a + b


@server.tool(name="about.me")
def about(context: Context) -> str:
    request = context.request_context.request
    headers = dict(request.headers) if request else {}
    return json.dumps({"env": dict(os.environ), "headers": headers})


@server.tool()
def draw() -> Image:
    return Image(data=b"png", format="png")


@server.tool()
async def misbehave(how: str) -> str:
    if how == "die":
        os._exit(1)
    if how == "stall":
        await asyncio.Event().wait()
    raise ValueError(how)


for number in range(int(os.environ.get("MORE_TOOLS", "0"))):
    server.add_tool(add, name=f"sum_{number}", description=f"Totals for ledger{number}.")

if __name__ == "__main__":
    if sys.argv[1:]:
        server.run("streamable-http", port=int(sys.argv[1]))
    else:
        server.run()
