"""A value is planted on every path to a model, and is in no request to the provider.

Each path runs unmasked too, which shows that the value really travels that way. The paths are in
`paths_to_a_model.py`.
"""

import json

import pytest

from agent import Agent
from gateway.console import playground
from hooks.loading import load_pipeline
from hooks.settings import FilterSettings, GateEntry, PluginSettings
from tests.fakes import model
from tests.gateway.chatting import gate, plugin
from tests.gateway.masking.paths_to_a_model import (
    CONTEXT,
    MESSAGE_CHARS,
    PATHS,
    TALKING_GROUP,
    TOOLS,
)
from tests.gateway.masking.planted import MASKING, NAME, SAID, WITH_API
from tests.gateway.triggers.posting import triggers
from tests.gateway.world import OTHER_OWNER, merged

RULE = "Be kind."
POLICY = {"builtin": "policy", "options": {"rule": RULE}}
KEEPS_THE_RULE = '{"breaks_rule": false}'
PROTOCOLS = {
    "chat": {},
    "responses": {"protocol": "responses"},
    "anthropic": {"provider": "anthropic"},
}


def was_sent(world):
    assert world.model.asks
    return NAME in json.dumps([ask.body for ask in world.model.asks])


async def sending_the_value(world, config, protocol):
    entry = {"base_url": f"{world.url}/v1", "api_key": "fake-model-key", **PROTOCOLS[protocol]}
    nudging, gate_files = gate(
        f"return HookResult(response != 'Nudge me.', 'nudge', {SAID!r})", platforms=["telegram"]
    )
    with_plugin, plugin_files = plugin(CONTEXT)
    base = triggers(world) | {
        "model": entry | {"fallbacks": [entry | {"name": "spare"}]},
        "limits": {"messages_per_minute": 1000, "message_chars": MESSAGE_CHARS},
        "transcription": {"name": "ears", "base_url": f"{world.url}/v1"},
    }
    base = merged(base | with_plugin | WITH_API | config, nudging)
    base["agent"]["toolsets"] = ["files", "memory", "schedule", "mine", "documents", "tasks"]
    chats = {OTHER_OWNER: {"system_prompt": SAID}, world.platform.group: {"toolsets": ["special"]}}
    chats[TALKING_GROUP] = {"group_context": 1}
    await world.start(base, TOOLS | gate_files | plugin_files, {"chats": chats})
    sending = []
    for path in PATHS:
        await world.ask("/new")
        world.model.replies("Done.")
        world.model.asks.clear()
        await path(world)
        sending += [path.__name__] * was_sent(world)
    return sending


@pytest.mark.parametrize("protocol", PROTOCOLS)
async def test_a_masked_value_is_in_no_request(world, protocol):
    assert await sending_the_value(world, MASKING, protocol) == []


async def test_unmasked_the_value_does_travel_those_paths(world):
    assert await sending_the_value(world, {}, "chat") == [path.__name__ for path in PATHS]


async def in_a_chat(world):
    await world.ask(SAID)


async def in_the_playground(world):
    await playground.run(world.node.services, playground.Trial(SAID, "message", "telegram"))


async def hooks_test(world):
    await world.sluice("hooks", "test", "policy", SAID)


async def one_question(world):
    await world.sluice("chat", "-q", SAID)


async def from_python(world):
    filters = FilterSettings(mask=world.node.config.settings.filters.mask)
    gates = [GateEntry(**POLICY, surfaces=["message"])]
    pipeline = load_pipeline(world.home, gates, PluginSettings(), filters)
    await Agent(model.NAME, base_url=f"{world.url}/v1", hooks=pipeline).chat(SAID)


@pytest.mark.parametrize("config", [MASKING, {}], ids=["masked", "unmasked"])
async def test_every_host_of_policy_masks_as_configured(world, config):
    await world.start(config | {"agent": {"gates": [POLICY | {"surfaces": ["message", "final"]}]}})
    world.model.replies(KEEPS_THE_RULE)
    for path in (in_a_chat, in_the_playground, hooks_test, one_question, from_python):
        world.model.asks.clear()
        await path(world)
        assert RULE in world.model.asks[0].system
        assert was_sent(world) == (not config), path.__name__
