"""The chat, the tools and the hooks get real values, and only those of their own conversation."""

import asyncio
import json
import subprocess
import sys

import pytest

from agent.masking import MASKING_FAILED
from gateway.config.settings import StorageSettings
from gateway.store import retention, sessions
from hooks.filters import REDACTED
from tests.fakes.model import Reply
from tests.gateway.chatting import ECHO, TOOLS, gate, in_group, shows, use
from tests.gateway.masking.planted import (
    ADDRESS,
    MASKING,
    PLACEHOLDER,
    SAID,
    WITH_API,
    over_http,
    placeholders,
    repeating,
)
from tests.gateway.world import OTHER_OWNER, merged
from tests.hooks.filters.samples import PRIVATE_KEY, noise
from tests.postgres import migrated

CARD = "4111111111111111"


@pytest.fixture(params=["sqlite", "postgres"])
async def stored(request, world):
    world.storage = migrated().url if request.param == "postgres" else None
    world.model.script = repeating
    return await world.start(MASKING | WITH_API)


async def placeholder_of(world, text=SAID, **how):
    await world.ask(text, **how)
    return placeholders(world.model.asks[-1])[-1]


async def test_previews_the_answer_and_history_have_the_real_value(each):
    await each.start(MASKING)
    go = asyncio.Event()
    each.model.script = lambda ask: Reply(pieces=[*ask.last_user, " Or ", go, "not."])
    await each.say(SAID)
    await shows(each, ADDRESS)
    go.set()
    await each.sees(f"{SAID} Or not.")
    assert "EMAIL" not in "".join(each.chat().shown)
    assert not await each.query("SELECT 1 FROM messages WHERE text LIKE ?", "%EMAIL%")


async def test_gates_see_the_value_and_filters_still_run_last(world):
    config, files = gate(f"return HookResult({CARD!r} in response, message='No card.')")
    await world.start(merged(MASKING | config, {"filters": {"pii": ["card"]}}), files)
    world.model.script = repeating
    assert await world.ask(f"Charge {CARD}.") == [f"Charge {REDACTED}."]


async def test_a_tool_gets_the_value_in_valid_json(world):
    await world.start(MASKING | {"agent": {"toolsets": ["files"]}})

    def save(ask):
        call = ("write_file", {"path": "key.pem", "content": placeholders(ask)[0]})
        return Reply("Saved.") if ask.after_tool else Reply(calls=[call])

    world.model.script = save
    await world.ask(f"Save this:\n{PRIVATE_KEY}")
    assert (world.home / "workspace/key.pem").read_text() == PRIVATE_KEY
    assert len({*placeholders(world.model.asks[-1])}) == 1


async def test_a_number_in_a_call_is_masked_and_the_other_arguments_stay(world):
    await world.start(MASKING, TOOLS)
    await use(world, "echo", card=int(CARD), cents=150, gift=True)
    [call] = world.model.asks[-1].messages[-2]["tool_calls"]
    [placeholder] = placeholders(world.model.asks[-1])
    arguments = json.loads(call["function"]["arguments"])
    assert arguments == {"card": placeholder, "cents": 150, "gift": True}


async def test_commentary_is_restored_message_by_message(world):
    await world.start(MASKING | {"model": {"protocol": "responses"}})
    world.model.script = lambda ask: Reply("See", commentary=[f"{ask.last_user} I", "One more"])
    assert await world.ask(SAID) == [f"{SAID} I", "One more", "See"]


async def test_a_stream_that_breaks_inside_a_placeholder_goes_on(world):
    await world.start(MASKING | WITH_API)

    def halves(ask):
        said = world.model.asks[0].last_user
        return Reply(said[18:]) if world.model.asks[1:] else Reply(said[:18], broken="reset")

    world.model.script = halves
    lines = (await over_http(world, SAID, stream=True)).splitlines()
    chunks = [json.loads(it[6:]) for it in lines if it.startswith("data: {")]
    assert "".join(it["choices"][0]["delta"].get("content") or "" for it in chunks) == SAID


@pytest.mark.parametrize("entry", [{}, {"provider": "anthropic"}])
async def test_reasoning_goes_back_as_the_model_wrote_it(world, entry):
    await world.start(MASKING | {"model": entry}, TOOLS)

    def thinking(ask):
        thought = f"Thinking of {placeholders(ask)[0]}"
        return Reply("Done.") if ask.after_tool else Reply(ask.last_user, ECHO, reasoning=thought)

    world.model.script = thinking
    await world.ask(SAID)
    first, second = world.model.asks
    assert f"Thinking of {placeholders(first)[0]}" in json.dumps(second.body)


async def test_encrypted_reasoning_still_goes_back_with_a_restored_answer(world):
    await world.start(MASKING | {"model": {"protocol": "responses"}})
    world.model.script = lambda ask: Reply(ask.last_user, reasoning="Hm.")
    assert await world.ask(SAID) == [SAID]
    await world.ask("again")
    assert "reasoning" in [item["type"] for item in world.model.asks[-1].body["input"]]


async def test_a_value_keeps_its_placeholder_so_the_prompts_prefix_stands(stored):
    placeholder = await placeholder_of(stored)
    await stored.restart()
    await stored.ask("And bob@example.org.")
    first, second = stored.model.asks
    assert (first.system, first.messages) == (second.system, second.messages[:1])
    assert placeholders(second)[:2] == [placeholder] * 2 != placeholders(second)[1:]


async def test_a_programs_conversation_keeps_its_placeholders_too(stored):
    assert ADDRESS in await over_http(stored, SAID)
    await over_http(stored, SAID, "Fine.", "again")
    [placeholder], again = map(placeholders, stored.model.asks)
    assert again == [placeholder]
    assert placeholder in await over_http(stored, placeholder)


async def test_anothers_placeholder_is_not_restored_and_confirms_no_guess(stored):
    placeholder = await placeholder_of(stored)
    assert await stored.ask(placeholder, OTHER_OWNER) == [placeholder]
    assert await placeholder_of(stored, user=OTHER_OWNER) != placeholder
    assert await stored.ask(placeholder, OTHER_OWNER) == [placeholder]
    assert await placeholder_of(stored, **in_group(stored)) != placeholder


async def test_a_summary_keeps_a_value_and_it_stays_masked_without_its_label(stored):
    password = noise(12)
    placeholder = await placeholder_of(stored, f"Use postgres://app:{password}@db/shop")
    stored.model.replies("Fine.")
    for text in ("So. " * 400, "And. " * 300):
        await stored.ask(text)
    stored.model.replies(f"The password is {placeholder}.")
    await stored.ask("/compress")
    await stored.restart()
    assert await stored.ask("What was it?") == [f"The password is {password}."]
    sent = json.dumps(stored.model.asks[-1].body)
    assert placeholder in sent and "postgres" not in sent and password not in sent


async def test_an_own_credential_is_never_restored(world):
    await world.start({"filters": {"mask": ["email"], "secrets": False}})
    world.model.script = repeating
    assert await world.ask("It is fake-model-key.") == [f"It is {REDACTED}."]
    assert not await world.query("SELECT 1 FROM masks")


async def test_deleting_a_session_erases_its_mapping(stored):
    placeholder = await placeholder_of(stored)
    [row] = await stored.query("SELECT * FROM sessions")
    await stored.node.services.db.write(sessions.delete, sessions.from_row(row))
    assert not await stored.query("SELECT 1 FROM masks")
    assert await placeholder_of(stored) != placeholder


async def test_a_value_expires_once_no_request_has_held_it_for_as_long_as_history(stored):
    await stored.ask("Ask bob@example.org.")
    await stored.ask("/new")
    await stored.ask(SAID)
    await stored.query("UPDATE masks SET at = at - ? RETURNING id", 10 * retention.DAY)
    await stored.ask("again")
    settings = StorageSettings(history_days=5)
    await stored.node.services.db.write(retention.prune, settings, stored.clock.now())
    assert await stored.query("SELECT value FROM masks") == [{"value": ADDRESS}]


async def test_masking_that_cannot_finish_sends_nothing_and_says_so(world):
    await world.start({"filters": {"mask": ["patterns"], "patterns": ["(a|aa)+b"]}})
    assert await world.ask("a" * 80 + "!b") == [MASKING_FAILED]
    assert not world.model.asks


async def test_the_model_is_told_of_placeholders_in_a_form_that_is_not_one(world):
    await world.start(MASKING)
    await world.ask("hi")
    [ask] = world.model.asks
    assert "placeholders" in ask.system and not PLACEHOLDER.search(ask.system)


def test_masking_that_is_not_configured_is_not_imported():
    program = "import sys, gateway.app, agent.api; print(*sys.modules)"
    assert "masking" not in subprocess.check_output([sys.executable, "-c", program], text=True)
