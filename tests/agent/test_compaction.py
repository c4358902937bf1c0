"""Fitting a request loses as little as it can, and says what it lost."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent.goals import Goal
from agent.judge import judge
from agent.model_call import SUMMARISE_AT_MESSAGES
from hooks.clipping import clip, kept_and_whole
from hooks.outcome import CallEvidence, Origin
from tests.agent.bench import chatter, is_summary, only_openai
from tests.fakes.model import Reply

FAILURES = [
    Reply(status=401),
    Reply(status=503),
    Reply(" "),
    Reply("The gi", cut_off=True),
    Reply("The gi", broken="eof"),
    Reply("I'm sorry, but I can't help with that."),
]


def numbers(text):
    return [int(it.replace(",", "")) for it in re.findall(r"\d[\d,]*", text)]


def summaries(bench):
    return [ask for ask in bench.fake.asks if is_summary(ask)]


@pytest.mark.parametrize("failure", FAILURES)
async def test_a_failed_summary_leaves_a_history_that_fits_as_it_is(bench, failure):
    bench.configure(context_tokens=8000, retries=0)
    bench.history = chatter(44)
    steps = [Reply(calls=[("clock", {})]), Reply(calls=[("clock", {})]), Reply("ok")]
    bench.fake.script = lambda ask: failure if is_summary(ask) else steps.pop(0)
    result = await bench.say()
    assert (result.final_response, result.notice) == ("ok", "")
    assert result.messages[:88] == chatter(44)
    assert len(summaries(bench)) == 1


@only_openai
async def test_a_refusal_that_the_server_marks_is_no_summary(bench):
    bench.configure(context_tokens=8000)
    bench.history = chatter(44)
    refusal = {"choices": [{"delta": {"refusal": "Nein."}, "finish_reason": "stop"}]}
    bench.fake.replies(Reply(raw=[refusal]), "ok")
    assert (await bench.say()).messages[:-2] == chatter(44)


async def test_what_cannot_fit_without_a_summary_is_dropped_and_counted_for_both(bench):
    bench.configure(context_tokens=4000)
    bench.fake.script = lambda ask: Reply(status=401) if is_summary(ask) else Reply("ok")
    dropped = 0
    for _ in range(2):
        bench.history = bench.history + chatter(40)
        before = [it for it in bench.history if it in chatter(40) or it["content"] in "hello ok"]
        result = await bench.say()
        [count] = numbers(result.notice)
        dropped += count
        assert result.messages[2:-2] == before[count:] and len(before) - count > 30
        assert f"[{dropped} earlier messages" in str(bench.fake.asks[-1].body)


@pytest.mark.parametrize("letter", ["q", "字"])
async def test_a_long_message_keeps_what_fits_and_both_hear_the_true_counts(bench, letter):
    bench.configure(context_tokens=4096)
    result = await bench.say(letter * 54_000)
    sent = bench.fake.asks[-1].last_user
    assert numbers(result.notice) == [sent.count(letter), 54_000]
    assert numbers(sent) == [54_000 - sent.count(letter)]
    assert len(sent.encode()) > 8000


async def test_a_result_that_is_clipped_as_it_comes_is_said_after_the_answer(bench, add_tool):
    add_tool("log", lambda args: "§" * 100_000)
    bench.fake.replies(Reply(calls=[("log", {})]), "ok")
    result = await bench.say()
    assert numbers(result.notice) == [result.messages[-2]["content"].count("§"), 100_000]


@only_openai
async def test_a_summary_reads_all_of_a_history_that_takes_several_requests(bench):
    bench.configure(context_tokens=4000)
    bench.history = chatter(60)
    result = await bench.say()
    read = "".join(ask.last_user for ask in summaries(bench))
    assert all(f"question {n} " in read for n in range(50))
    assert "truncated" not in read and result.notice == ""


@only_openai
async def test_a_summary_of_only_a_part_says_so_to_both(bench):
    bench.configure(context_tokens=4000)
    bench.history = chatter(400)
    result = await bench.say()
    seen, whole = numbers(result.notice)
    assert seen == kept_and_whole("".join(ask.last_user for ask in summaries(bench)))[0]
    assert f"saw only {seen} of {whole} characters" in result.messages[0]["content"]


@only_openai
async def test_the_judges_evidence_fits_its_context_and_a_cut_is_said(bench):
    bench.configure(context_tokens=4000)
    calls = [CallEvidence("read", "", "ok", "§" * 30_000)]
    _, notice = await judge(
        bench.model, Goal(id="1", text="Read.", creator={}, began=0, max_turns=1), [], calls, 0
    )
    shown = bench.fake.asks[-1].last_user
    assert numbers(notice) == [shown.count("§"), 30_000]
    assert f"[{30_000 - shown.count('§')} characters truncated]" in shown
    assert bench.fake.asks[-1].size < 4000 * 3


@given(st.integers(0, 3000), st.lists(st.integers(1, 3000), max_size=4))
def test_a_marker_counts_all_that_is_missing_however_often_a_text_is_clipped(length, limits):
    text = "§" * length
    for limit in limits:
        text = clip(text, limit)
    assert kept_and_whole(text) == (text.count("§"), length)


@only_openai
@pytest.mark.parametrize("in_chat", [True, False])
async def test_a_chat_of_many_messages_is_summarised_though_it_fits(bench, in_chat):
    bench.history = chatter(SUMMARISE_AT_MESSAGES // 2)
    bench.fake.script = lambda ask: Reply("The gist." if is_summary(ask) else "ok")
    result = await bench.say(origin=Origin(in_chat=in_chat))
    assert (result.final_response, result.notice) == ("ok", "")
    assert len(summaries(bench)) == in_chat
    assert (len(result.messages) < SUMMARISE_AT_MESSAGES * 0.6) == in_chat
    assert result.messages[-102:-2] == chatter(SUMMARISE_AT_MESSAGES // 2)[-100:]


@only_openai
async def test_a_long_recent_message_costs_such_a_chat_none_of_its_newer_half(bench):
    past, half = chatter(SUMMARISE_AT_MESSAGES // 2), SUMMARISE_AT_MESSAGES // 2
    past[-2]["content"] = "A pasted report. " * 8000
    bench.history = list(past)
    bench.fake.script = lambda ask: Reply("The gist." if is_summary(ask) else "ok")
    result = await bench.say(origin=Origin(in_chat=True))
    assert len(summaries(bench)) == 1
    assert result.messages[2:-2] == past[half + 2 :]


@only_openai
async def test_a_summary_that_was_not_needed_is_not_tried_again_at_each_turn(bench):
    bench.history = past = chatter(SUMMARISE_AT_MESSAGES // 2)
    bench.fake.script = lambda ask: Reply(status=401) if is_summary(ask) else Reply("ok")
    for _ in range(3):
        result = await bench.say(origin=Origin(in_chat=True))
    assert result.messages[: len(past)] == past
    assert len(summaries(bench)) == 1
