"""Runs turns of the real loop against the fake model."""

from contextlib import asynccontextmanager
from dataclasses import replace

import aiohttp
import pytest
from msgspec.structs import replace as replace_settings

from agent.compaction import SUMMARY_PROMPT
from agent.events import Preview, Retracted
from agent.loop import run_turn
from agent.messages import assistant_message, user_message
from agent.providers import Model
from agent.result import ConversationResult
from agent.settings import ModelSettings
from agent.tools.caller import Caller
from agent.tools.toolbox import Toolbox
from agent.turn import Turn
from hooks.loading import load_pipeline
from hooks.outcome import Origin
from hooks.pipeline import Pipeline
from hooks.settings import FilterSettings, GateEntry, PluginSettings
from tests.fakes.model import FakeModel
from tests.fakes.server import serving

KEY = "key-" + "0a1b" * 6
only_openai = pytest.mark.parametrize("bench", ["openai"], indirect=True)
only_responses = pytest.mark.parametrize("bench", ["responses"], indirect=True)
only_anthropic = pytest.mark.parametrize("bench", ["anthropic"], indirect=True)


def chatter(turns):
    pairs = [(f"question {n} " * 20, f"answer {n} " * 20) for n in range(turns)]
    return [m for asked, said in pairs for m in (user_message(asked), assistant_message(said))]


def is_summary(ask):
    return ask.system.startswith(SUMMARY_PROMPT[:20])


class Bench:
    def __init__(self, fake, url, http, provider, home):
        self.fake, self.http, self.home = fake, http, home
        kind = {"protocol": provider} if provider == "responses" else {"provider": provider}
        self.settings = ModelSettings(name="m", base_url=url, api_key=KEY, **kind)
        self.model = Model(self.settings, http)
        self.pipeline = Pipeline()
        self.history, self.events = [], []

    def configure(self, **changes):
        self.settings = replace_settings(self.settings, **changes)
        self.model = Model(self.settings, self.http)

    def gate(self, expression, **options):
        """A gate whose `check` returns `expression`."""
        (self.home / "hooks").mkdir()
        (self.home / "hooks/gate.py").write_text(
            "from hooks import HookResult\n"
            "class Gate:\n"
            "    nudge_message = 'HINT'\n"
            f"    def check(self, response, context): return {expression}\n"
        )
        gates = [GateEntry(module="gate", **options)]
        self.pipeline = load_pipeline(self.home, gates, PluginSettings(), FilterSettings())

    def plugin(self, source):
        folder = self.home / "plugins/p"
        folder.mkdir(parents=True)
        (folder / "plugin.yaml").write_text("name: p")
        (folder / "__init__.py").write_text(source)
        plugins = PluginSettings(enabled=["p"])
        self.pipeline = load_pipeline(self.home, [], plugins, FilterSettings())

    async def say(self, text="hello", *, images=(), **options):
        self.history.append(user_message(text, images))
        return await self.resume(**options)

    async def resume(self, live="edit", **options):
        caller, origin = Caller(frozenset({"core"})), Origin(model="m", live=live)
        turn = Turn(
            self.model, self.pipeline, Toolbox(), caller, origin, "Be brief.", self.history, 9
        )
        result, self.events = ConversationResult(messages=list(self.history)), []

        async def report(event):
            self.events.append(event)
            result.record(event)
            self.history = result.messages

        await run_turn(replace(turn, **options), report)
        return result

    def seen(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def live(self):
        """Every preview, with a bar where the text before it was taken back."""
        shown = self.seen(Preview | Retracted)
        return "".join(e.piece.text if isinstance(e, Preview) else "|" for e in shown)


@asynccontextmanager
async def bench_for(provider, home):
    fake = FakeModel()
    async with serving(fake) as url, aiohttp.ClientSession() as http:
        yield Bench(fake, f"{url}/v1", http, provider, home)
    assert fake.refusals == []
