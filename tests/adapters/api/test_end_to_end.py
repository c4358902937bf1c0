"""The official client against a running gateway."""

import asyncio
import base64
import json

import openai
import pytest

from tests.adapters.api.asking import PICTURE, ask, image, text_of, user
from tests.adapters.api.serving import GUEST, answer, either_way, read_until
from tests.fakes.model import Reply


@either_way
async def test_every_segment_arrives_once_with_its_tools_and_usage(start, model, stream):
    client = await start()
    model.replies(Reply("The **report**.", calls=[("echo", {})], reasoning="mulling"), "Done!")
    text, segments, wire = await answer(client, "report", stream)
    assert text == "The **report**.\n\nDone!"
    assert [(it["content"], it["tool_names"]) for it in segments] == [
        ("The **report**.", ["echo"]),
        ("Done!", []),
    ]
    assert "mulling" not in wire
    assert (await ask(client, "again")).usage.total_tokens == 110


async def test_text_streams_before_the_model_has_finished(start, model):
    client, rest = await start(), asyncio.Event()
    model.replies(Reply(pieces=["First words,\n\n", rest, "    then code"]))
    stream = await ask(client, "hello", stream=True)
    first = await read_until(stream, "First words")
    rest.set()
    assert first + text_of([it async for it in stream]) == "First words,\n\n    then code"


async def test_requests_side_by_side_each_get_their_own_answer(start, model):
    client = await start()
    model.script = lambda asked: Reply(f"re {asked.last_user}")
    answers = await asyncio.gather(*(answer(client, f"n{n}", n % 2 == 0) for n in range(20)))
    assert [text for text, *_ in answers] == [f"re n{n}" for n in range(20)]


async def test_the_model_reads_the_clients_history_and_no_earlier_request(start, model):
    client = await start()
    await ask(client, "forgotten")
    earlier = [{"role": "system", "content": "Be a pirate."}, user("one")]
    await ask(client, "three", *earlier, {"role": "assistant", "content": "two"})
    sent = json.dumps(model.asks[1].messages)
    assert sent.index("pirate") < sent.index("one") < sent.index("two") < sent.index("three")
    assert "forgotten" not in sent
    assert model.asks[1].system == model.asks[0].system


async def test_the_clients_history_is_not_recorded_as_said_again(start, world):
    await ask(await start(), "three", user("one"), {"role": "assistant", "content": "two"})
    recorded = await world.query("SELECT text FROM messages WHERE original = 1 ORDER BY id")
    assert [row["text"] for row in recorded] == ["three", "ready"]


async def test_an_inline_image_reaches_the_model(start, model):
    data = base64.b64encode(b"\x89PNG\r\n\x1a\n" + PICTURE).decode()
    await ask(await start(), [image(f"data:image/png;base64,{data}")])
    assert data in json.dumps(model.asks[0].messages)


async def test_a_guests_key_gets_no_tools_and_no_owners_command(start, model):
    owner = await start()
    guest = owner.with_options(api_key=GUEST)
    await ask(owner, "hello")
    await ask(guest, "hello")
    assert ("echo" in model.asks[0].tools, model.asks[1].tools) == (True, [])
    with pytest.raises(openai.BadRequestError, match="Only an owner"):
        await ask(guest, "/reload")
    with pytest.raises(openai.AuthenticationError):
        await ask(owner.with_options(api_key="wrong"), "hello")
    assert len(model.asks) == 2


@either_way
@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ({"agent": {"post_response_hooks": [{"module": "gate"}]}}, "Withheld."),
        (
            {"agent": {"post_response_hooks": [{"module": "gate", "stream": "sentence"}]}},
            "Withheld.",
        ),
        ({"plugins": {"enabled": ["mask"]}}, "Hi. See a bird.\n\nHi. See a bird."),
        (
            {"plugins": {"enabled": ["mask"], "entries": {"mask": {"stream": "ahead"}}}},
            "Hi. See a bird.\n\nHi. See a bird.",
        ),
        ({"filters": {"patterns": ["BLUEBIRD"]}}, "Hi. See ‹redacted›.\n\nHi. See ‹redacted›."),
    ],
    ids=["gate", "sentence gate", "transform", "ahead transform", "filter"],
)
async def test_a_marked_word_never_reaches_the_client(start, model, config, expected, stream):
    client, pieces = await start(**config), ["Hi. ", "See BLUE", "BIRD", "."]
    model.replies(
        Reply(pieces=pieces, calls=[("echo", {"word": "BLUEBIRD"})], gap=0.01),
        Reply(pieces=pieces, gap=0.01),
    )
    text, _, wire = await answer(client, "hello", stream)
    assert text == expected
    assert "BLUE" not in wire


async def test_a_nudged_draft_is_never_streamed(start, model):
    client = await start(agent={"post_response_hooks": [{"module": "gate"}]})
    model.replies(Reply(pieces=["A sloppy ", "draft."], gap=0.01), "A careful one.")
    text, _, wire = await answer(client, "hello", True)
    assert (text, "sloppy" in wire) == ("A careful one.", False)


async def test_a_reload_revokes_a_key_and_changes_a_role(start, world):
    client = await start()
    world.configure({"platforms": {"api": {"keys": [{"key": GUEST, "role": "owner"}]}}})
    await ask(client, "/reload")
    with pytest.raises(openai.AuthenticationError):
        await ask(client, "hello")
    assert "an owner" in (await answer(client.with_options(api_key=GUEST), "/status", False))[0]


async def test_every_command_answers_or_refuses(start):
    client = await start()
    listed, *_ = await answer(client, "/help", False)
    names = [line.split()[1] for line in listed.splitlines() if line.startswith("- /")]
    assert len(names) > 10
    for name in [*names, "/unknown"]:
        try:
            assert (await answer(client, name, True))[0]
        except openai.BadRequestError as refusal:
            assert refusal.code == "message_refused"


async def test_a_goal_keeps_its_request_open_until_it_is_done(start, model):
    client = await start()
    model.replies("One.", '{"done": false, "reason": "more"}', "Two.", '{"done": true}')
    text, segments, _ = await answer(client, "/goal count to two", True)
    assert text.index("One.") < text.index("Two.") < text.index("Goal done")
    assert [it["content"] for it in segments] == ["One.", "Two."]


async def test_a_call_that_needs_approval_is_denied_at_once(start, world, model):
    client = await start()
    model.replies(Reply(calls=[("risky", {}), ("risky", {"again": 1})]), "I may not.")
    assert (await answer(client, "try it", False))[0] == "I may not."
    assert "denied" in model.asks[1].messages[-1]["content"]
    assert not (world.home / "tools/ran").exists()
