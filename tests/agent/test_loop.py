import asyncio
import json

import pytest

from agent import ContentSegment, ConversationResult
from agent.events import Discarded, Responded, Steered, ToolFinished
from agent.messages import ToolCall, assistant_message, tool_message, user_message
from agent.tools import ToolOutput, registry, tool
from agent.turn import close_turn, open_turn
from hooks.filters import REDACTED
from hooks.outcome import Origin
from tests.agent.bench import only_openai
from tests.fakes.chat import until
from tests.fakes.model import Reply

CLOCK = [("clock", {})]
SECRET = "ghp_" + "a1B2" * 9
IMAGE = "data:image/png;base64,AAAA"


async def test_text_beside_a_call_and_the_final_text_both_arrive(bench):
    bench.fake.replies(Reply("Soup, then salad.", CLOCK), "Saved.")
    result = await bench.say()
    assert result.content_segments == [
        ContentSegment("Soup, then salad.", True, 1, ["clock"]),
        ContentSegment("Saved.", False),
    ]
    assert (result["final_response"], result.total_turns) == ("Saved.", 2)
    assert (result.usage.total_tokens, result.model_used) == (220, "m")
    assert [(call.name, call.outcome) for call in result.tool_calls] == [("clock", "ok")]


async def test_commentary_stays_when_the_next_call_fails(bench):
    bench.fake.replies(Reply("Soup.", CLOCK), Reply(status=500))
    result = await bench.say()
    assert [segment.content for segment in result.content_segments] == ["Soup."]
    assert (result.stop_reason, result.final_response) == ("failed", "")


async def test_an_empty_answer_is_retried_and_commentary_never_stands_in(bench):
    bench.fake.replies(Reply("Looking.", CLOCK), "", " \n", "<think>hm</think>")
    result = await bench.say()
    assert (result.stop_reason, result.final_response, result.total_turns) == ("empty", "", 4)
    bench.fake.replies("", "Here.")
    assert (await bench.say()).final_response == "Here."


async def test_a_runaway_turn_ends_with_a_notice_and_the_session_goes_on(bench):
    bench.fake.replies(Reply(calls=CLOCK))
    result = await bench.say(max_steps=3)
    assert (result.stop_reason, len(bench.fake.asks)) == ("step_limit", 3)
    assert bench.seen(Responded)[-1].progress.text == "🔧 `clock` ×3"
    bench.fake.replies("ok")
    assert (await bench.say()).final_response == "ok"


async def test_bad_calls_go_back_as_errors_and_never_show(bench):
    bench.fake.replies(Reply(calls=[("made up!", {}), ("clock", "{oops")]), "ok")
    result = await bench.say()
    assert [call.outcome for call in result.tool_calls] == ["error", "error"]
    assert bench.seen(Responded)[0].progress.text == "🔧 `clock`"
    assert result.final_response == "ok"


@pytest.mark.parametrize("arguments", ["", '{"zone": "Eur'])
async def test_a_call_cut_off_does_not_run_and_its_text_is_kept(bench, arguments):
    bench.fake.replies(Reply("A report.", [("clock", arguments)], cut_off=True), "Sorry.")
    result = await bench.say()
    assert result.content_segments[0].content == "A report."
    assert "did not run" in result.messages[2]["content"]


async def test_an_answer_cut_off_is_delivered_with_a_notice(bench):
    bench.fake.replies(Reply("One, two", cut_off=True))
    result = await bench.say()
    assert result.final_response == "One, two"
    assert "token limit" in result.notice


async def test_calls_run_together_report_early_and_end_with_the_turn(bench):
    running = []

    @tool
    async def wait():
        running.append(1)
        try:
            await asyncio.Event().wait()
        finally:
            running.pop()

    bench.fake.replies(Reply(calls=[*CLOCK, ("wait", {}), ("wait", {})]))
    turn = asyncio.create_task(bench.say())
    await until(lambda: len(running) == 2 and bench.seen(ToolFinished))
    turn.cancel()
    await asyncio.wait([turn])
    await until(lambda: not running)
    bench.fake.replies("ok")
    assert (await bench.say()).final_response == "ok"


async def test_a_resumed_turn_never_reruns_a_call(bench, add_tool):
    ran = []
    add_tool("pay", ran.append)
    calls = [ToolCall("a", "pay", "{}"), ToolCall("b", "pay", "{}")]
    bench.history = [user_message("pay"), assistant_message("", calls)]
    bench.history.append(tool_message(calls[0], "paid", "ok"))
    result = await bench.resume(steps=1, nudge="HINT")
    assert (ran, [call.outcome for call in result.tool_calls]) == ([], ["unknown"])
    assert json.dumps(bench.fake.asks[0].body).count("outcome unknown") == 1
    assert bench.fake.asks[0].last_user == "HINT"


async def test_steering_joins_history_between_steps(bench):
    async def steer():
        return [user_message("in Tokyo")]

    bench.fake.replies(Reply(calls=CLOCK), "ok")
    await bench.say(steer=steer)
    assert [ask.last_user for ask in bench.fake.asks] == ["hello", "in Tokyo"]
    assert len(bench.seen(Steered)) == 1


async def test_a_nudge_leaves_neither_draft_nor_hint_even_when_tools_follow(bench):
    bench.gate("'DRAFT' not in response")
    bench.fake.replies("DRAFT", Reply(calls=CLOCK, reasoning="hm"), "Good.")
    result = await bench.say()
    assert [event.nudge for event in bench.seen(Discarded)] == ["HINT"]
    assert [ask.last_user for ask in bench.fake.asks] == ["hello", "HINT", "HINT"]
    await bench.say()
    for kept in (result.as_dict(), bench.fake.asks[-1].body):
        assert "DRAFT" not in json.dumps(kept) and "HINT" not in json.dumps(kept)


async def test_a_turn_has_one_nudge_even_on_its_last_step(bench):
    bench.gate("False")
    bench.fake.replies("first", "second")
    assert (await bench.say(max_steps=1)).final_response == "second"


async def test_history_holds_a_blocked_turn_as_delivered(bench):
    bench.gate("HookResult('BIRD' not in response, 'block', 'No.')")
    bench.fake.replies(Reply("BIRD", CLOCK), "BIRD")
    result = await bench.say()
    assert (bench.live, result.content_segments) == ("", [ContentSegment("No.", False)])
    assert "BIRD" not in json.dumps(result.messages)


@pytest.mark.parametrize(("live", "shown"), [("edit", "commentary"), ("none", "status")])
async def test_interim_transforms_change_the_display_only(bench, live, shown):
    bench.plugin(
        "def register(c): c.register_hook('transform_interim_output', lambda surface: surface)"
    )
    bench.fake.replies(Reply("Looking.", CLOCK), "ok")
    result = await bench.say(live=live)
    assert bench.seen(Responded)[0].shown.text == shown
    assert result.messages[1]["content"] == "Looking."


async def test_progress_arguments_are_opt_in_redacted_and_gated(bench):
    async def progress(text, **options):
        bench.fake.replies(Reply(calls=[("clock", {"text": text})]), "ok")
        await bench.say(**options)
        return bench.seen(Responded)[0].progress

    bench.gate("HookResult('BIRD' not in response)")
    assert await progress("plum", progress="off") is None
    assert "plum" not in (await progress("plum")).text
    assert "plum" in (await progress("plum", progress="arguments")).text
    assert "ghp_" not in (await progress("x " * 28 + SECRET, progress="arguments")).text
    assert (await progress("BIRD", progress="arguments")).text == "🔧 `clock`"


async def test_files_are_cleared_and_the_model_learns_of_those_withheld(bench, add_tool):
    files = {"a.txt": f"key {SECRET}".encode(), "b.txt": b"BIRD", "BIRD.txt": b"fine"}
    add_tool("send", lambda args: ToolOutput("sent", files=files))
    bench.gate("HookResult('BIRD' not in response)")
    bench.fake.replies(Reply(calls=[("send", {})]), "ok")
    await bench.say()
    (event,) = bench.seen(ToolFinished)
    (file,) = event.files
    assert file.name.text == "a.txt" and b"ghp_" not in file.data
    assert event.message["content"].count("withheld") == 2


async def test_images_from_users_and_tools_reach_the_model(bench, add_tool):
    add_tool("look", lambda args: ToolOutput("", images=[IMAGE]))
    bench.fake.replies(Reply(calls=[("look", {}), *CLOCK]), "ok")
    await bench.say("", images=[IMAGE])
    assert [json.dumps(ask.body).count("AAAA") for ask in bench.fake.asks] == [1, 2]


async def test_plugins_add_context_and_hear_how_the_turn_ended(bench):
    log = bench.home / "log"
    bench.plugin(
        f"def note(text): open({str(log)!r}, 'a', buffering=1).write(text + '\\n')\n"
        "def register(c):\n"
        "    c.register_hook('on_session_start', lambda: note('start'))\n"
        "    c.register_hook('pre_llm_call', lambda: {'context': 'It rains.'})\n"
        "    c.register_hook('post_llm_call', lambda **k: note(k['assistant_response']))\n"
        "    c.register_hook('on_session_end', lambda completed: note(str(completed)))\n"
    )
    message = await open_turn(bench.pipeline, Origin(), "hi", [])
    segments = [ContentSegment("Hello.", False)]
    result = ConversationResult("Hello.", segments, stop_reason="answered")
    await close_turn(bench.pipeline, Origin(), result, interrupted=False)
    bench.history = [message]
    assert "rains" not in json.dumps((await bench.resume()).as_dict())
    assert bench.fake.asks[0].last_user == "hi\n\nIt rains."
    assert log.read_text().split() == ["start", "Hello.", "True"]


@only_openai
async def test_the_model_is_told_when_a_plugins_context_is_cut(bench):
    bench.plugin("def register(c): c.register_hook('pre_llm_call', lambda: 'rain ' * 2100)")
    bench.history = [await open_turn(bench.pipeline, Origin(), "hi", [])]
    await bench.resume()
    assert bench.fake.asks[0].last_user == f"hi\n\n{'rain ' * 2000}\n[500 characters cut]"


@only_openai
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1251"])
async def test_a_sent_file_is_filtered_and_arrives_as_the_text_that_was_checked(bench, encoding):
    text = "Ключ для доступа к серверу отчётов: {}\n"
    data = text.format("ghp_" + "aB3dE6gH9jK2" * 3).encode(encoding)
    registry.register("export", "t", {}, lambda args: ToolOutput("sent", files={"a.txt": data}))
    bench.fake.replies(Reply(calls=[("export", "{}")]), "Done.")
    await bench.say()
    [[file]] = [event.files for event in bench.seen(ToolFinished)]
    assert file.data == text.format(REDACTED).encode(
        "utf-8" if encoding == "utf-8" else "utf-8-sig"
    )
