"""The time of day, behind a class so that a test can move it."""

import asyncio
import contextlib
import time

LONGEST_SLEEP = 60  # the wall clock can jump, and a machine can be suspended


class Clock:
    def now(self) -> float:
        return time.time()

    async def wait(self, event: asyncio.Event, until: float | None) -> None:
        """Return when `event` is set, and by `until` at the latest."""
        await wait(event, until and min(until - self.now(), LONGEST_SLEEP))


async def wait(event: asyncio.Event, seconds: float | None) -> None:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
