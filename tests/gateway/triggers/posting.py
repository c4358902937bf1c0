"""What the tests of triggers share: a config, and ways to post."""

import hmac
import secrets

import aiohttp

from tests.gateway.world import OWNER, merged

SECRET = "t" + secrets.token_hex(12)
PROMPT = "Say what broke."


def triggers(world, to=OWNER, **more):
    """The trigger `plain` posts its text as it is, and `ci` hands it to the agent."""
    entry = {"secret": SECRET, "to": f"{world.platform.name}:{to}"}
    return {"triggers": {"plain": entry, "ci": entry | {"prompt": PROMPT} | more}}


async def start(world, config=None, files=None, platform=None, **how):
    await world.start(merged(triggers(world, **how), config or {}), files, platform)


def signed(body, secret=SECRET):
    return {"X-Hub-Signature-256": "sha256=" + hmac.digest(secret.encode(), body, "sha256").hex()}


async def request(node, name, data, headers=None, token=SECRET):
    """Return the response, which has been read."""
    headers = ({"Authorization": f"Bearer {token}"} if token else {}) | (headers or {})
    url = f"http://127.0.0.1:{node.port}/triggers/{name}"
    async with aiohttp.request("POST", url, data=data, headers=headers) as response:
        response.answer = await response.json()
        return response


async def status(world, name, data, headers=None, **how):
    return (await request(world.node, name, data, headers, **how)).status


async def posted(world, name, data, headers=None, chat=OWNER):
    """Post, let all the work that it causes end, and return the chat's new messages."""
    before = len(world.chat(chat).texts)
    assert await status(world, name, data, headers) == 202
    await world.settled()
    return world.chat(chat).texts[before:]
