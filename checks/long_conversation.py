"""Whether a turn gets dearer as its conversation grows."""

from checks.load import SENTENCE
from checks.measuring import END, at_most, gateway
from tests.fakes.model import Reply

EARLY, LATE = 20, 2000
SPAN, SLICE = 600, 20  # turns around the late one, so that summaries count, and between switches
ANSWER = Reply(pieces=[SENTENCE, END])


async def talk(subject, user, turns):
    """Return the CPU seconds for so many turns of one user."""
    subject.world.model.replies(ANSWER)
    before = subject.cpu_seconds
    for number in range(turns):
        await subject.ask(user, f"This is my question number {number}.")
    subject.world.model.asks.clear()
    return subject.cpu_seconds - before


async def conversation():
    """The two sides alternate in one process: a slice of the long one, then one of a fresh one."""
    async with gateway(paced=False) as subject:
        veteran, *newcomers = subject.users
        await talk(subject, veteran, LATE - SPAN // 2)
        early = late = 0
        for user in newcomers[: SPAN // SLICE]:
            await talk(subject, user, EARLY - SLICE // 2)
            early += await talk(subject, user, SLICE)
            late += await talk(subject, veteran, SLICE)
    what = f"CPU for turn {LATE:,} of a conversation against turn {EARLY}"
    yield at_most(1.3, what, late / SPAN, early / SPAN)
