"""Tries a model once, with no retry or fallback, to learn whether it would take a turn."""

import difflib
from collections.abc import Sequence
from contextlib import suppress

from agent.messages import user_message
from agent.providers.base import Json, Request, StreamItem
from agent.providers.catalog import spellings
from agent.providers.endpoint import Endpoint

SUGGESTIONS = 8


class _Answering(Exception):
    """The first word has come, and a small model might go on for minutes."""


async def try_model(endpoint: Endpoint, system: str = "", tools: Sequence[Json] = ()) -> bool:
    """Whether the model says or calls anything. Raises `ModelError` if the server refuses."""

    async def leave_at_first_word(item: StreamItem) -> None:
        if isinstance(item, str):
            raise _Answering

    request = Request(system, [user_message("Say OK.")], tools)
    answered = True
    with suppress(_Answering):
        answered = bool((await endpoint.attempt(request, leave_at_first_word)).calls)
    if not endpoint.server.survey.complete:
        await endpoint.survey(again=True)
    return answered


def is_listed(name: str, listed: Sequence[str]) -> bool:
    return any(spelling in listed for spelling in spellings(name))


def suggestions(name: str, listed: Sequence[str]) -> list[str]:
    """The listed names that are most like `name`, or all of them if they are few."""
    alike = difflib.get_close_matches(name, listed, SUGGESTIONS)
    containing = [it for it in listed if name.lower() in it.lower()]
    found = list(dict.fromkeys([*containing, *alike]))[:SUGGESTIONS]
    return found or ([*listed] if len(listed) <= SUGGESTIONS else [])
