"""Writes the files of a Hermes home, and runs the import."""

import time
from datetime import UTC, datetime

from tests.gateway.cli.shell import printed
from tests.gateway.world import OWNER

ORIGIN = {"platform": "telegram", "chat_id": str(OWNER), "thread_id": None, "user_id": str(OWNER)}
LIKES_TEA = {"memories/USER.md": "Likes tea."}
DAILY = {"kind": "cron", "expr": "0 9 * * 1-5"}


def job(name, schedule=DAILY, **more):
    usual = {"prompt": f"Do {name}.", "deliver": "origin", "origin": ORIGIN, "enabled": True}
    return {"id": name, "name": name, "schedule": schedule, **usual, **more}


def moment(seconds):
    return datetime.fromtimestamp(time.time() + seconds, UTC).isoformat()


def save(hermes, files, encoding="utf-8"):
    for name, text in files.items():
        (hermes / name).parent.mkdir(parents=True, exist_ok=True)
        (hermes / name).write_text(text, encoding, newline="\n" if encoding == "utf-8" else "\r\n")


async def imported(world):
    """Return what was imported, and what was not."""
    output = await printed(world, "setup", stdin="y\n" + "\n" * 8)
    return output.partition("Imported:")[2].partition("Stop Hermes")[0].split("Not carried over:")
