import asyncio
from itertools import pairwise

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from hooks.outcome import Origin
from hooks.stream import RETRACT

LIVE = Origin(live="edit")
CODENAME = "return HookResult('BLUEBIRD' not in context['visible_text'], message='No.')"
SECRET = "ghp_" + "aB3dE6gH9jK2" * 3


async def released(pipeline, deltas, origin=LIVE):
    stream = pipeline.stream(origin)
    pieces = [await stream.feed(delta) for delta in deltas]
    return [getattr(piece, "text", piece) for piece in pieces], stream


@pytest.mark.parametrize(
    ("kind", "options", "live", "streams"),
    [
        ("gate", {}, "edit", False),
        ("gate", {"surfaces": ["commentary"]}, "edit", False),
        ("gate", {"surfaces": ["status", "progress"]}, "edit", True),
        ("gate", {"platforms": ["discord"]}, "edit", True),
        ("gate", {"passive": True}, "append", True),
        ("gate", {"shadow": True}, "append", True),
        ("gate", {"stream": "sentence"}, "edit", True),
        ("gate", {"stream": "sentence"}, "append", False),
        ("transform", {}, "edit", False),
        ("transform", {"stream": "ahead"}, "edit", True),
        ("transform", {"stream": "ahead"}, "append", False),
        ("plugin", {}, "append", True),
    ],
)
async def test_the_strictest_hook_that_could_apply_decides(home, kind, options, live, streams):
    bodies = {
        "gate": "return True",
        "transform": "None",
        "plugin": "ctx.register_hook('post_llm_call', lambda: None)",
    }
    getattr(home, kind)("hook", bodies[kind], **options)
    home.gate("lenient", "return True", shadow=True)
    pipeline, origin = home.load(), Origin(live=live)
    _, stream = await released(pipeline, ["One. Two. Three. "], origin)
    assert (stream.streamed, pipeline.stream_blockers(origin)) == (
        streams,
        [] if streams else ["hook"],
    )


async def test_nothing_is_released_to_a_chat_that_does_not_stream(home):
    assert (await released(home.load(), ["One. Two. "], Origin()))[0] == [None]


async def test_a_sentence_gate_sees_whole_prefixes_and_its_block_retracts(home, probe):
    home.gate("gate", f"probe.seen.append(response); {CODENAME}", stream="sentence")
    deltas = ["Pi is 3.", "14. It is", " BLUE", "BIRD.", " More.\n", "End.\n"]
    pieces, stream = await released(home.load(secrets=False), deltas)
    assert pieces == [None, "Pi is 3.14. ", None, None, RETRACT, None]
    assert probe.seen == ["Pi is 3.14. ", "Pi is 3.14. ", "Pi is 3.14. It is BLUEBIRD. More.\n"]
    assert not stream.streamed


async def test_a_nudge_on_a_prefix_does_not_count_or_skip_later_gates(home):
    home.gate("nudger", "return False", stream="sentence", on_spent="block")
    home.gate("gate", CODENAME, stream="sentence")
    pieces, _ = await released(home.load(secrets=False), ["One.\n", "BLUEBIRD.\n"])
    assert (pieces, home.decisions) == (["One.\n", RETRACT], [])


async def test_a_prefix_that_could_not_be_checked_waits_for_the_finished_text(home):
    home.gate("gate", "return not context['partial'] or 1 / 0", stream="sentence")
    pipeline = home.load()
    assert (await released(pipeline, ["One.\n", "Two.\n"]))[0] == [None, None]
    assert (await pipeline.clear("One.\nTwo.\n", "final", LIVE)).shown.text == "One.\nTwo.\n"
    assert home.verdicts == [("gate", "error", True), ("gate", "pass", True)]


async def test_a_slow_sentence_gate_is_not_waited_for_once_a_sentence(home, probe):
    home.gate("gate", "time.sleep(0.1); probe.seen.append(1); return True", stream="sentence")
    await released(home.load(), ["A sentence. "] * 100)
    assert 1 <= len(probe.seen) < 50


WORDS = ["BLUE", "BIRD", "BLUEBIRD", "**", "`", ". ", ".", "\n", " ", "cat", "。", f" {SECRET} "]


@pytest.mark.parametrize("mode", ["none", "hold", "sentence", "ahead"])
def test_any_cutting_gives_the_whole_result_and_previews_nothing_it_removes(home, mode):
    if mode in ("hold", "sentence"):
        home.gate("gate", CODENAME, stream=mode)
    if mode == "ahead":
        home.transform("plugin", "text.replace('cat', 'dog')", stream=mode)
    pipeline = home.load()

    @settings(max_examples=100, suppress_health_check=[HealthCheck.too_slow])
    @given(
        st.lists(st.sampled_from(WORDS) | st.text(max_size=3), max_size=20).map("".join),
        st.sets(st.integers(1, 120), max_size=40),
        st.sampled_from(["edit", "append"]),
    )
    def holds(text, cuts, live):
        runner.run(run(text, sorted(cuts), Origin(live=live)))

    async def run(text, cuts, origin):
        deltas = [text[start:end] for start, end in pairwise([0, *cuts, None])]
        pieces, stream = await released(pipeline, deltas, origin)
        ever = "".join(piece for piece in pieces if isinstance(piece, str))
        whole = await pipeline.clear(text, "final", Origin())
        result = await pipeline.clear(text, "final", origin, streamed=stream.streamed)
        assert (result.shown, result.history) == (whole.shown, whole.history)
        assert pipeline.filters.redact(text).startswith(ever)
        assert SECRET[4:10] not in ever
        if mode in ("hold", "sentence"):
            assert "BLUEBIRD" not in ever
        if origin.live == "append" and text.strip():
            assert RETRACT not in pieces
            assert result.shown.text.startswith(ever)

    with asyncio.Runner() as runner:
        holds()


async def test_a_sentence_is_shown_only_if_it_would_pass_as_commentary_too(home):
    home.gate("gate", "return HookResult(context['surface'] == 'final')", stream="sentence")
    pieces, _ = await released(home.load(), ["It is here. ", "Let me look.\n"])
    assert pieces == [None, None]
