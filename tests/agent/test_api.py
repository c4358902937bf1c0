import asyncio
import os
import re
import sys
from pathlib import Path

import pytest

from agent import Agent, vendors
from hooks import HookResult
from tests.agent.bench import KEY, only_openai
from tests.fakes.model import Reply

pytestmark = pytest.mark.filterwarnings("error::ResourceWarning")


@pytest.fixture(autouse=True)
def no_model_variables(monkeypatch):
    for name in list(os.environ):
        if re.match(r"OPENAI_|OPENROUTER_|ANTHROPIC_|SLUICE_|\w+_proxy$", name, re.I):
            monkeypatch.delenv(name)


async def test_chat_gives_every_segment_and_never_the_key(bench):
    bench.fake.replies(Reply("A report.", [("clock", {})]), f"Done! {KEY}")
    text = await Agent(bench.settings).chat("hi")
    assert text.startswith("A report.\n\nDone!") and KEY not in text


async def test_gate_objects_keep_their_state_and_add_to_the_prompt(bench):
    class Polite:
        system_prompt_addition = "Say please."

        def __init__(self, word):
            self.word = word

        async def check(self, response, context):
            return HookResult(self.word in response, "nudge", "Again.")

    bench.fake.replies("Go.", "Go, please.")
    result = await Agent(bench.settings, hooks=[Polite("please")]).run_conversation("hi")
    assert dict(result)["final_response"] == "Go, please."
    assert bench.fake.asks[0].system.endswith("\n\nSay please.")


@only_openai
async def test_the_proxy_is_honoured_and_a_key_stays_with_its_own_host(bench, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", bench.settings.base_url.removesuffix("/v1"))
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    assert await Agent("m", base_url="http://model.invalid/v1").chat("hi") == "ready"
    assert "Authorization" not in bench.fake.asks[0].headers


@pytest.mark.parametrize(
    ("variable", "provider", "base_url"),
    [
        ("OPENAI_API_KEY", "openai", ""),
        ("OPENROUTER_API_KEY", "openai", "https://openrouter.ai/api/v1"),
        ("ANTHROPIC_API_KEY", "anthropic", ""),
    ],
)
def test_a_key_in_the_environment_picks_its_vendor(monkeypatch, variable, provider, base_url):
    assert vendors.from_arguments("", "", "", "").provider == "local"
    monkeypatch.setenv(variable, KEY)
    settings = vendors.from_arguments("m", "", "", "")
    assert (settings.provider, settings.base_url, settings.api_key) == (provider, base_url, KEY)


async def test_mistakes_are_named():
    with pytest.raises(ValueError, match="SLUICE_MODEL"):
        Agent(provider="openai")
    with pytest.raises(ValueError, match="provider"):
        Agent("m", provider="opnai")
    with pytest.raises(TypeError, match="check"):
        Agent(hooks=["name"])
    with pytest.raises(ValueError, match="wether"):
        await Agent(toolsets=["wether"]).chat("hi")


@only_openai
async def test_the_example_in_the_manual_runs(bench):
    page = (Path(__file__).parents[2] / "docs/python.md").read_text()
    source = re.search(r"```python\n(# example.py\n.*?)```", page, re.S)[1]
    bench.fake.replies(Reply("Checking.", [("weather", {"city": "Oslo"})]), "Rain.", "Yes.")
    env = {"OPENAI_BASE_URL": bench.settings.base_url, "SLUICE_MODEL": "m", "OPENAI_API_KEY": KEY}
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        sys.executable, "-Walways", "-c", source, env=os.environ | env, stdout=pipe, stderr=pipe
    )
    assert await process.communicate() == (b"Checking.\nRain.\nYes.\n", b"")
    assert bench.fake.asks[0].headers["Authorization"] == f"Bearer {KEY}"
    assert "Oslo" in bench.fake.asks[-1].messages[2]["content"]


async def test_lone_surrogates_in_any_argument_are_repaired(bench):
    half = "\ud83c"
    bench.configure(name=f"m{half}")
    bench.fake.replies("ok")
    agent = Agent(bench.settings, system_prompt=half)
    result = await agent.run_conversation(half, [{"role": "assistant", "content": half}])
    assert [message["content"] for message in result.messages] == ["\ufffd", "\ufffd", "ok"]
