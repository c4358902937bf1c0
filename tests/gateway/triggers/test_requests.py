import gzip
import json
from urllib.parse import urlencode

import pytest

from gateway.config import ConfigError, load_config
from gateway.inbound.post_body import read_body
from gateway.inbound.triggers import DELIVERY_HEADERS, MAX_BYTES
from gateway.store.database import StoreError
from tests.fakes.model import Reply
from tests.gateway.triggers.posting import SECRET, posted, request, signed, start, status, triggers

JSON, FORM = "application/json", "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data; boundary=b"
PART = '--b\r\nContent-Disposition: form-data; name="{}"\r\n\r\n{}\r\n'


async def test_only_the_secret_or_a_signature_by_it_admits_a_post(world):
    await start(world)
    for wrong in (None, "wrong", SECRET[:-1], SECRET + "x", "é"):
        assert await status(world, "plain", b"no", token=wrong) == 401
    for headers in (signed(b"another body"), signed(b"no", "wrong"), {"Authorization": SECRET}):
        assert await status(world, "plain", b"no", headers, token=None) == 401
    assert await status(world, "other", b"no") == 404
    assert await status(world, "plain", b"signed", signed(b"signed"), token=None) == 202
    await posted(world, "plain", f"it is {SECRET}")
    assert world.chat().texts == ["signed", "it is ‹redacted›"]


async def test_a_repeat_is_dropped_for_each_trigger_and_across_a_restart(world):
    await start(world)
    for header in DELIVERY_HEADERS:
        assert await posted(world, "plain", header, {header: f"id of {header}"}) == [header]
    await world.restart()
    for header in DELIVERY_HEADERS:
        repeat = await request(world.node, "plain", "again", {header: f"id of {header}"})
        assert (repeat.status, repeat.answer) == (200, {"status": "duplicate"})
    assert await status(world, "ci", "other", {header: f"id of {header}"}) == 202
    for _ in range(2):
        await posted(world, "plain", "no id")
    assert (world.chat().text.count("no id"), world.chat().text.count("again")) == (2, 0)


async def test_only_accepted_posts_use_up_the_rate_and_a_refused_one_can_come_again(world):
    await start(world, {"limits": {"messages_per_minute": 2}})
    world.clock.skip(60 - world.clock.now() % 60)
    for _ in range(3):
        assert await status(world, "plain", "no", token="wrong") == 401
    sent = [await status(world, "plain", it, {"Idempotency-Key": it}) for it in "aabca"]
    assert sent == [202, 200, 202, 429, 200]
    assert 0 < int((await request(world.node, "plain", "d")).headers["Retry-After"]) <= 60
    world.clock.skip(60)
    await posted(world, "plain", "c", {"Idempotency-Key": "c"})
    assert world.chat().texts == ["a", "b", "c"]


async def test_a_trigger_cannot_pile_up_work_while_the_model_is_down(world):
    await start(world, {"limits": {"queued_messages": 2}})
    world.model.replies(Reply("down", status=503))
    for _ in range(2):
        await posted(world, "ci", "failed")
    assert await status(world, "ci", "failed") == 429
    assert await posted(world, "plain", "another trigger") == ["another trigger"]


async def test_what_is_too_large_or_unreadable_is_refused_with_its_cause(world):
    async def unannounced():
        yield b"x" * (MAX_BYTES + 1)

    await start(world, {"limits": {"message_chars": 100}})
    zipped = {"Content-Encoding": "gzip"}
    for data, headers, code, cause in [
        (unannounced(), {}, 413, "1,048,576 bytes"),
        (gzip.compress(b"x" * (MAX_BYTES + 1)), zipped, 413, "1,048,576 bytes"),
        ("x" * 101, {}, 413, "100 characters"),
        (" \n", {}, 400, "empty"),
        (b"\xff\xd8\xff", {}, 400, "not text"),
        ("x", {"Content-Type": "text/plain; charset=none"}, 400, "not text"),
        ("{", {"Content-Type": JSON}, 400, "not valid JSON"),
        ("[" * 100_000, {"Content-Type": JSON}, 400, "not valid JSON"),
        (PART.format("text", "cut"), {"Content-Type": MULTIPART}, 400, "multipart"),
        (PART.format("a", 1) * 1002, {"Content-Type": MULTIPART}, 400, "1,000 fields"),
        ("a=1&" * 1001, {"Content-Type": FORM}, 400, "1,000 fields"),
    ]:
        response = await request(world.node, "plain", data, headers)
        assert (response.status, cause in response.answer["error"]) == (code, True), cause
    assert await world.query("SELECT * FROM sessions") == []


async def test_a_post_that_cannot_be_stored_is_not_confirmed(world, monkeypatch):
    async def failing(*_, **__):
        raise StoreError("gone")

    await start(world)
    with monkeypatch.context() as patch:
        patch.setattr(world.node.services.db, "_write", failing)
        assert await status(world, "plain", "hi", {"Idempotency-Key": "1"}) == 503
    assert await posted(world, "plain", "hi", {"Idempotency-Key": "1"}) == ["hi"]


@pytest.mark.parametrize(
    ("kind", "body", "text"),
    [
        ("", "**done**", "**done**"),
        ("text/plain; charset=latin-1", "é".encode("latin-1"), "é"),
        (JSON, json.dumps({"text": "é\n\ud83d"}), "é\n\ufffd"),
        (JSON, '"bare"', "bare"),
        (JSON, '{"text": "a", "level": 2}', '```\n{"text": "a", "level": 2}\n```'),
        (JSON, r'{"to": "a\u0040b\nc\\n\""}', '```\n{"to": "a@b\nc\\\\n\\""}\n```'),
        (FORM, "text=a+b%21", "a b!"),
        (FORM, "job=nightly&state=", "job: nightly\nstate: "),
        (FORM, urlencode({"payload": '{"a": 1}'}), '```\n{"a": 1}\n```'),
        (FORM, "1 + 1 = 2 & 100% sure", "1 + 1 = 2 & 100% sure"),
        (FORM, '{"message": "from curl"}', "from curl"),
        (FORM, "exit=1 in the C++ build", "exit=1 in the C++ build"),
        (FORM, "text=typed as it is", "typed as it is"),
        (FORM, "[ci] failed", "[ci] failed"),
        (MULTIPART, PART.format("a", "é") + PART.format("b", 2) + "--b--\r\n", "a: é\nb: 2"),
    ],
)
def test_each_kind_of_body_becomes_text(kind, body, text):
    assert read_body(body if isinstance(body, bytes) else body.encode(), kind) == text


async def test_a_reload_adds_a_trigger_changes_its_secret_and_removes_it(world):
    await world.start()
    rotated = triggers(world, secret="new" + SECRET)
    for config, expected in ((None, 404), (triggers(world), 202), (rotated, 401), (None, 404)):
        world.configure(config)
        await world.node.reload()
        assert await status(world, "ci", "hi") == expected


@pytest.mark.parametrize(
    ("entry", "cause"),
    [
        ({"to": "1234"}, r"config.yaml.*triggers.ci.to is written PLATFORM:ID"),
        ({"to": "telegramm:1234"}, "where PLATFORM is .*telegram"),
        ({"to": "api:1"}, "is written PLATFORM:ID"),
        ({"to": "telegram:@ann"}, "numeric ids"),
        ({"to": "discord:1234"}, "discord, which is not connected"),
        ({"to": None}, "needs 'to'"),
        ({"secret": " "}, "secret"),
        ({"prompt": "", "toolsets": ["web"]}, "toolsets need a prompt"),
    ],
)
async def test_a_mistake_in_a_trigger_is_named(world, entry, cause):
    config = triggers(world)
    config["triggers"]["ci"] |= entry
    world.configure(config)
    with pytest.raises(ConfigError, match=cause):
        load_config(world.home)
