"""Run the Count and Wait goals against the model that your home or environment configures.

    python -m checks.goals [count] [wait]

Each runs through the terminal adapter, without tools, in a scratch home. Wait takes two minutes
when it goes well. The exit status is 0 if every goal that ran held.
"""

import argparse
import asyncio
import contextlib
import re
import sys
import tempfile
import time
from pathlib import Path

from msgspec.structs import replace

from adapters.terminal import open_chat
from agent.goals import status_line
from gateway import app
from gateway.cli.common import configured
from gateway.config.settings import AgentSettings, Config, Settings
from gateway.store import sessions

PATIENCE = 900  # seconds, since a judge may ask for a wait of any length
GOALS = {
    "count": "Count from 1 to 10. Say exactly one number in each turn, and nothing else.",
    "wait": "Wait until two minutes have passed since this goal began, then say that time is up.",
}
REPLIES = "SELECT text FROM messages WHERE role = 'assistant' AND original = 1 ORDER BY id"


async def pursue(config: Config, name: str) -> bool:
    route, terminal = f"terminal@{name}", open_chat(name, f"/goal {GOALS[name]}")
    async with app.attached(config, route, terminal) as running:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(running.leaving.wait(), PATIENCE)
        db = running.services.db
        [session] = await db.read(sessions.recent, [route])
        replies = [row["text"] for row in await db.read(lambda tx: tx.rows(REPLIES))]
    goal = session.goal
    seconds = time.time() - goal.began
    if name == "count":
        numbers = [re.findall(r"\d+", reply) for reply in replies]
        as_asked = numbers == [[str(n)] for n in range(1, 11)]
    else:
        as_asked = seconds >= 120
    held = goal.status == "done" and as_asked
    print(f"\n{name} {'held' if held else 'FAILED'} after {seconds:.0f} s. {status_line(goal)}\n")
    return held


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="*", metavar="count|wait")
    names = parser.parse_args().names or [*GOALS]
    if unknown := set(names) - set(GOALS):
        parser.error(f"there is no goal named {unknown.pop()}")
    users = configured()
    own = users.settings
    settings = Settings(
        model=own.model, goals=own.goals, platforms=own.platforms, agent=AgentSettings(toolsets=[])
    )
    held = []
    for name in names:
        with tempfile.TemporaryDirectory() as home:
            config = replace(users, home=Path(home), settings=settings)
            held.append(asyncio.run(pursue(config, name)))
    return int(not all(held))


if __name__ == "__main__":
    sys.exit(main())
