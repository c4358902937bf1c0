"""What the tests of masking share: the values, the config, and a model that repeats them."""

import json
import re

import aiohttp

from tests.fakes.model import Reply

NAME = "zelda.quist"
ADDRESS = f"{NAME}@example.org"
SAID = f"Write to {ADDRESS} today."
MASKING = {"filters": {"mask": ["secrets", "email", "card"]}}
API_KEY = "a-key-for-the-" + "chat-api"
WITH_API = {"platforms": {"api": {"keys": [{"key": API_KEY, "role": "owner"}]}}}
PLACEHOLDER = re.compile(r"(?:EMAIL|CARD|SECRET)_[0-9A-Z]{8}")


def placeholders(ask):
    return PLACEHOLDER.findall(json.dumps(ask.body))


def repeating(ask):
    """Say the last message again, a character at a time."""
    return Reply(pieces=[*ask.last_user])


async def over_http(world, *texts, stream=False):
    """Send a conversation whose roles alternate, and return the response's body."""
    roles = ["user", "assistant"] * len(texts)
    messages = [{"role": role, "content": text} for role, text in zip(roles, texts, strict=False)]
    async with aiohttp.request(
        "POST",
        f"http://127.0.0.1:{world.node.port}/v1/chat/completions",
        json={"messages": messages, "stream": stream},
        headers={"Authorization": f"Bearer {API_KEY}"},
    ) as response:
        assert response.status == 200
        return await response.text()
