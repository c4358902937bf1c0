"""What all the checks on text together add to a turn, and whether it still streams."""

import asyncio
from typing import get_args

from checks.load import SENTENCE
from checks.measuring import END, at_most, gateway, in_turns, streamed
from hooks.filters import REDACTED
from hooks.settings import ALL_SURFACES, PiiKind
from tests.fakes.chat import until
from tests.fakes.model import Reply

CHATS, ROUNDS = 100, 5
ADDRESS = "ann@example.org"
# As long as the usual answer. It has numbers that the filters must weigh, and a value to redact.
ANSWER = streamed(
    f"{SENTENCE * 11}Order 20417 of 3 May came to 149.90 euros, and ships in 2 to 4 days. "
    f"{SENTENCE * 11}Write to help@example.org with questions. {SENTENCE * 5}"
)
WORDS = {
    "words": ["bluebird", "project falcon", *(f"codename{it}" for it in range(98))],
    "message": "That is not for me to say",
}
EVERYTHING = {
    "filters": {"pii": list(get_args(PiiKind)), "mask": ["secrets", *get_args(PiiKind)]},
    "agent": {"gates": [{"builtin": "words", "surfaces": sorted(ALL_SURFACES), "options": WORDS}]},
    "tools": {"guard": "ask"},
}


async def burst(subject, number):
    users = subject.users[number * CHATS :][:CHATS]
    return await subject.burst(users, f"Hello. Write to {ADDRESS}, please.", ANSWER)


async def streams(subject):
    """Tell whether words show while the model is held back in the middle of its answer."""
    user, rest = subject.users[-1], asyncio.Event()
    subject.world.model.replies(Reply(pieces=[*ANSWER.pieces[:10], rest, END]))
    asking = asyncio.create_task(subject.ask(user))
    try:
        await until(lambda: any("quick brown" in it for it in subject.world.chat(user).shown))
    except TimeoutError:
        return False
    finally:
        rest.set()
        await asking
    return True


async def assert_all_is_on(subject):
    """Refuse to give a figure for settings that had no effect."""
    world, user = subject.world, subject.users[0]
    assert ADDRESS not in world.model.asks[-1].last_user, "nothing was masked"
    assert REDACTED in world.chat(user).text, "nothing was redacted"
    await subject.callers.ask(user, "Tell me about bluebird.", WORDS["message"])


async def everything():
    chats = CHATS * ROUNDS + 1
    async with gateway(chats=chats) as default, gateway(EVERYTHING, chats=chats) as checked:
        base, seconds = await in_turns(burst, default, checked, rounds=ROUNDS)
        await assert_all_is_on(checked)
        yield at_most(1.5, "CPU for a turn, everything on against the default", seconds, base)
        holds = await streams(checked)
        yield "An answer streams with everything on", "yes" if holds else "no", holds
