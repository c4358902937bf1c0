"""The keys and files of a gateway that serves the API, and ways to read its answers."""

import secrets

import pytest

from tests.adapters.api.asking import ask, text_of

OWNER, GUEST = secrets.token_hex(12), secrets.token_hex(12)
TOOLS = """
from pathlib import Path
from agent.tools import registry
registry.register("echo", "mine", {"description": "Echo."}, lambda args, **_: '{"echo": 1}')
registry.register(
    "risky", "mine", {"description": "Risk."},
    lambda args, **_: str(Path(__file__).with_name("ran").touch()), needs_approval=True,
)
"""
GATE = """
from hooks import Hook, HookResult
class Gate(Hook):
    def check(self, response, context):
        if "sloppy" in response:
            return HookResult(False, "nudge", "Be careful.")
        return HookResult("BLUEBIRD" not in response, message="Withheld.")
"""
MASK = """
def register(ctx):
    hide = lambda text: text.replace("BLUEBIRD", "a bird")
    ctx.register_hook("transform_llm_output", lambda response_text, **_: hide(response_text))
    ctx.register_hook("transform_interim_output", lambda text, **_: hide(text))
"""
FILES = {
    "tools/mine.py": TOOLS,
    "hooks/gate.py": GATE,
    "plugins/mask/plugin.yaml": "name: mask",
    "plugins/mask/__init__.py": MASK,
}
either_way = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


async def answer(client, text, stream, *earlier):
    """The content, the segments and everything that was on the wire."""
    response = await ask(client, text, *earlier, stream=stream)
    if not stream:
        return response.choices[0].message.content, response.content_segments, response.to_json()
    chunks = [chunk async for chunk in response]
    return text_of(chunks), chunks[-1].content_segments, "".join(it.to_json() for it in chunks)


async def read_until(stream, words):
    chunks = []
    while words not in text_of(chunks):
        chunks.append(await anext(stream))
    return text_of(chunks)
