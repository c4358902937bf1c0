"""LaTeX in a running gateway: who gets symbols, and who gets the text as the model wrote it."""

import asyncio

import aiohttp

from tests.fakes.model import Reply
from tests.gateway.chatting import blocking, ends, shows

ANSWER = r"It is $\frac{a+b}{c}$, for $5 or $6."


async def test_a_chat_gets_symbols_in_the_preview_and_in_the_answer(each):
    await each.start()
    go = asyncio.Event()
    each.model.replies(Reply(pieces=[r"It is $\fr", "ac{a+b}{c}$, for $5 or so. ", go, "Done."]))
    await each.say("how much?")
    await shows(each, "(a+b)/c, for $5")
    await ends(each, go)
    assert each.chat().texts == ["It is (a+b)/c, for $5 or so. Done."]
    assert not any("\\fr" in text for text in each.chat().shown)


async def test_programs_get_the_latex(world):
    key = "a-key-for-" + "this-test"
    await world.start({"platforms": {"api": {"keys": [{"key": key}]}}})
    world.model.script = lambda _: Reply(ANSWER)
    url = f"http://127.0.0.1:{world.node.port}/v1/chat/completions"
    body = {"messages": [{"role": "user", "content": "how much?"}]}
    headers = {"Authorization": f"Bearer {key}"}
    async with aiohttp.request("POST", url, json=body, headers=headers) as response:
        assert (await response.json())["choices"][0]["message"]["content"] == ANSWER
    await world.stop()
    assert (await world.sluice("chat", "-q", "how much?"))[:2] == (0, f"{ANSWER}\n")


async def test_trying_a_hook_for_a_platform_converts_as_that_platform_does(world):
    world.configure(*blocking("BLUEBIRD"))
    for platform, verdict in (("discord", "block"), ("api", "pass")):
        arguments = ["guard", r"$\text{BLUE}\text{BIRD}$", "--platform", platform]
        _, out, _ = await world.sluice("hooks", "test", *arguments)
        assert out.startswith(f"gate guard: {verdict}")
