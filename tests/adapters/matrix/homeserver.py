"""Synapse as a platform of a `World`. The bot reaches it through a relay that records and fails."""

import asyncio
import contextlib
import re

import aiohttp
from aiohttp import web
from yarl import URL

from tests.adapters.matrix.people import Person, messages_in
from tests.fakes.chat import FakePlatform, Request
from tests.fakes.server import serving
from tests.gateway.world import PLATFORMS, World

KIND = re.compile(r"/(send|sync|redact|typing|join|keys/upload|sendToDevice|upload)(?=/|$)")
PASSED_ON = ("Authorization", "Content-Type", "Retry-After")


class Homeserver(FakePlatform):
    name = "matrix"

    def __init__(self, server, account, http):
        super().__init__()
        self.server, self.account, self._http = server, account, http
        self.bot = account["user_id"]
        self._people = []

    def settings(self, url):
        return {"base_url": url, "token": self.account["access_token"]}

    def routes(self):
        return [web.route("*", "/_matrix/{rest:.*}", self._relay)]

    async def person(self, name="Ann", account=None):
        """Return a client, for a new account unless one is given."""
        account = account or await asyncio.to_thread(self.server.register, name)
        self._people.append(person := Person(self.server.url, account))
        await person.sync()
        return person

    async def shown(self, person, room):
        """Return the bot's messages, as this person reads them in the room's history."""
        return messages_in(await person.history(room), self.bot)

    async def close(self):
        for person in self._people:
            await person.client.close()

    async def _relay(self, incoming):
        body, kind = await incoming.read(), KIND.search(incoming.path)
        raw = f"{incoming.path_qs} {[*incoming.headers.items()]} {body.decode(errors='replace')}"
        request = Request(kind[1] if kind else "other", None, dict(incoming.query), raw, status=0)
        self.requests.append(request)
        self.connected |= request.params.get("timeout", "0") != "0"
        if not (fault := self.fault(request)):
            return await self._pass_on(incoming, body, request)
        if fault.after:
            await self._pass_on(incoming, body, request)
        await asyncio.sleep(fault.hang)
        if fault.drop and incoming.transport:
            incoming.transport.abort()
        if fault.retry_after:
            wait = {"Retry-After": str(fault.retry_after)}
            return web.json_response({"errcode": "M_LIMIT_EXCEEDED"}, status=429, headers=wait)
        return web.Response(status=fault.status, text=fault.text)

    async def _pass_on(self, incoming, body, request):
        url = URL(self.server.url + incoming.raw_path, encoded=True)
        try:
            async with self._http.request(
                incoming.method, url, data=body or None, headers=_passed_on(incoming.headers)
            ) as answer:
                data = await answer.read()
        except (aiohttp.ClientError, RuntimeError):  # the test is over
            return web.Response(status=502)
        request.status = answer.status
        if answer.status in (400, 413, 429):
            self.refused.append(f"{answer.reason}: {request.kind} {data[:200]}")
        return web.Response(status=answer.status, body=data, headers=_passed_on(answer.headers))


def _passed_on(headers):
    return {name: headers[name] for name in PASSED_ON if name in headers}


@contextlib.asynccontextmanager
async def matrix_world(server, home, *, limited=False, platform=Homeserver, world=World):
    """Yield a world that has not been started, whose bot has an account of its own."""
    account = await asyncio.to_thread(server.register, "Sluice", limited=limited)
    async with contextlib.AsyncExitStack() as stack:
        http = await stack.enter_async_context(aiohttp.ClientSession())
        made = world(home, [next(iter(PLATFORMS))])
        home.mkdir(parents=True, exist_ok=True)
        made.platforms = [homeserver := platform(server, account, http)]
        made.platform = homeserver
        made.url = await stack.enter_async_context(serving(homeserver, made.model))
        stack.push_async_callback(http.close)  # which ends the polls that the relay still holds
        stack.push_async_callback(homeserver.close)
        stack.push_async_callback(made.close)
        yield made
