"""The service of the example in docs/platforms.md, and that example as a distribution."""

import asyncio
import contextlib
import re
import time
import zipfile
from pathlib import Path

from aiohttp import web
from hatchling.builders.wheel import WheelBuilder

from tests.fakes.chat import ChatMessage, FakePlatform

PAGE = (Path(__file__).parents[2] / "docs/platforms.md").read_text()
EXAMPLE = dict(re.findall(r"(?ms)^```\w+\n# (\S+)\n(.*?)^```", PAGE))  # each file, by its name


def install(site, name="loft", source=EXAMPLE["sluice_loft.py"]):
    """Build the example's wheel under this name, and unpack it into the folder `site`."""
    project = site.parent / f"source-{name}"
    project.mkdir()
    (project / "pyproject.toml").write_text(EXAMPLE["pyproject.toml"].replace("loft", name))
    (project / f"sluice_{name}.py").write_text(source)
    [wheel] = WheelBuilder(str(project)).build(directory=str(project), versions=["standard"])
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site)


class FakeLoft(FakePlatform):
    name = "loft"
    token = "fake-loft-" + "token" * 3

    def __init__(self):
        super().__init__()
        self._events, self._news = [], asyncio.Event()

    def settings(self, url):
        return {"token": self.token, "base_url": url}

    def routes(self):
        return [web.route("*", "/{what:me|events|messages}", self._handle)]

    async def say(self, user, text):
        event = {"user": user, "text": text, "time": time.time()}
        self._events.append(event | {"id": str(len(self._events) + 1)})
        self._news.set()

    async def _handle(self, http):
        if http.headers.get("Authorization") != self.token:
            return web.Response(status=401)
        match http.match_info["what"]:
            case "me":
                return web.json_response("sluice")
            case "events":
                self.connected, after = True, int(http.query["after"])
                if not self._events[after:]:
                    self._news.clear()
                    with contextlib.suppress(TimeoutError):
                        await asyncio.wait_for(self._news.wait(), 0.2)
                return web.json_response(self._events[after:][:50])
        body = await http.json()
        if len(body["text"]) > 1000:
            return web.Response(status=400)
        messages = self.chats[body["to"]].messages
        message = ChatMessage(str(len(messages)), body["text"])
        messages[message.id] = message
        return web.json_response(message.id)
