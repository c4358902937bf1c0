"""Reads back what was written in Slack: after a gap, or in search of a doubtful send.

A channel's history leaves out the replies in its threads. Those take a call for each thread.
"""

import contextlib
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from decimal import Decimal
from typing import Any

from adapters.errors import ThreadGone
from adapters.payloads import JsonObject
from adapters.slack.api import WebApi
from adapters.slack.blocks import metadata
from adapters.types import Place

METHODS = HISTORY, REPLIES = "conversations.history", "conversations.replies"
PAGE = 200
CLOCK_SKEW = 600  # seconds by which this machine's clock may be ahead of Slack's


def moment(message: JsonObject) -> Decimal:
    """Return a message's `ts` as a number. A float cannot be trusted with all its digits."""
    return Decimal(message["ts"])


async def conversations(api: WebApi) -> list[str]:
    """Return the ids of the channels and direct chats that the bot is in."""
    kinds = "im,mpim,private_channel,public_channel"
    pages = _pages(api.call_or_none, "users.conversations", types=kinds, exclude_archived=True)
    return [it["id"] async for page in pages for it in page.get("channels", ())]


async def written_after(
    api: WebApi, channel: str, after: Decimal, known_threads: Iterable[str], bot: str
) -> list[JsonObject]:
    """Return the channel's messages and replies after that `ts`, and since the bot last joined.

    Replies are found in `known_threads`, and under at least the latest `PAGE` messages.
    """
    messages: list[JsonObject] = []
    threads = dict.fromkeys(known_threads, True)  # whether each may have news
    async for page in _pages(api.call_or_none, HISTORY, channel=channel):
        found = _messages(page)
        for message in found:
            threads[message["ts"]] = Decimal(message.get("latest_reply", 0)) > after
        messages += found
        if any(moment(it) <= after for it in found):
            break
    for thread in filter(threads.get, threads):
        pages = _pages(api.call_or_none, REPLIES, channel=channel, ts=thread, oldest=str(after))
        messages += [it async for page in pages for it in _messages(page)]
    joins = (it for it in messages if it.get("subtype") in ("channel_join", "group_join"))
    after = max([after, *(moment(it) for it in joins if it.get("user") == bot)])
    return [it | {"channel": channel} for it in messages if moment(it) > after]


async def thread_parent(api: WebApi, place: Place) -> JsonObject:
    """Return the message that a thread starts at, or {} if that cannot be read."""
    page = await api.call_or_none(REPLIES, channel=place.chat, ts=place.thread, limit=1) or {}
    first: JsonObject = next(iter(page.get("messages", ())), {})
    return {} if first.get("subtype") == "tombstone" else first


async def find_sent(api: WebApi, place: Place, key: str, since: float) -> str | None:
    """Return the `ts` of the message that has this key in its metadata."""
    method, thread = (REPLIES, {"ts": place.thread}) if place.thread else (HISTORY, {})
    oldest = f"{max(since - CLOCK_SKEW, 0):.6f}"
    where = {"channel": place.chat, "oldest": oldest, "include_all_metadata": True} | thread
    with contextlib.suppress(ThreadGone):
        async for page in _pages(api.call, method, **where):
            for message in page["messages"]:
                if message.get("metadata") == metadata(key):
                    return str(message["ts"])
    return None


def _messages(page: JsonObject) -> list[JsonObject]:
    """Return a page's messages as events. One odd entry must not stop all catching up."""
    return [{"type": "message"} | it for it in page.get("messages", ()) if "ts" in it]


async def _pages(
    call: Callable[..., Awaitable[JsonObject | None]], method: str, **arguments: Any
) -> AsyncIterator[JsonObject]:
    cursor = None
    while page := await call(method, limit=PAGE, cursor=cursor, **arguments):
        yield page
        if not (cursor := page.get("response_metadata", {}).get("next_cursor")):
            return
