"""What the user gets when a request is refused, or a stream closes without a reason."""

import pytest

from agent.tools.caller import Caller
from tests.agent.bench import KEY, only_openai
from tests.fakes.model import Reply

GUEST = Caller(frozenset({"core"}), owner=False)


@pytest.mark.parametrize(
    ("error", "reason"),
    [
        ({"error": {"message": f"No such\nthing, {KEY}."}}, "No such thing, ‹redacted›."),
        ([{"error": {"message": "Bad value."}}], "Bad value."),
        ({"error": "Bad value."}, "Bad value."),
        ({"detail": [{"loc": ["body"], "msg": "x"}]}, '{"loc": ["body"], "msg": "x"}'),
        ({"error": {"message": "Error", "metadata": {"raw": '{"message": "Deep."}'}}}, "Deep."),
        ({"message": "word " * 117 + "ghp_" + "a1B2" * 9 + " unread"}, "word ‹redacted› …"),
        ({"message": "请求无效。" * 200}, "请求无效。 …"),
    ],
)
async def test_an_owner_reads_the_providers_reason_filtered_and_a_guest_does_not(
    bench, error, reason
):
    bench.fake.replies(Reply(status=400, error=error))
    assert (await bench.say()).notice.lower().endswith(reason.lower())
    assert (await bench.say(caller=GUEST)).notice.endswith("(HTTP 400).")


@pytest.mark.parametrize(("text", "doubted"), [("It is Lima.", False), ("It is Li", True)])
@only_openai
async def test_a_stream_that_closes_without_a_finish_reason_keeps_its_text(bench, text, doubted):
    bench.fake.replies(Reply(text, broken="eof"))
    result = await bench.say()
    assert (result.final_response, bool(result.notice)) == (text, doubted)
    assert len(bench.fake.asks) == 1


async def test_a_stream_that_always_breaks_off_is_kept_in_the_end_with_a_notice(bench):
    bench.fake.replies(Reply("One, two, ", broken="eof"))
    result = await bench.say()
    assert (result.final_response, len(bench.fake.asks)) == ("One, two, ", 3)
    assert "incomplete" in result.notice


@only_openai
async def test_a_call_that_a_closed_stream_cut_does_not_run(bench):
    half = {"function": {"name": "clock", "arguments": '{"zone": "Eur'}}
    bench.fake.replies(Reply(raw=[{"choices": [{"delta": {"tool_calls": [half]}}]}]), "ok")
    assert (await bench.say()).tool_calls == []
