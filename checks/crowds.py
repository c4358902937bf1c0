"""Whether a turn gets dearer with the chats that write at once, or with the work that is parked."""

import asyncio
from statistics import median

from adapters.types import Inbound, Place
from checks.measuring import at_most, gateway, in_turns
from gateway.store import inbox, sessions
from gateway.store.opening import open_store
from gateway.store.work import UserMessage

FEW, MANY = 100, 10_000
PARKED, SETTLE_SECONDS, IDLE_SECONDS = 100_000, 20, 30
# What two gateways that are alike can differ by. Any large store fills the 2 MB of SQLite's cache.
NOISE_MEGABYTES, NOISE_SHARE, NOISE_RATIO = 4, 0.001, 1.15


async def chats():
    """At Telegram's real rates, at which the many take six minutes to answer."""
    async with gateway(chats=MANY + 4 * FEW) as subject:
        few = [subject.users[MANY + at :][:FEW] for at in range(0, 4 * FEW, FEW)]
        before = [await subject.burst(users) for users in few[:2]]
        many = await subject.burst(subject.users[:MANY])
        after = [await subject.burst(users) for users in few[2:]]
    what = f"CPU for a turn, {MANY:,} chats at once against {FEW}"
    yield at_most(1.5, what, many, median(before + after))


def park(tx, now):
    """Give each of many chats a turn that waits a day, and every tenth a message behind that."""

    def add(chat, **how):
        place = Place(chat, "", True)
        session = sessions.enter(tx, "telegram", place, chat, now)
        message = UserMessage(Inbound(id=chat, place=place, sender=chat, text="hello", at=now))
        inbox.add(tx, session, "telegram", message, now, **how)
        tx.signals.clear()

    chats = [str(10**6 + number) for number in range(PARKED)]
    for chat in chats:
        add(chat, due=now + 86_400)
    tx.execute("UPDATE inbox SET fence = 1")
    for chat in chats[::10]:
        add(chat)


async def parked():
    async with gateway(paced=False) as empty, gateway(paced=False) as full:
        await full.world.kill()
        async with open_store(full.world.home) as db:
            await db.write(park, full.world.clock.now())
        for subject in (empty, full):
            await subject.restart()
        await asyncio.sleep(SETTLE_SECONDS)  # for the upkeep that follows a start
        shares = await asyncio.gather(*(it.idle_share(IDLE_SECONDS) for it in (empty, full)))
        what = f"{PARKED:,} parked items against none"
        figure = f"{shares[1]:.2%} of a core against {shares[0]:.2%}"
        yield f"CPU while idle, {what}", figure, shares[1] - shares[0] <= NOISE_SHARE
        figure = f"{full.megabytes:.1f} MB against {empty.megabytes:.1f} MB"
        yield f"Memory, {what}", figure, full.megabytes - empty.megabytes <= NOISE_MEGABYTES
        base, seconds = await in_turns(lambda it, _: it.steadily(400), empty, full, rounds=7)
        async with open_store(full.world.home) as db:
            left = await db.read(
                lambda tx: tx.value("SELECT count(*) FROM inbox WHERE due > {now}")
            )
        assert left == PARKED, "the work did not stay parked"
        yield at_most(NOISE_RATIO, f"CPU for a turn, {what}", seconds, base)
