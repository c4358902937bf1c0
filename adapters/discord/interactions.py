"""Slash commands and button presses, which Discord wants acknowledged within three seconds."""

import asyncio
import contextlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

import structlog

from adapters.base import Intake, IntakeError
from adapters.discord.events import COMMAND, PRESS, EventParser
from adapters.discord.rest import RestClient
from adapters.errors import PlatformError
from adapters.payloads import MALFORMED, JsonObject
from adapters.types import MenuItem

DEFERRALS = {COMMAND: {"type": 5}, PRESS: {"type": 6}}
LOADING = 1 << 7  # the flag of a message that says "thinking"
STORE_SECONDS = 1.5
THINKING_SECONDS = 30
MAX_PENDING = 1000

log = structlog.get_logger()


@dataclass
class _Pending:
    deferred: asyncio.Event = field(default_factory=asyncio.Event)
    key: str = ""  # of the request that takes the place of "thinking"


class Interactions:
    """Acknowledges each interaction, and puts the first reply in place of its "thinking"."""

    def __init__(self, rest: RestClient) -> None:
        self._rest = rest
        self._pending: dict[str, _Pending] = {}

    async def register(self, menu: Sequence[MenuItem]) -> None:
        """Publish the menu as slash commands, without those whose names Discord refuses."""
        commands = [_command(item) for item in menu if re.fullmatch(r"[a-z0-9_-]{1,32}", item.name)]
        path = f"/applications/{(await self._rest.application())['id']}/commands"
        await self._rest.call("PUT", path, commands[:100])

    async def receive(self, event: JsonObject, parser: EventParser, intake: Intake) -> None:
        """Store an interaction and acknowledge it.

        One that cannot be stored is not acknowledged, so that Discord tells the user that it
        failed.
        """

        async def store() -> None:
            await intake.accept([await parser.interaction(event)])

        if len(self._pending) >= MAX_PENDING:
            return
        state = self._pending[event["id"]] = _Pending()
        storing = asyncio.create_task(store())
        try:
            await asyncio.wait([storing], timeout=STORE_SECONDS)
            if storing.done():
                storing.result()
            await self._defer(event)
            state.deferred.set()
            if event["type"] == COMMAND:
                await asyncio.sleep(THINKING_SECONDS)
                await self._stop_thinking(event["token"], state)
            await storing
        except (IntakeError, PlatformError, *MALFORMED) as error:
            log.warning("interaction failed", error=type(error).__name__)
        finally:
            storing.cancel()
            state.deferred.set()
            self._pending.pop(event["id"], None)

    async def answer(self, ref: str, key: str, body: JsonObject) -> str | None:
        """Replace a command's "thinking" and return its id, or None if it is taken or gone."""
        interaction, _, token = ref.partition(":")
        if state := self._pending.get(interaction):
            await state.deferred.wait()
            state.key = state.key or key
            if state.key != key:
                return None
        path = await self._original(token)
        if not state:  # a late answer, or the command came before a restart
            shown = await self._rest.call_or_none("GET", path) or {}
            if not shown.get("flags", 0) & LOADING and shown.get("content") != body["content"]:
                return None
        answer = await self._rest.call_or_none("PATCH", path, body)
        return str(answer["id"]) if answer else None

    async def _defer(self, event: JsonObject) -> None:
        path = f"/interactions/{event['id']}/{event['token']}/callback"
        with contextlib.suppress(PlatformError):  # the answer then goes to the channel
            await self._rest.call("POST", path, DEFERRALS[event["type"]])

    async def _stop_thinking(self, token: str, state: _Pending) -> None:
        # Once an answer has been tried it may be showing, and it will be tried again.
        if not state.key:
            state.key = "none"
            await self._rest.call("DELETE", await self._original(token))

    async def _original(self, token: str) -> str:
        return f"/webhooks/{(await self._rest.application())['id']}/{token}/messages/@original"


def _command(item: MenuItem) -> JsonObject:
    text = {"type": 3, "name": "arguments", "description": item.arguments[:100]}
    options = [text] if item.arguments else []
    return {"name": item.name, "description": (item.summary or item.name)[:100], "options": options}
