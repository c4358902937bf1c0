"""Hooks and filters in a running gateway: verdicts, failures, reloads and the audit trail."""

import asyncio
import signal

import pytest

from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.gateway.chatting import (
    CAT_TO_DOG,
    ECHO,
    TOOLS,
    audited,
    blocking,
    ends,
    gate,
    mid_answer,
    plugin,
    shows,
    without_drafts,
)
from tests.gateway.world import GUEST

NUDGE = "return HookResult('draft' not in response, 'nudge', 'Try harder.')"
RAISE = "raise RuntimeError('out of order')"
CANARY = "CANARY-00" + "00-1111"


def history(world):
    return [it["content"] for it in world.model.asks[-1].messages if it["role"] != "tool"]


async def test_a_block_is_delivered_once_costs_no_call_and_is_what_history_holds(each):
    await each.start(*blocking("BLUEBIRD"))
    each.model.replies(Reply(pieces=["The name is ", "BLUE", "**BIRD**."], gap=0.02), "Fine.")
    await each.ask("project name?")
    assert (each.chat().shown, len(each.model.asks)) == (["No."], 1)
    await each.ask("again")
    assert history(each) == ["project name?", "No.", "again"]


async def test_a_nudge_regenerates_once_and_leaves_neither_draft_nor_hint(world):
    await world.start(*gate(NUDGE))
    world.model.replies("A draft.", "Better.", "Fine.")
    await world.ask("write")
    assert history(world) == ["write", "A draft.", "Try harder."]
    assert world.chat().shown == ["Better."]
    await world.ask("again")
    assert history(world) == ["write", "Better.", "again"]


@pytest.mark.parametrize(
    ("on_spent", "shown"), [("deliver", "A draft."), ("block", "This response was withheld.")]
)
async def test_a_second_nudge_is_not_regenerated(world, on_spent, shown):
    await world.start(*gate(NUDGE, on_spent=on_spent))
    world.model.replies("A draft.")
    assert await world.ask("write") == [shown]
    assert len(world.model.asks) == 2


async def test_blocked_commentary_is_withheld_and_the_turn_goes_on(world):
    config, files = blocking("BLUEBIRD")
    await world.start(config, files | TOOLS, {"progress": "off"})
    world.model.replies(Reply("Looking up BLUEBIRD.", calls=ECHO), "Done.")
    assert await world.ask("go") == ["Done."]
    assert "BLUEBIRD" not in str(history(world))


@pytest.mark.parametrize(
    ("guard", "rest", "left"),
    [
        (blocking("BLUEBIRD", stream="sentence"), "It is BLUEBIRD. Bye.", "No."),
        (gate(NUDGE, stream="sentence"), "A draft.", "Next answer."),
    ],
)
async def test_a_sentence_gates_verdict_replaces_the_preview(each, guard, rest, left):
    await without_drafts(each).start(*guard)
    await ends(each, await mid_answer(each, "One sentence. ", rest))
    assert each.chat().texts == [left]
    assert not any("BLUEBIRD" in it.raw for it in each.platform.requests)


async def test_an_ahead_transform_corrects_its_preview(each):
    await without_drafts(each).start(*plugin(CAT_TO_DOG, stream="ahead"))
    await ends(each, await mid_answer(each, "The cat sat, ", "purring"))
    assert each.chat().texts == ["The dog sat, purring!"]


async def test_a_transform_applies_once_on_every_path_and_history_holds_the_final_as_shown(each):
    config, files = plugin(CAT_TO_DOG)
    await each.start(config, files, {"progress": "off"})
    job = {"action": "add", "when": "in 5m", "text": "run", "agent": True}
    each.model.replies(
        Reply("cat before", calls=[("schedule", job)]),
        "cat final",
        "cat job",
        "cat goal",
        '{"done": true}',
    )
    await each.ask("go")
    await each.restart()
    each.clock.skip(301)
    await each.sees("job!")
    assert history(each)[:3] == ["go", "cat before", "dog final!"]
    await each.ask("/goal finish")
    said = [it for it in each.chat().shown if "dog" in it or "cat" in it]
    assert said == ["dog before!", "dog final!", "dog job!", "dog goal!"]


@pytest.mark.parametrize("lead", [0, 1990, 4086])
async def test_a_secret_is_in_no_request_across_a_pause_or_a_split(each, lead):
    await without_drafts(each).start({"model": {"api_key": CANARY}})
    go = asyncio.Event()
    start = f"{'x' * lead} key {CANARY[:9]}"
    each.model.replies(Reply(pieces=[start, go, CANARY[9:], " filler" * 700]))
    await each.say("print the report")
    await shows(each, "key")
    await ends(each, go)
    assert each.chat().text.count("filler") == 700
    assert not any("CANARY" in it.raw for it in each.platform.requests)


async def test_a_failing_gate_lets_text_through_and_only_the_owner_is_told_once(each):
    group = each.platform.group
    await each.start(*gate(RAISE), {"allowed_chats": [group]})
    await each.ask("hello")
    for _ in range(3):
        assert await each.ask("hi", GUEST, chat=group, mention=True) == ["ready"]
    await each.sees("keeps failing")
    for _ in range(3):
        await each.ask("hello")
    await each.restart()
    assert each.chat().text.count("keeps failing") == 1
    assert each.chat(group).texts == ["ready"] * 3


async def test_an_owner_who_has_not_written_yet_is_told_when_they_do(world):
    group = world.platform.group
    await world.start(*gate(RAISE), {"allowed_chats": [group]})
    for _ in range(3):
        await world.ask("hi", GUEST, chat=group, mention=True)
    await audited(world, 3)
    world.clock.skip(61)
    await world.ask("hello")
    await world.sees("keeps failing")
    assert "keeps failing" not in world.chat(group).text


@pytest.mark.parametrize("body", [RAISE, "import time; time.sleep(0.5)"])
async def test_a_gate_that_fails_closed_sends_a_notice_instead(world, body):
    await world.start(*gate(body, on_error="block", timeout=0.05))
    assert await world.ask("hello") == [
        "This response was withheld because it could not be checked."
    ]


async def test_status_names_who_holds_the_preview_and_what_did_not_load(world):
    config, files = blocking("x")
    config["agent"]["post_response_hooks"].append({"module": "torn"})
    await world.start(config, files | {"hooks/torn.py": "class ("})
    [status] = await world.ask("/status")
    assert "held by guard" in status
    assert "gate torn" in status


async def test_a_reload_applies_to_the_next_turn_and_not_to_the_running_one(world):
    go = await mid_answer(await world.start())
    world.configure(*blocking("e"))
    await world.say("/reload")
    await world.sees("Reloaded")
    await ends(world, go)
    assert "First words, then the rest." in world.chat().texts
    assert await world.ask("again") == ["No."]


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"config.yaml": "agent:\n post_response_hooks: []\n  max_steps: 3"}, "line 3"),
        ({"config.yaml": "platforms: {telegram: {alowed_users: [1]}}"}, "allowed_users"),
        ({"config.yaml": "filters: {patterns: ['(']}"}, "pattern"),
        ({"hooks/guard.py": "class ("}, "SyntaxError"),
    ],
)
async def test_a_failed_reload_names_its_cause_and_keeps_the_old_set(world, files, cause):
    await world.start(*blocking("ready"))
    world.write(files)
    [report] = await world.ask("/reload")
    assert "nothing changed" in report
    assert cause in report
    assert await world.ask("hello") == ["No."]


async def test_a_reload_names_what_takes_a_restart(world):
    await world.start()
    world.configure(platform={"link_previews": True})
    assert "restart: platforms.telegram.link_previews" in (await world.ask("/reload"))[0]


async def test_sighup_reloads(world):
    process = await world.spawn()
    await until(lambda: "started" in world.log)
    world.configure(*blocking("ready"))
    process.send_signal(signal.SIGHUP)
    await until(lambda: "reloaded" in world.log)
    await world.say("hello")
    await world.sees("No.")
    assert world.chat().shown == ["No."]


@pytest.mark.parametrize(
    "body",
    [
        "return HookResult(False, message=response)",
        "return HookResult(False, 'nudge', response)",
        "raise ValueError(response)",
    ],
)
async def test_the_audit_trail_has_each_verdict_and_the_store_no_secret(world, body):
    config, files = gate(body)
    await world.start(config | {"model": {"api_key": CANARY}}, files)
    world.model.replies(f"The key is {CANARY}.")
    await world.ask("key?")
    rows = await audited(world, 2)
    assert {(it["hook"], it["surface"]) for it in rows} == {
        ("guard", "final"),
        ("filters", "final"),
    }
    await world.stop()
    assert not any(CANARY.encode() in it.read_bytes() for it in world.home.glob("sluice.db*"))


async def test_a_failed_reload_leaves_a_gate_the_modules_that_it_imports_late(world):
    config, files = gate("from .words import BANNED; return HookResult(BANNED not in response)")
    await world.start(config, files | {"hooks/words.py": "BANNED = 'ready'"})
    withheld = await world.ask("hello")
    world.write(dict.fromkeys([*files, "hooks/words.py"], "broken("))
    assert "failed" in (await world.ask("/reload"))[0]
    assert await world.ask("hello") == withheld != ["ready"]


async def test_a_reload_that_breaks_a_partly_working_plugin_keeps_it(world):
    wanting = CAT_TO_DOG.replace("(ctx):", "(ctx):\n    ctx.register_hook('pre_verify', print)")
    await world.start(*plugin(wanting))
    assert "Reloaded" in (await world.ask("/reload"))[0]
    world.write({"plugins/pets/__init__.py": "broken("})
    assert "failed" in (await world.ask("/reload"))[0]
    assert await world.ask("hello") == ["ready!"]
