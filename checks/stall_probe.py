"""A tool file that `checks/stalls.py` puts in a gateway's home, to time its event loop from inside.

The tool is async, so it runs on that loop, and the product needs no switch for this.
"""

import asyncio
import json
import re
import sys
import threading
import time
from pathlib import Path

from agent.tools import registry

TICK_SECONDS = 0.005
LOOK_AFTER_SECONDS = 0.04
IDLE = {"wait", "select", "_worker", "_serve", "_next_batch", "_do_waitpid", "_look"}


class StallTimer:
    """Keeps the longest gap between ticks of the loop, and what the threads were doing in it."""

    def __init__(self):
        self.longest = {"seconds": 0, "cpu_seconds": 0, "where": ""}
        self._ticked, self._cpu, self._where = time.monotonic(), time.process_time(), ""
        self._tick()
        threading.Thread(target=self._look, daemon=True).start()

    def _tick(self):
        now, cpu = time.monotonic(), time.process_time()
        if (late := now - self._ticked - TICK_SECONDS) > self.longest["seconds"]:
            where = self._where or busy_threads()
            self.longest = {"seconds": late, "cpu_seconds": cpu - self._cpu, "where": where}
        self._ticked, self._cpu, self._where = now, cpu, ""
        asyncio.get_running_loop().call_later(TICK_SECONDS, self._tick)

    def _look(self):
        """A call that keeps the interpreter's lock stops this too, and is seen just after it."""
        while True:
            time.sleep(LOOK_AFTER_SECONDS / 4)
            if time.monotonic() - self._ticked > LOOK_AFTER_SECONDS and not self._where:
                self._where = busy_threads()


def busy_threads():
    frames = sys._current_frames()
    del frames[threading.get_ident()]  # its own would make a cycle, which kept the others' data
    return ", ".join(
        f"{'/'.join(Path(it.f_code.co_filename).parts[-2:])}:{it.f_lineno}"
        for it in frames.values()
        if it.f_code.co_name not in IDLE
    )


timers = []


async def measure(args, **_):
    """Start the timer on the first call. Report the longest stall since, and the peak memory."""
    if not timers:
        timers.append(StallTimer())
    return json.dumps(timers[0].longest | {"peak_bytes": peak_bytes()})


def peak_bytes():
    """`getrusage` would not do, as it counts the peak of the process that started this one."""
    return int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024


registry.register("measure", "probe", {"description": "Measure."}, measure, is_async=True)
