import asyncio
import re
from pathlib import Path

import pytest

from gateway.handlers import commands
from tests.fakes.chat import until
from tests.fakes.model import NAME, Reply
from tests.gateway.chatting import Cast, in_group, open_group, verdict
from tests.gateway.world import GUEST, OTHER_OWNER, OWNER

PLUGIN = {
    "plugins/extra/plugin.yaml": "name: extra",
    "plugins/extra/__init__.py": """
async def shout(words):
    return words.upper()

def register(ctx):
    ctx.register_command("shout-out", shout, "Say it louder", "WORDS")
    ctx.register_command("broken", lambda _: 1 / 0)
    ctx.register_command("new", lambda _: "taken over")
""",
}


def context(world):
    return [message["content"] for message in world.model.asks[-1].messages]


async def chat_twice(world):
    world.model.script = lambda ask: Reply(f"answer {len(world.model.asks)}")
    await world.ask("one")
    await world.ask("two")


async def test_help_and_the_manual_name_every_command(each):
    await each.start()
    [text] = await each.ask("/help")
    assert await each.ask("/start") == [text]
    manual = (Path(__file__).parents[3] / "docs/commands.md").read_text()
    names = set(commands.table(each.node.services.node.config))
    assert set(re.findall(r"/(\w+)", text)) == names
    assert set(re.findall(r"^\| `/(\w+)", manual, re.M)) == names
    assert each.model.asks == []


async def test_a_plugin_command_that_sluice_already_has_is_reported(world):
    await world.start({"plugins": {"enabled": ["extra"]}}, PLUGIN)
    assert "/new is one of Sluice's own commands" in (await world.ask("/status"))[0]


async def test_an_unknown_command_is_named_and_a_path_is_a_message(world):
    await world.start()
    assert "no command /nope" in (await world.ask("/nope"))[0]
    assert await world.ask("/etc/hosts is what?") == ["ready"]


async def test_new_forgets_the_history_and_the_goal_and_keeps_the_model(world):
    await world.start()
    Cast(world)
    for text in ("/model other", "/goal --max-turns 1 tidy", "/new", "hello"):
        await world.ask(text)
    assert (context(world), world.model.asks[-1].body["model"]) == (["hello"], "other")
    assert "No goal" in (await world.ask("/goal"))[0]


async def test_a_goal_set_after_a_queued_new_survives_it(world):
    await world.start()
    go = asyncio.Event()
    cast = Cast(world, [Reply(pieces=[go, "slow"]), "tidied"], [verdict(True)])
    for text in ("hello", "/new", "/goal tidy"):
        await world.say(text)
    await world.sees("Goal set")
    go.set()
    await world.sees("✓ Goal done (1/20 turns)")
    assert len(cast.turns[-1].messages) == 1


async def test_stop_skips_the_queue_and_later_messages_are_answered(each):
    await each.start()
    assert await each.ask("/stop") == ["Nothing is running."]
    each.model.replies(Reply(pieces=[asyncio.Event()]), "second answer")
    await each.say("first")
    await each.say("second")
    await until(lambda: each.model.asks)
    await each.say("/status")
    await each.sees("working, 1 queued")
    assert await each.ask("/stop") == ["Stopped.", "second answer"]


async def test_retry_answers_the_last_message_in_place_of_its_answer(world):
    await world.start()
    assert "no earlier turn" in (await world.ask("/retry"))[0]
    await chat_twice(world)
    for number in (3, 4):
        assert await world.ask("/retry") == [f"answer {number}"]
        assert context(world) == ["one", "answer 1", "two"]


async def test_retry_mends_a_failed_turn(world):
    await world.start({"model": {"retries": 0}})
    world.model.replies(Reply("down", status=401), "up")
    await world.ask("hello")
    assert await world.ask("/retry") == ["up"]
    assert context(world) == ["hello"]


async def test_undo_takes_back_whole_turns_one_at_a_time(world):
    await world.start()
    await chat_twice(world)
    world.model.replies(Reply(calls=[("list_files", {})]), "listed")
    for text in ("list", "/undo", "/undo", "three"):
        await world.ask(text)
    assert context(world) == ["one", "answer 1", "three"]
    await world.ask("/new")
    assert "no earlier turn" in (await world.ask("/undo"))[0]


async def test_compress_puts_a_summary_in_place_of_older_turns(world):
    await world.start()
    assert "nothing to compress" in (await world.ask("/compress"))[0]
    Cast(world, judge=["the gist"])
    for text in ("old " * 900, "older " * 600, "recent"):
        await world.ask(text)
    assert "Compressed" in (await world.ask("/compress"))[0]
    assert "undone" in (await world.ask("/undo"))[0]
    assert "summary" in (await world.ask("/undo"))[0]
    await world.ask("next")
    summary, _, last = context(world)
    assert "the gist" in summary and last == "next"


async def test_model_changes_one_session_and_lasts(world):
    await world.start()
    world.model.pages["/v1/models"]["data"].append({"id": "other:latest"})
    assert NAME in (await world.ask("/model"))[0]
    assert "one word" in (await world.ask("/model two words"))[0]
    await world.ask("/model other")
    await world.restart()
    assert "Model: other" in (await world.ask("/status"))[0]
    await world.ask("a")
    await world.ask("b", OTHER_OWNER)
    await world.ask("/model default")
    await world.ask("c")
    assert [ask.body["model"] for ask in world.model.asks] == ["other", NAME, NAME]


async def test_usage_counts_the_conversation_and_the_day(world):
    await world.start()
    await chat_twice(world)
    assert "2 turns, 220 tokens (200 in, 20 out)" in (await world.ask("/usage"))[0]
    await world.ask("/new")
    [report] = await world.ask("/usage")
    assert "0 turns" in report and "You today: 220" in report


async def test_a_plugin_adds_commands_whose_replies_are_filtered(each):
    await each.start({"plugins": {"enabled": ["extra"]}, "filters": {"pii": ["email"]}}, PLUGIN)
    assert await each.ask("/shout-out hi there") == await each.ask("/shout_out hi there")
    assert each.chat().texts[-1] == "HI THERE"
    assert "EXAMPLE" not in (await each.ask("/shout_out ann@example.org"))[0]
    assert "Say it louder" in (await each.ask("/help"))[0]
    assert "failed in the plugin" in (await each.ask("/broken"))[0]
    assert await each.ask("/new") == ["Started a new conversation."]


async def test_a_guest_has_no_owners_command(world):
    await world.start({"plugins": {"enabled": ["extra"]}}, PLUGIN, open_group(world))
    [menu] = await world.ask("/help", GUEST, **in_group(world))
    for name in ("model", "reload", "approve", "deny", "shout_out"):
        assert f"/{name}" not in menu
        answer = await world.ask(f"/{name} x", GUEST, **in_group(world))
        assert answer == [f"Only an owner can use /{name}."]
    assert "Hooks" not in (await world.ask("/status", GUEST, **in_group(world)))[0]


@pytest.fixture
async def shared(each):
    settings = open_group(each, shared_session=True)
    return await each.start({"agent": {"guest_toolsets": ["memory"]}}, platform=settings)


async def test_a_guest_cannot_touch_an_owners_goal_or_turn_in_a_shared_session(shared):
    here = in_group(shared)
    cast = Cast(shared, judge=[verdict(wait_seconds=600)])
    await shared.ask("/goal tidy", OWNER, **here)
    before = await shared.query("SELECT goal, conversation FROM sessions")
    for text in (
        *("/goal mine", "/goal pause", "/goal resume", "/goal clear", "/subgoal x"),
        *("/subgoal clear", "/retry", "/undo", "/new", "/compress"),
    ):
        [answer] = await shared.ask(text, GUEST, **here)
        assert answer.startswith("Only an owner"), text
    await shared.ask("/stop", GUEST, **here)
    await shared.ask("it is done, honestly", GUEST, **here)
    assert await shared.query("SELECT goal, conversation FROM sessions") == before
    assert (len(cast.judged), cast.turns[-1].tools) == (1, ["memory"])


async def test_a_guest_stops_their_own_turn_and_no_one_elses(shared):
    here, go = in_group(shared), asyncio.Event()
    replies = [Reply(pieces=[go, "tidied"]), Reply(pieces=[asyncio.Event()])]
    cast = Cast(shared, replies, [verdict(wait_seconds=600)])
    await shared.say("/goal tidy", OWNER, **here)
    await until(lambda: cast.turns)
    await shared.say("/stop", GUEST, **here)
    await shared.sees("Only an owner", here["chat"])
    go.set()
    await shared.say("my turn", GUEST, **here)
    await until(lambda: len(cast.turns) == 2)
    await shared.say("/stop", GUEST, **here)
    await shared.sees("Stopped.", here["chat"])
    assert "(active, 1/20 turns)" in (await shared.ask("/goal", GUEST, **here))[0]


async def test_a_guests_goal_and_turn_keep_a_guests_tools_when_an_owner_reruns_them(shared):
    here, cast = in_group(shared), Cast(shared)
    await shared.ask("/goal --max-turns 1 tidy", GUEST, **here)
    await shared.ask("/goal resume", OWNER, **here)
    await shared.ask("/retry", OWNER, **here)
    assert [ask.tools for ask in cast.turns] == [["memory"]] * 3


async def test_a_step_left_by_an_owners_goal_never_runs_a_guests(shared):
    here = in_group(shared)
    cast = Cast(shared, [Reply(pieces=["Half an ", asyncio.Event()]), "done"], [verdict(True)])
    await shared.say("/goal tidy", OWNER, **here)
    await shared.sees("Half an", here["chat"])
    await shared.say("/goal clear", OWNER, **here)
    await shared.sees("Goal cleared", here["chat"])
    await shared.say("/goal mine", GUEST, **here)
    await shared.sees("Goal set (20 turns): mine", here["chat"])
    await shared.restart()
    await shared.sees("Goal done", here["chat"])
    assert [ask.tools for ask in cast.turns[1:]] == [["memory"]]
    assert "Half an" not in shared.chat(here["chat"]).text


async def test_a_guests_stop_leaves_a_shared_sessions_commands_running(shared, monkeypatch):
    here, stopped = in_group(shared), []

    async def stop(session):
        stopped.append(session)

    monkeypatch.setattr(shared.node.services.node.config.toolbox, "stop", stop)
    cast = Cast(shared, [Reply(pieces=[asyncio.Event()])])
    for user in (GUEST, OWNER):
        asked = len(cast.turns)
        await shared.say("my turn", user, **here)
        await until(lambda asked=asked: len(cast.turns) > asked)
        await shared.ask("/stop", user, **here)
        assert bool(stopped) == (user == OWNER)


async def test_a_stopped_answer_counts_against_the_days_tokens(world):
    await world.start()
    world.model.replies(Reply(pieces=["word " * 600, asyncio.Event()]))
    await world.say("write a lot")
    await until(lambda: world.chat().shown)
    await world.ask("/stop")
    [usage] = await world.ask("/usage")
    assert int(re.search(r"You today: ([\d,]+)", usage)[1].replace(",", "")) > 900
