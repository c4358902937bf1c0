"""Translates an MCP server's names and results into Sluice's own."""

from __future__ import annotations

import base64
import hashlib
import re
from typing import TYPE_CHECKING

from agent.tools.results import ToolError, ToolOutput, tool_result

if TYPE_CHECKING:
    from mcp.types import CallToolResult


def tool_name(server: str, name: str) -> str:
    """A name that every provider takes. A digest keeps altered names apart."""
    whole = f"mcp_{server}_{name}"
    if re.fullmatch(r"[A-Za-z0-9_-]{1,64}", whole):
        return whole
    return f"{_stem(whole)}_{hashlib.sha256(whole.encode()).hexdigest()[:6]}"


def tool_prefix(server: str) -> str:
    """How the name of each of a server's tools begins."""
    return _stem(f"mcp_{server}_")


def _stem(name: str) -> str:
    """Reduce a name to safe characters, and leave room for a digest."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:57]


def tool_output(result: CallToolResult) -> ToolOutput:
    """A result's text, images and files. Raises `ToolError` if the server calls it an error."""
    from mcp import types

    texts, images, files = [], [], {}
    for block in result.content:
        match block:
            case types.TextContent(text=text):
                texts.append(text)
            case types.EmbeddedResource(resource=types.TextResourceContents(text=text)):
                texts.append(text)
            case types.ImageContent():
                images.append(f"data:{block.mime_type};base64,{block.data}")
            case types.EmbeddedResource(resource=types.BlobResourceContents(uri=uri, blob=blob)):
                files[str(uri).rpartition("/")[2] or "file"] = base64.b64decode(blob)
            case types.ResourceLink():
                texts.append(f"{block.name}: {block.uri}")
            case _:
                texts.append(f"[{block.type} left out]")
    if not texts and result.structured_content is not None:
        texts.append(tool_result(result.structured_content))
    if result.is_error:
        raise ToolError("\n".join(texts) or "the tool failed")
    return ToolOutput("\n".join(texts), images, files)
