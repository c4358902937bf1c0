import json

from hypothesis import given
from hypothesis import strategies as st

from agent.events import Compacted
from agent.messages import ToolCall, assistant_message, estimate_tokens, tool_message, user_message
from agent.providers.anthropic import AnthropicExchange
from agent.providers.base import Request
from agent.providers.chat_completions import ChatExchange
from agent.providers.history import normalize_history
from agent.settings import ModelEntry
from tests.agent.bench import chatter, is_summary, only_anthropic
from tests.fakes import anthropic_messages, chat_completions
from tests.fakes.model import Reply

CLOCK = [("clock", {})]


def small(script):
    return lambda ask: Reply("prompt is too long", status=400) if ask.size > 20_000 else script(ask)


async def test_a_long_history_is_summarised_before_it_overflows(bench):
    bench.configure(context_tokens=4000)
    bench.history = chatter(40)
    bench.fake.script = lambda ask: Reply("THE GIST" if is_summary(ask) else "ok")
    result = await bench.say("newest")
    assert "THE GIST" in result.messages[0]["content"]
    assert bench.fake.asks[-1].last_user == "newest"
    assert estimate_tokens(result.messages) < 2000
    assert result.usage.total_tokens == 110 * len(bench.fake.asks)


async def test_huge_tool_output_is_capped_and_shrunk_until_it_fits(bench, add_tool):
    add_tool("log", lambda args: "line\n" * 40_000)
    bench.fake.script = small(lambda ask: Reply("ok", [] if ask.after_tool else [("log", {})]))
    for _ in range(3):
        result = await bench.say("read the log")
        assert result.stop_reason == "answered"
        assert "characters truncated]" in result.messages[-2]["content"]


async def test_one_huge_message_is_clipped(bench):
    bench.fake.script = small(lambda ask: Reply("ok"))
    assert (await bench.say("first " + "字" * 300_000 + " last")).final_response == "ok"
    words = bench.fake.asks[-1].last_user.split()
    assert (words[0], words[-1]) == ("first", "last")


async def test_a_plugins_context_shrinks_with_the_rest(bench):
    bench.history = [user_message("hi") | {"native": {"context": "note " * 9000}}]
    bench.fake.script = small(lambda ask: Reply("ok"))
    assert (await bench.resume()).messages[0]["content"] == "hi"
    assert "truncated" in bench.fake.asks[-1].last_user


async def test_shrinking_in_vain_is_bounded_and_loses_no_history(bench):
    bench.history = chatter(40)
    bench.fake.replies(Reply("maximum context length", status=400))
    result = await bench.say()
    assert (result.stop_reason, result.messages[:-1]) == ("failed", chatter(40))
    assert len(bench.fake.asks) <= 11


async def test_a_text_only_model_answers_without_the_image_and_the_user_is_told(bench):
    bench.fake.script = lambda ask: Reply("ok", status=400 if "AAAA" in str(ask.body) else 200)
    result = await bench.say("what is this?", images=["data:image/png;base64,AAAA"])
    assert result.final_response == "ok" and "image" in result.notice
    assert (await bench.say()).notice == ""
    assert len(bench.fake.asks) == 3


async def test_a_message_that_the_provider_refuses_does_not_end_the_session(bench):
    bench.history = chatter(1)
    bench.fake.script = lambda ask: Reply("ok", status=400 if "POISON" in str(ask.body) else 200)
    assert (await bench.say("POISON")).stop_reason == "failed"
    assert len(bench.fake.asks) == 1
    result = await bench.say("hello")
    assert (result.final_response, result.messages[:2]) == ("ok", chatter(1))
    assert "set them aside" in result.notice and "set aside" in str(bench.fake.asks[-1].body)


async def test_each_request_begins_with_the_one_before(bench):
    bench.fake.replies(Reply("a", CLOCK, reasoning="hm"), "b", Reply(calls=CLOCK), "c")
    await bench.say()
    await bench.say()
    mark = ', "cache_control": {"type": "ephemeral"}'
    sent = [json.dumps([a.system, a.body["tools"], a.messages]) for a in bench.fake.asks]
    sent = [text.replace(mark, "")[:-2] for text in sent]
    assert all(map(str.startswith, sent[1:], sent))


@only_anthropic
async def test_thinking_is_replayed_until_what_precedes_it_changes(bench, add_tool):
    async def replayed(**options):
        bench.fake.replies(Reply(calls=CLOCK, reasoning=""), "ok")
        await bench.say(**options)
        return json.dumps(bench.fake.asks[-1].body).count("signature")

    assert [await replayed(), await replayed()] == [1, 2]
    assert await replayed(system_prompt="Another.") == 1
    add_tool("more", str)
    assert await replayed() == 1
    bench.configure(name="another")
    assert await replayed() == 1
    bench.history[0] = user_message("edited")
    assert await replayed() == 1
    assert bench.fake.asks[-1].body["system"][0]["cache_control"]
    assert not bench.seen(Compacted)


texts = st.sampled_from(["", " ", "text"])
calls = st.builds(
    ToolCall, st.sampled_from(["a", "b.c:0"]), texts, st.sampled_from(["", "{", "[]", "{}"])
)
messages = st.one_of(
    st.builds(user_message, texts, st.lists(st.just("data:image/png;base64,AA"), max_size=1)),
    st.builds(assistant_message, texts, st.lists(calls, max_size=2)),
    st.builds(tool_message, calls, texts, st.just("error")),
)


@given(st.lists(messages, max_size=8))
def test_any_history_becomes_one_that_providers_accept(history):
    request = Request("system", normalize_history(history))
    assert not any(chat_completions.faults(ChatExchange(ModelEntry(), {}).body(request)))
    assert not any(anthropic_messages.faults(AnthropicExchange(ModelEntry(), {}).body(request)))
