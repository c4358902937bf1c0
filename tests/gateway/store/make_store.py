"""Makes the store that all later releases must carry on from. Run it once for each format:

python -m tests.gateway.store.make_store

It runs a real gateway, and refuses to write a store that lacks a kind of work or has an empty
table. Most kinds wait for only a moment, so each has a chat in which it is never claimed.
"""

import asyncio
import json
import tempfile
from pathlib import Path
from unittest.mock import patch

from gateway.privacy import erasing
from gateway.store import claims, inbox, live_checks, outbox_files, pairing, reviews, schema, work
from tests.fakes import shapes
from tests.fakes.chat import Fault, until
from tests.fakes.model import Reply
from tests.fakes.server import serving
from tests.gateway import linking
from tests.gateway.chatting import TOOLS, gate, in_group, open_group
from tests.gateway.outside import sql
from tests.gateway.triggers import posting
from tests.gateway.world import GUEST, OTHER_OWNER, OWNER, STRANGER, World, merged

STORES = Path(__file__).with_name("stores")
# The chat in which each kind of work waits. A stored chat keeps its number, so add at the end.
WAITS_IN = {
    kind: number
    for number, kind in enumerate(
        [
            *("message", "command", "goal", "judge", "job", "reminder", "task", "task_result"),
            *("incoming_post", "post", "prompted_post"),
            *("review", "decided", "approved_message", "approved_call", "late_answer"),
        ],
        401,
    )
}
REVIEWER, SETTLED, LINKED, ERASED, ASKED, FILED, BLOCKED = range(501, 508)
LONG_ANSWER = "This goes as a file. " * 20
NOTE = ("memory", {"action": "save", "text": "Prefers green tea."})


def job(when, text, agent=False):
    return "schedule", {"action": "add", "when": when, "text": text, "agent": agent}


CALLS = {
    "look it up": ("memory", {"action": "search", "text": "tea"}),
    "search": ("memory", {"action": "search", "text": "write"}),
    "check soon": job("in 1s", "Check the oven.", agent=True),
    "remind soon": job("in 1s", "Stretch."),
    "take a risk": ("risky", {}),
}
ANSWERS = {
    "say goodbye": "This letter was never delivered.",
    "will it rain?": "I doubt it.",
    "say a lot": LONG_ANSWER,
}


def script(ask):
    if "You judge" in ask.system:
        return Reply(json.dumps({"done": False, "blocked": True, "reason": "Needs a colour."}))
    match ask.last_user, ask.after_tool:
        case "remember and remind", False:
            calls = [NOTE, job("every 1d", "Water the ferns.")]
            return Reply("On it.", calls=calls, reasoning="Two calls.")
        case "look it up", True:
            return Reply(pieces=[asyncio.Event()])
        case said, False if said in CALLS:
            return Reply(calls=[CALLS[said]])
    return Reply(ANSWERS.get(ask.last_user, "Noted."))


async def start(world):
    """Start the gateway that the store's work expects."""
    doubting, files = gate(
        "return HookResult('doubt' not in response, 'review', 'Wait.')",
        surfaces=["message", "final"],
    )
    triggers = {
        kind: {"secret": posting.SECRET, "to": f"telegram:{WAITS_IN[kind]}"}
        for kind in ("incoming_post", "post", "prompted_post")
    }
    triggers["prompted_post"]["prompt"] = "Say what broke."
    config = {
        "agent": {"guest_toolsets": ["mine"]},
        "filters": {"mask": ["email"]},
        "limits": {"messages_per_minute": 1000},
        "review": {"chat": f"telegram:{REVIEWER}"},
        "triggers": triggers,
    }
    owners = {OWNER, OTHER_OWNER, REVIEWER, SETTLED, LINKED, ERASED, ASKED, FILED}
    owners |= {chat for kind, chat in WAITS_IN.items() if kind != "approved_call"}
    platform = open_group(world, allowed_users=sorted(owners), group_context=5, file_over=300)
    platform |= {"streaming": False, "progress": "off"}
    await world.start(merged(doubting, config), files | TOOLS, platform)


async def pair(world, user):
    await world.ask("may I?", user)
    [asking] = await world.query("SELECT code FROM pairing_codes WHERE id = ?", f"telegram:{user}")
    await world.node.services.db.write(pairing.approve, asking["code"], "guest", world.clock.now())


async def has(world, query, *values):
    await until(lambda: sql(world.home / "sluice.db", query, *values))


async def leave_records(world):
    """Leave history, a note, a job, a paused goal, and whatever else outlasts its turn."""
    db = world.node.services.db
    await world.ask("remember and remind")
    await world.ask("/goal Paint the fence.")
    await pair(world, GUEST)
    await pair(world, WAITS_IN["approved_call"])
    await world.ask("may I?", STRANGER)
    await world.ask(f"/block telegram:{BLOCKED}", REVIEWER)
    await world.ask("forget me", ERASED)
    await erasing.erase(db, world.node.config.config, f"telegram:{ERASED}")

    for text in ("write to ann@example.com", "search", "take a risk", "/approve always", "/new"):
        await world.ask(text, SETTLED)
    await world.ask("/timezone Europe/Paris", SETTLED)
    await linking.link(world, SETTLED, LINKED)
    await linking.get_code(world, ASKED)
    await world.say("idle talk", LINKED, chat=world.platform.group)
    await world.ask("what was that?", SETTLED, **in_group(world))
    sent = await world.say("at five", SETTLED)
    await has(world, "SELECT 1 FROM turns WHERE inbound LIKE '%at five%'")
    await shapes.edit(world.platform, sent, "at six", chat=SETTLED)
    await has(world, "SELECT 1 FROM edits")
    await db.write(live_checks.ask, "telegram", str(REVIEWER), world.clock.now())
    await linking.on(world, "discord").ask("hello", SETTLED)  # which has cursors
    linking.on(world, "telegram")


async def leave_each_kind_of_work(world):
    said = {
        "message": "hello",
        "command": "/timezone Asia/Tokyo",
        "goal": "/goal Mow the lawn.",
        "judge": "/goal Rake the leaves.",
        "job": "check soon",
        "reminder": "remind soon",
        "task": "/background Count the sheep.",
        "task_result": "/background Count the goats.",
        "review": "I doubt one",
        "decided": "I doubt two",
        "approved_message": "I doubt three",
        "approved_call": "take a risk",
        "late_answer": "will it rain?",
    }
    waits = "SELECT 1 FROM inbox JOIN sessions s ON s.id = session WHERE chat = ? AND kind = ?"
    for kind, chat in WAITS_IN.items():
        if kind in said:
            await world.say(said[kind], chat)
        else:
            await posting.request(world.node, kind, "The build is red.")
        if kind in ("decided", "approved_message", "approved_call", "late_answer"):
            await has(world, f"{waits} AND due > 0", str(chat), "review")
            newest = (await world.node.services.db.read(reviews.waiting))[-1]
            await world.say(f"/review approve {newest.id}", REVIEWER)
        await has(world, waits + " AND due > 0" * (kind == "review"), str(chat), kind)


async def leave_unfinished_turns(world):
    """Leave a turn that waits for approval, one that is cut off, an unsent file and an answer."""
    await world.say("take a risk", ASKED)
    await world.sees("/approve", ASKED)
    await world.say("look it up", OTHER_OWNER)
    await until(lambda: (ask := world.model.asks[-1]).after_tool and ask.last_user == "look it up")
    await has(world, "SELECT 1 WHERE NOT EXISTS (SELECT 1 FROM outbox)")
    refusal = Fault(429, retry_after=60)
    world.platform.fault = lambda request: refusal if request.kind in ("send", "file") else None
    await world.say("say a lot", FILED)
    await world.say("say goodbye", OWNER)
    await has(world, "SELECT 1 WHERE (SELECT count(*) FROM outbox) = 2")


def unless_it_is_to_wait(claim_head):
    def claim(tx, node, session, urgent, now, task, running):
        head = tx.row(
            "SELECT kind, (SELECT chat FROM sessions WHERE id = session) AS chat FROM inbox"
            f" WHERE session = ? AND urgent = ? AND task = ? {inbox.LANE_ORDER} LIMIT 1",
            *(session, urgent, task),
        )
        # A review waits by itself, once it has been posted.
        if head["kind"] == "review" or str(WAITS_IN[head["kind"]]) != head["chat"]:
            return claim_head(tx, node, session, urgent, now, task, running)

    return claim


def lacking(path):
    """Return the kinds of work and the tables of which a store has no row."""
    kinds = set(work.KINDS) - {kind for (kind,) in sql(path, "SELECT kind FROM inbox")}
    tables = [*schema.tables(), "search_sources", "search_passages"]
    return [*kinds, *(it for it in tables if not sql(path, f"SELECT 1 FROM {it}"))]


async def main():
    with (
        tempfile.TemporaryDirectory() as home,
        patch.object(claims, "claim_head", unless_it_is_to_wait(claims.claim_head)),
        patch.object(outbox_files, "PIECE_BYTES", 200),  # so that a small file is in pieces
    ):
        world = World(Path(home), ["telegram", "discord"])
        world.model.script = script
        async with serving(*world.platforms, world.model) as world.url:
            await start(world)
            try:
                await leave_records(world)
                await leave_each_kind_of_work(world)
                await leave_unfinished_turns(world)
            finally:
                await world.stop()
        if missing := lacking(world.home / "sluice.db"):
            raise SystemExit(f"The store has no row of: {', '.join(missing)}")
        sql(world.home / "sluice.db", "DELETE FROM holders")  # which name this machine
        path = STORES / f"format-{schema.VERSION}.db"
        path.unlink(missing_ok=True)
        sql(world.home / "sluice.db", "VACUUM INTO ?", str(path))
    print(path)


if __name__ == "__main__":
    asyncio.run(main())
