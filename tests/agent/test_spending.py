"""The tokens of a call count even if the call comes to nothing."""

import asyncio

import pytest

from tests.agent.bench import chatter, is_summary, only_anthropic
from tests.fakes.chat import until
from tests.fakes.model import NAME, Reply

WORDS = "word " * 600  # 1,000 tokens by the estimate


@pytest.mark.parametrize("how", ["reset", "error"])
async def test_a_broken_attempt_counts_beside_its_retry(bench, how):
    bench.fake.replies(Reply(pieces=[WORDS], broken=how, gap=0.01), "ok")
    result = await bench.say()
    assert (result.final_response, result.usage.output_tokens) == ("ok", 1010)
    assert result.usage.input_tokens > 100


async def test_a_call_that_stalls_counts_and_one_that_is_refused_does_not(bench):
    bench.configure(retries=0)
    bench.fake.replies(Reply(status=503), Reply(pieces=[asyncio.Event()]))
    refused = await bench.say()
    bench.configure(timeout=0.2, retries=0)
    stalled = await bench.say()
    assert refused.stop_reason == stalled.stop_reason == "failed"
    assert refused.usage.total_tokens == 0 < stalled.usage.input_tokens


async def test_a_cancelled_call_leaves_its_tokens_on_the_meter(bench):
    bench.fake.replies(Reply(pieces=[WORDS, asyncio.Event()]))
    turn = asyncio.create_task(bench.say())
    await until(lambda: bench.live)
    turn.cancel()
    await asyncio.wait([turn])
    assert bench.model.meter.take().output_tokens == 1000


async def test_a_call_is_kept_with_the_name_that_its_server_stated(bench):
    bench.configure(name="an-alias")
    await bench.say()
    [call] = bench.model.meter.calls.values()
    assert call.stated in (NAME, "m")  # as the fake of each protocol has it
    assert call.model == "an-alias"  # since the fake is a local server


@only_anthropic
async def test_what_the_server_stated_before_the_break_is_preferred_to_an_estimate(bench):
    bench.configure(retries=0)
    bench.fake.replies(Reply("Half", broken="error"))
    assert (await bench.say(WORDS)).usage.input_tokens == 100


async def test_a_summary_that_is_thrown_away_counts(bench):
    bench.configure(context_tokens=8000)
    bench.history = chatter(44)
    bench.fake.script = lambda ask: Reply("ok", cut_off=is_summary(ask))
    assert (await bench.say()).usage.total_tokens == 220
