import json
import textwrap
from dataclasses import replace

import pytest
from msgspec import convert

from agent.messages import ToolCall
from agent.tools import registry
from agent.tools.caller import Caller
from agent.tools.settings import McpServer, ToolSettings
from agent.tools.toolbox import Toolbox
from hooks.outcome import Origin
from hooks.pipeline import Pipeline


class Bench:
    """A home folder, its toolbox, and an owner who approves everything."""

    def __init__(self, home):
        self.home = home
        self.workspace = home / "workspace"
        self.workspace.mkdir(parents=True)
        self.pipeline = Pipeline()
        self.asked = []
        self.boxes = []
        self.owner = Caller(frozenset({"core"}), user="owner", approve=self._approve)

    async def _approve(self, request):
        self.asked.append(request)

    def caller(self, *toolsets, **changes):
        return replace(self.owner, toolsets=frozenset(toolsets or ["core"]), **changes)

    def write(self, name, text):
        path = self.home / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))
        return path

    def load(self, *extra, servers=None, credentials=(), **settings):
        self.box = Toolbox.load(
            self.home,
            convert(settings, ToolSettings),
            convert(servers or {}, dict[str, McpServer]),
            extra=extra,
            credentials=credentials,
        )
        self.boxes.append(self.box)
        return self.box

    async def call(self, name, args=None, *, caller=None, session="s1"):
        arguments = args if isinstance(args, str) else json.dumps(args or {})
        return await self.box.call(
            ToolCall("c1", name, arguments),
            caller or self.owner,
            self.pipeline,
            Origin(session_id=session),
            user_task="the task",
        )

    async def json(self, name, args=None, **options):
        return json.loads((await self.call(name, args, **options)).content)

    async def error(self, name, args=None, **options):
        result = await self.call(name, args, **options)
        assert result.outcome in ("error", "denied"), result
        return json.loads(result.content)["error"]

    async def offered(self, caller=None, history=()):
        return [s["name"] for s in await self.box.schemas(caller or self.owner, history)]

    async def why_not(self, name):
        return next(row.unavailable for row in await self.box.list_tools() if row.name == name)


@pytest.fixture
async def bench(tmp_path, monkeypatch):
    monkeypatch.setattr(registry, "tools", {})
    for scheme in ("http", "https", "all", "no"):
        monkeypatch.delenv(f"{scheme}_proxy", raising=False)
        monkeypatch.delenv(f"{scheme.upper()}_PROXY", raising=False)
    bench = Bench(tmp_path / "home")
    yield bench
    for box in bench.boxes:
        await box.close()
