"""The embedded engine on its own: loading, standing in, its limits and its tools."""

import asyncio
import json
import shutil
import sys

import aiohttp
import pytest
from msgspec.structs import asdict

from agent import Agent
from agent.messages import user_message
from agent.providers import ModelError, local
from agent.providers.base import Request
from agent.providers.endpoint import Endpoint
from agent.settings import ModelEntry, ModelSettings
from checks.real.installing import weights

FRANCE = "What is the capital of France?"
CLOCK = {"name": "clock", "description": "Get the time.", "parameters": {"type": "object"}}


@pytest.fixture
def small_model():
    """The folder of `local.STAND_IN`. Whatever model the test loads is unloaded afterwards."""
    yield weights(local.STAND_IN)
    local.unload()


@pytest.fixture
def folder(small_model, tmp_path):
    """The small model in a folder whose files a test may replace.

    It has only its first layer, so it is quick and talks nonsense.
    """
    (tmp_path / "model").mkdir()
    for file in small_model.iterdir():
        (tmp_path / "model" / file.name).symlink_to(file)
    change(tmp_path / "model/config.json", num_hidden_layers=1)
    return tmp_path / "model"


@pytest.fixture
def offline_with(folder, tmp_path, monkeypatch):
    """Leaves the machine offline, with the small model in its cache under the given name."""

    def cache(name):
        repository = tmp_path / "hub" / f"models--{name.replace('/', '--')}"
        shutil.copytree(folder, repository / "snapshots" / ("0" * 40), symlinks=True)
        (repository / "refs").mkdir()
        (repository / "refs/main").write_text("0" * 40)

    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    return cache


def change(file, **fields):
    changed = json.loads(file.read_text()) | fields
    file.unlink()  # it is a link into the user's cache
    file.write_text(json.dumps(changed))


def entry(name, **settings):
    settings = {"max_tokens": 8, "extra_body": {"temperature": 0}} | settings
    return local.sized(ModelEntry(provider="local", name=str(name), **settings))


async def post(name, text, **fields):
    """Ask the embedded server directly, and return the status and the JSON objects in the body."""
    served = await local.served(entry(name))
    body = {"messages": [user_message(text)], "max_tokens": 1, **fields}
    headers = {"Authorization": f"Bearer {served.api_key}"}
    async with aiohttp.request("POST", served.base_url, json=body, headers=headers) as response:
        lines = filter(None, (await response.text()).splitlines())
        return response.status, [json.loads(line.removeprefix("data: ")) for line in lines]


@pytest.mark.parametrize("cached", [local.STAND_IN, local.FORMER_DEFAULT])
async def test_another_model_stands_in_for_a_missing_default_and_loads_once(
    offline_with, cached, capfd
):
    offline_with(cached)
    agents = [Agent(ModelSettings(provider="local", max_tokens=1)) for _ in range(2)]
    for agent in agents:
        result = await agent.run_conversation(FRANCE)
        assert result.usage.output_tokens and result.model_used == cached
    said = capfd.readouterr().err
    assert f"{local.DEFAULT} could not be downloaded" in said
    assert said.count(f"Loading {cached}") == 1
    assert "mistralrs" not in sys.modules


async def test_nothing_stands_in_for_a_model_that_was_named(offline_with):
    offline_with(local.STAND_IN)
    with pytest.raises(ModelError, match="some/model could not be downloaded"):
        await local.served(entry("some/model"))


async def test_a_model_that_cannot_be_loaded_is_explained(folder, capfd):
    change(folder / "config.json", architectures=["MadeUpForCausalLM"])
    with pytest.raises(ModelError, match="could not be loaded"):
        await local.served(entry(folder))
    assert "MadeUpForCausalLM" in capfd.readouterr().err


async def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setattr(local, "find_spec", lambda name: None)
    assert "sluice-gateway[local]" in await Agent("any/model", provider="local").chat("hi")


async def test_the_context_is_no_larger_than_the_models_and_a_longer_prompt_overflows(folder):
    change(folder / "config.json", max_position_embeddings=512)
    assert (await local.served(entry(folder))).context_tokens == 512
    assert (await local.served(entry(folder, context_tokens=300))).context_tokens == 300
    async with aiohttp.ClientSession() as http:
        with pytest.raises(ModelError) as raised:
            await Endpoint(entry(folder), http).attempt(Request("", [user_message("7" * 600)]))
    assert raised.value.kind == "overflow"


async def test_requests_made_at_once_each_get_their_own_answer(small_model):
    capitals = {"France": "Paris", "Italy": "Rome", "Japan": "Tokyo"}
    model = ModelSettings(**asdict(entry(small_model)))
    agent = Agent(model, system_prompt="Be brief.", toolsets=())
    answers = await asyncio.gather(
        *(agent.chat(f"What is the capital of {it}?") for it in capitals)
    )
    for capital, answer in zip(capitals.values(), answers, strict=True):
        assert capital in answer


async def test_tools_are_refused_if_the_template_would_drop_them(folder):
    status, [body] = await post(folder, FRANCE, tools=[{"type": "function", "function": CLOCK}])
    assert status == 400
    assert "does not support tools" in body["error"]["message"]


async def test_tools_reach_a_template_that_renders_them(folder):
    config = folder / "tokenizer_config.json"
    listing = "{% for it in tools or [] %}{{ it.function.description }}{% endfor %}"
    change(config, chat_template=listing + json.loads(config.read_text())["chat_template"])

    async def prompt_tokens(description):
        tool = {"type": "function", "function": CLOCK | {"description": description}}
        _, events = await post(folder, FRANCE, tools=[tool])
        return events[-1]["usage"]["prompt_tokens"]

    assert await prompt_tokens("7" * 51) - await prompt_tokens("7") == 50  # a token a digit
