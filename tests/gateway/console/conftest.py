import contextlib
import secrets

import aiohttp
import pytest

from adapters.types import Inbound, Place
from agent.messages import assistant_message, user_message
from gateway.store import history, inbox, sessions
from gateway.store.work import Progress, UserMessage
from tests import postgres
from tests.fakes.model import Reply
from tests.gateway.world import OWNER, merged

TOKEN = secrets.token_hex(16)
GATE = """
from hooks import Hook, HookResult
class Policy(Hook):
    def check(self, response, context):
        if "explode" in response:
            raise RuntimeError("the gate broke")
        if "sloppy" in response:
            return HookResult(False, "nudge", "Be careful.")
        return HookResult("forbidden" not in response, message="Not allowed.")
"""
PLUGIN = """
def register(ctx):
    plain = lambda response_text, **_: response_text.replace("utilise", "use")
    ctx.register_hook("transform_llm_output", plain)
"""
TOOL = """
import json
from agent.tools import registry
registry.register("echo", "mine", {"description": "Echo."}, lambda args, **_: json.dumps(args))
"""
FILES = {
    "hooks/policy.py": GATE,
    "plugins/plain/plugin.yaml": "name: plain",
    "plugins/plain/__init__.py": PLUGIN,
    "tools/echo.py": TOOL,
}
CONFIG = {
    "http": {"console_token": TOKEN},
    "agent": {"post_response_hooks": [{"module": "policy"}]},
    "plugins": {"enabled": ["plain"]},
    "filters": {"pii": ["email"]},
}
on_both_stores = pytest.mark.parametrize("console", ["sqlite", "postgres"], indirect=True)


class Console:
    """A client that keeps cookies, as a browser does."""

    def __init__(self, world, http):
        self.world, self.http = world, http
        self.url = f"http://127.0.0.1:{world.node.port}/console/"
        self.link = f"{self.url}?token={TOKEN}"

    async def get(self, path, **params):
        async with self.http.get(f"{self.url}api/{path}", params=params) as response:
            assert response.status == 200, await response.text()
            return await response.json()

    async def post(self, path, status=200, **body):
        async with self.http.post(f"{self.url}api/{path}", json=body) as response:
            assert response.status == status, await response.text()
            return await (response.json() if status == 200 else response.text())

    async def audited(self):
        """The trail is written a moment after the turn."""
        await self.world.node.audit.flush()

    async def said(self, **params):
        """A transcript's page, as each item's side or kind, its text and any outcome."""
        items = (await self.get("transcript", **params))["items"]
        return [
            (it["side"] if it["kind"] in ("message", "final") else it["kind"], it.get("text"))
            + ((it["outcome"],) if it.get("outcome") not in (None, "", "answered") else ())
            for it in items
        ]

    async def add_turns(self, count, user=OWNER, name="Ann", ties=1):
        """Store turns of the last hours, as a gateway leaves them. `ties` share each time."""
        route, now = self.world.platform.name, self.world.clock.now()
        place = Place(str(user))

        def add(tx):
            for number in range(count):
                at = now - 60 * (count // ties + 1 - number // ties)
                text = f"question {number:03}"
                sent = Inbound(
                    id="", place=place, sender=str(user), sender_name=name, text=text, at=at
                )
                session = sessions.lock(tx, sessions.enter_as(tx, route, sent, sent.sender, at))
                inbox.add(tx, session.id, route, UserMessage(sent), at, due=2 * now)
                [work] = inbox.lane(tx, session.id)
                said = [user_message(text), assistant_message(f"answer {number:03}")]
                history.append(tx, work, map(history.Entry, said), at + 1)
                record = history.TurnRecord(sent, "answered", "model", Progress(began=at), 1)
                history.record_turn(tx, session, work, record)
                inbox.remove(tx, work, at)

        await self.world.node.services.db.write(add)

    async def reconfigure(self, config, files=None, platform=None):
        self.world.configure(merged(CONFIG, config), files, platform)
        await self.world.node.reload()

    async def add_job(self, text):
        job = {"action": "add", "when": "every 2h", "text": text}
        self.world.model.replies(Reply(calls=[("schedule", job)]), "Scheduled.")
        await self.world.ask("remind me")

    async def add_goal(self, text):
        """It stays active, waiting for an hour."""
        self.world.model.replies("Begun.", '{"done": false, "wait_seconds": 3600}')
        await self.world.ask(f"/goal {text}")


@contextlib.asynccontextmanager
async def signed_in(world):
    async with aiohttp.ClientSession(cookie_jar=aiohttp.CookieJar(unsafe=True)) as http:
        console = Console(world, http)
        (await http.get(console.link)).release()
        yield console


@pytest.fixture
async def console(request, world):
    if getattr(request, "param", "") == "postgres":
        world.storage = postgres.migrated().url
    await world.start(CONFIG, FILES)
    async with signed_in(world) as console:
        yield console
