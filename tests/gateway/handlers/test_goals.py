"""How a goal runs by itself: its turns, its judge, its budgets and what it outlasts."""

import asyncio
import re
import sys

import pytest

from tests.fakes.chat import until
from tests.fakes.model import NAME, Reply
from tests.gateway.chatting import DOG_FILES, WITH_DOG, Cast, verdict
from tests.gateway.handlers.goals import DONE, GO_ON

COUNTED = [str(number) for number in range(1, 11)]


def count(ask):
    return str(1 + sum(message["role"] == "assistant" for message in ask.messages))


def judge_count(ask):
    return verdict(ask.last_user.endswith("\n10"))


def seconds_passed(ask):
    return int(re.search(r"(\d+) seconds later", ask.last_user)[1])


async def test_count_takes_one_number_a_turn_and_ends(each):
    await each.start()
    cast = Cast(each, count, judge_count)
    _, *numbers, _, last = await each.ask("/goal count to 10")
    assert (numbers, last) == (COUNTED, "✓ Goal done (10/20 turns): count to 10")
    assert len(cast.judged) == 10
    assert cast.turns[0].last_user == "count to 10"
    assert await each.ask("/goal") == await each.ask("/goal status") == [last]


async def test_wait_spends_nothing_until_its_time_even_across_a_restart(world):
    await world.start()
    cast = Cast(world, judge=lambda ask: verdict(seconds_passed(ask) >= 120, wait_seconds=120))
    assert (await world.ask("/goal wait two minutes"))[-1].startswith("⏳ Goal waiting until")
    world.clock.skip(60)
    await world.restart()
    assert await world.ask("how are you?") == ["step 2"]
    [status] = await world.ask("/goal")
    assert status.startswith("⊙ Goal (active, 1/20 turns): wait two minutes\n⏳")
    assert len(cast.judged) == 1
    world.clock.skip(60)
    await world.sees("✓ Goal done (2/20 turns): wait two minutes")


async def test_wait_works_with_a_judge_that_knows_only_done(world):
    def take_a_while(ask):
        world.clock.skip(45)
        return count(ask)

    await world.start()
    Cast(world, take_a_while, lambda ask: verdict(seconds_passed(ask) >= 120))
    assert (await world.ask("/goal wait"))[-1] == "✓ Goal done (3/20 turns): wait"


async def test_the_agent_sees_only_ordinary_messages(world):
    await world.start()
    cast = Cast(world, judge=[verdict(reason="the sink is full"), DONE])
    await world.ask("hello")
    await world.ask("/goal tidy")
    plain, _, continued = cast.turns
    assert (continued.system, continued.body["tools"]) == (plain.system, plain.body["tools"])
    assert "tidy" in continued.last_user and "the sink is full" in continued.last_user


async def test_the_judge_sees_every_segment_as_delivered_and_each_turn_passes_the_pipeline(world):
    await world.start(WITH_DOG | {"filters": {"patterns": ["plum-[0-9]{2}"]}}, DOG_FILES)
    report = Reply("A report on plum-42.", calls=[("list_files", {})])
    cast = Cast(world, [report, "one cat", "two cats"], [verdict(), verdict(True, "cat plum-42")])
    texts = await world.ask("/goal report")
    assert {"one dog!", "two dogs!"} <= set(texts)
    assert not re.search("cat|plum-42", "".join(world.chat().shown))
    evidence = cast.judged[0].last_user
    assert all(it in evidence for it in ("Goal: report", "A report on", "one dog!", "list_files"))
    assert "plum-42" not in evidence


@pytest.mark.parametrize("entry", [False, True])
async def test_the_judge_is_the_sessions_model_unless_another_is_named(world, entry):
    await world.start()
    await world.ask("/model chosen")
    cast = Cast(world, judge=[DONE])
    await world.ask("/goal one")
    strict = {"provider": "anthropic", "name": "strict", "base_url": world.url, "api_key": "k"}
    world.configure({"goals": {"judge": strict if entry else "strict"}})
    await world.ask("/reload")
    assert (await world.ask("/goal two"))[-1] == "✓ Goal done (1/20 turns): two"
    assert [ask.body["model"] for ask in cast.judged] == ["chosen", "strict"]


async def test_a_verdict_inside_reasoning_does_not_count(world):
    await world.start()
    Cast(world, judge=[f"<think>{DONE}</think>hmm", f"<think>{verdict()}</think>```{DONE}```"])
    assert (await world.ask("/goal x"))[-1] == "✓ Goal done (2/20 turns): x"


@pytest.mark.parametrize("option", ["--max-turns 3", "—max-turns 3", "–max-turns=3"])
async def test_at_the_budget_it_pauses_with_no_wrap_up_even_if_the_reply_repeats(world, option):
    await world.start()
    cast = Cast(world, ["working"])
    texts = await world.ask(f"/goal {option} tidy")
    assert texts[1:] == [*["working"] * 3, f"⏸ Goal paused — 3/3 turns used. {GO_ON}"]
    assert (len(cast.turns), len(cast.judged), cast.turns[0].last_user) == (3, 3, "tidy")
    assert (await world.ask("/goal resume"))[0] == "⊙ Goal (active, 0/3 turns): tidy"
    assert len(cast.turns) == 6


async def test_the_default_budget_is_twenty_turns_and_a_token_budget_stands_beside_it(world):
    await world.start()
    Cast(world)
    assert (await world.ask("/goal a"))[-1] == f"⏸ Goal paused — 20/20 turns used. {GO_ON}"
    last = (await world.ask("/goal --max-tokens 300 b"))[-1]
    assert last == f"⏸ Goal paused — 440/300 tokens used. {GO_ON}"


@pytest.mark.parametrize(
    ("agent", "judge", "reason", "judged"),
    [
        (["Finished."], [Reply("no", status=400)], "judge call failed", 3),
        (["Finished."], ["I suppose so"], "could not be parsed", 3),
        (None, ["?", "?", verdict(), "?"], "could not be parsed", 6),
        (["Finished."], [verdict()], "same reply", 3),
        ([""], [DONE], "empty", 0),
        ([Reply("no", status=400)], [DONE], "failed", 0),
    ],
)
async def test_a_runaway_pauses_with_one_notice_and_can_resume(world, agent, judge, reason, judged):
    await world.start()
    cast = Cast(world, agent, judge)
    [notice] = [text for text in await world.ask("/goal haiku") if text.startswith("⏸")]
    assert notice.startswith("⏸ Goal paused — ") and reason in notice
    assert len(cast.judged) == judged
    Cast(world, judge=[DONE])
    assert (await world.ask("/goal resume"))[-1] == "✓ Goal done (1/20 turns): haiku"


async def test_a_claim_after_a_failed_call_is_not_enough_however_often_it_is_made(world):
    await world.start()
    world.write({"workspace/list.txt/in-the-way": ""})
    fail, succeed = (
        Reply(calls=[("write_file", {"path": path, "content": "a"})]) for path in ("list.txt", "b")
    )
    Cast(
        world,
        [fail, "Saved.", "Really saved.", succeed, "Saved now."],
        lambda ask: verdict('"error"' not in ask.last_user),
    )
    assert (await world.ask("/goal save a list"))[-1] == "✓ Goal done (3/20 turns): save a list"


async def test_a_blocked_goal_pauses_and_asks_the_user(world):
    await world.start(platform={"progress": "off"})
    Cast(world, judge=[verdict(reason="Which folder?", blocked=True)])
    *_, question, notice = await world.ask("/goal tidy")
    assert question == "Judge: Which folder?"
    assert notice.startswith("⏸ Goal paused — blocked")


async def test_after_kill_9_in_a_turn_and_in_a_verdict_no_turn_counts_twice(world):
    never = Reply(pieces=[asyncio.Event()])
    cast = Cast(
        world,
        lambda ask: never if len(cast.turns) == 2 else count(ask),
        lambda ask: never if len(cast.judged) == 2 else verdict(ask.last_user.endswith("\n3")),
    )
    await world.spawn(platform={"progress": "off"})
    await world.say("/goal count")
    for asks in (cast.turns, cast.judged):
        await until(lambda asks=asks: len(asks) == 2)
        await world.kill()
        await world.spawn()
    await world.sees("✓ Goal done (3/20 turns): count")
    assert (len(cast.turns), len(cast.judged)) == (4, 4)
    assert list(dict.fromkeys(it for it in world.chat().texts if it.isdigit())) == ["1", "2", "3"]


async def test_the_check_runs_goals_in_the_terminal_against_the_homes_model(world):
    world.configure()
    world.model.script = lambda ask: Reply(
        judge_count(ask) if ask.system.startswith("You judge") else count(ask)
    )
    check = await asyncio.create_subprocess_exec(
        sys.executable, "-m", "checks.goals", env=world.env, stdout=asyncio.subprocess.PIPE
    )
    world.processes.append(check)
    out = (await check.communicate())[0].decode()
    assert [line for line in out.splitlines() if line.isdigit()] == COUNTED * 2
    assert "count held" in out
    assert "wait FAILED" in out  # this judge says done too soon
    assert check.returncode == 1
    assert {ask.body["model"] for ask in world.model.asks} == {NAME}
    assert not (world.home / "sluice.db").exists()


async def test_a_goal_whose_turn_breaks_stays_paused(world, monkeypatch):
    await world.start()
    monkeypatch.setattr("gateway.handlers.turn.run_turn", None)
    said = await world.ask("/goal tidy")
    assert sum("Goal paused" in text for text in said) == 1
    assert "(paused" in (await world.ask("/goal"))[0]
