"""Connects a gateway to a real model, and talks to it at a CPU's pace."""

import asyncio

from tests.gateway.world import merged

FRANCE = "What is the capital of France?"
PROTOCOLS = {
    "chat": {"provider": "openai", "protocol": "chat"},
    "responses": {"provider": "openai", "protocol": "responses"},
    "messages": {"provider": "anthropic"},
}


def behind(server, model, protocol):
    """The `model` section for a server."""
    return {"name": model.name, "base_url": f"{server.url}/v1", **PROTOCOLS[protocol]}


def embedded(name=""):
    """The `model` section for the embedded engine."""
    return {"provider": "local", "name": name, "base_url": None, "api_key": None}


async def start(world, model, toolsets=None, files=None):
    """Start the gateway, with the default toolsets unless others are named."""
    # Without retries, a call that fails once fails the check.
    steady = {"max_tokens": 60, "timeout": 600, "retries": 0, "extra_body": {"temperature": 0}}
    agent = {} if toolsets is None else {"toolsets": toolsets}
    await world.start({"model": merged(steady, model), "agent": agent}, files)


async def ask(world, text, **how):
    """Send a message, require that its turn succeeds, and return the messages that it caused."""
    chat, turns = world.chat(), "SELECT outcome FROM turns ORDER BY at"
    messages_before, turns_before = set(chat.messages), len(await world.query(turns))
    await world.say(text, **how)
    while len(ended := await world.query(turns)) == turns_before:  # noqa: ASYNC110 - no event
        await asyncio.sleep(0.05)
    await world.settled()
    new = [it.text for key, it in chat.messages.items() if key not in messages_before]
    assert ended[-1]["outcome"] == "answered", new
    return new


async def answers(world):
    """What the model has said, as the history holds it."""
    rows = await world.query("SELECT text FROM messages WHERE role = 'assistant' ORDER BY id")
    return [row["text"] for row in rows]


async def tool_results(world):
    rows = await world.query("SELECT text FROM messages WHERE role = 'tool' ORDER BY id")
    return [row["text"] for row in rows]
