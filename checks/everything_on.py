"""What all the checks on text together add to a turn, and whether it still streams."""

import asyncio
from typing import get_args

from checks.measuring import END, STREAMED, at_most, gateway, in_turns
from hooks.settings import ALL_SURFACES, PiiKind
from tests.fakes.chat import until
from tests.fakes.model import Reply

CHATS, ROUNDS = 100, 5
ADDRESS = "ann@example.org"
WORDS = {"words": ["bluebird", "project falcon", *(f"codename{it}" for it in range(98))]}
EVERYTHING = {
    "filters": {"pii": list(get_args(PiiKind)), "mask": ["secrets", *get_args(PiiKind)]},
    "agent": {"gates": [{"builtin": "words", "surfaces": sorted(ALL_SURFACES), "options": WORDS}]},
    "tools": {"guard": "ask"},
}


async def burst(subject, number):
    users = subject.users[number * CHATS :][:CHATS]
    return await subject.burst(users, f"Hello. Write to {ADDRESS}, please.")


async def streams(subject):
    """Tell whether words show while the model is held back in the middle of its answer."""
    user, rest = subject.users[-1], asyncio.Event()
    subject.world.model.replies(Reply(pieces=[*STREAMED.pieces[:10], rest, END]))
    asking = asyncio.create_task(subject.ask(user))
    try:
        await until(lambda: any("quick brown" in it for it in subject.world.chat(user).shown))
    except TimeoutError:
        return False
    finally:
        rest.set()
        await asking
    return True


async def everything():
    chats = CHATS * ROUNDS + 1
    async with gateway(chats=chats) as default, gateway(EVERYTHING, chats=chats) as checked:
        base, seconds = await in_turns(burst, default, checked, rounds=ROUNDS)
        if ADDRESS in checked.world.model.asks[-1].last_user:
            raise AssertionError("nothing was masked")
        yield at_most(1.5, "CPU for a turn, everything on against the default", seconds, base)
        holds = await streams(checked)
        yield "An answer streams with everything on", "yes" if holds else "no", holds
