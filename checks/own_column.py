"""Sluice's own column of the comparison with its peers. It has no targets, since those are ratios.

The gateway has its default settings and one tool of the user's.
"""

import asyncio
import time
from dataclasses import replace
from statistics import median

from checks.measuring import STREAMED, gateway
from tests.fakes.chat import until

CHATS, STARTS, TURNS = 100, 5, 7
REST_SECONDS = 1  # between single turns, so that each finds the process asleep
TOOL = '''
from agent.tools import tool


@tool
def echo(note: str) -> str:
    """Echo a note."""
    return note
'''


class Stamp(asyncio.Event):
    """Among a reply's pieces, it notes when the model comes to it and holds nothing up."""

    async def wait(self):
        self.at = time.monotonic()


async def first_word(subject, user):
    """Return the seconds from the model's first token to the first word in the chat."""
    world, first_token = subject.world, Stamp()
    world.model.replies(replace(STREAMED, pieces=[first_token, *STREAMED.pieces]))
    await subject.ask(user)
    shows = (it for it in world.platform.requests if it.kind in ("draft", "send"))
    return next(it.at for it in shows if it.chat == user) - first_token.at


async def rested(measure, users):
    return median([await asyncio.sleep(REST_SECONDS) or await measure(user) for user in users])


async def column():
    async with gateway(files={"tools/echo.py": TOOL}, chats=CHATS + 2 * TURNS) as subject:
        world, crowd, singles = subject.world, subject.users[:CHATS], subject.users[CHATS:]
        start = median([await subject.restart() for _ in range(STARTS)])
        yield "Start to connected", f"{start:.2f} s", None
        await subject.latency(singles[0])
        yield "Idle memory", f"{subject.megabytes:.0f} MB", None
        yield "First request to the model", f"{world.model.asks[0].size / 1000:.1f} KB", None
        seconds = await rested(subject.latency, singles[:TURNS])
        yield "Message to answer, with an instant model", f"{seconds * 1000:.0f} ms", None
        seconds = await rested(lambda user: first_word(subject, user), singles[TURNS:])
        yield "First token to first visible word", f"{seconds * 1000:.0f} ms", None

        sizes, began = [], time.monotonic()
        burst = asyncio.create_task(subject.burst(crowd))
        await until(lambda: sizes.append(subject.megabytes) or burst.done(), 120)
        yield "Burst: last answer", f"{time.monotonic() - began:.1f} s", None
        yield "Burst: CPU for a turn", f"{await burst * 1000:.1f} ms", None
        yield "Burst: peak memory", f"{max(sizes):.0f} MB", None
