"""Finds the chat that a message for a person, or for a chat's id, goes to."""

from adapters.base import Adapter
from adapters.types import Place


async def find_chat(adapter: Adapter, to: str, known: Place | None) -> Place:
    """Return `known`, which is what the store has for the id `to`, or else ask the platform.

    On some platforms a person can leave the private chat in which they wrote, or let others in.
    """
    if known and (known.chat == to or await adapter.is_direct_chat(known, to)):
        return known
    return await adapter.direct_chat(to)
