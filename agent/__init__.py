"""The conversation loop, its providers and its tools."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agent.api import Agent
    from agent.messages import ContentSegment
    from agent.result import ConversationResult

__all__ = ["Agent", "ContentSegment", "ConversationResult"]


def __getattr__(name: str) -> Any:
    # On first use, so that importing a setting or a tool does not import aiohttp.
    from importlib import import_module

    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("agent.api" if name == "Agent" else "agent.result"), name)
