"""The surfaces `message`, `call` and `result`, and the `review` verdict."""

import json

import pytest

from hooks.outcome import Origin
from hooks.pipeline import BLOCKED, IN_REVIEW
from hooks.replay import replay
from hooks.testing import check
from hooks.trial import trial_text

INNER = ["message", "call", "result"]
TEXT = '{"q": "hello"}'


def saying(action, message="Because."):
    return f"return HookResult(False, {action!r}, {message!r})"


@pytest.mark.parametrize(
    ("action", "effects"),
    [
        ("block", ["block", "block", "block"]),
        ("nudge", ["pass", "block", "pass"]),
        ("review", ["review", "review", "block"]),
    ],
)
def test_a_verdict_has_the_same_effect_live_and_in_replay(home, action, effects):
    home.gate("gate", saying(action), surfaces=INNER)
    pipeline = home.load()
    outcomes = [check(pipeline, TEXT, surface) for surface in INNER]
    live = ["review" if it.held else "pass" if it.history == TEXT else "block" for it in outcomes]
    replayed = replay(pipeline, [trial_text(TEXT, surface, Origin()) for surface in INNER])
    assert live == [it.answer.verdict for it in replayed] == effects


@pytest.mark.parametrize("surface", INNER)
async def test_a_gate_that_does_not_name_a_surface_is_not_called(home, surface):
    home.gate("gate", saying("block"))
    home.transform("loud", "text.upper()", surfaces=INNER)
    assert await home.load().screen(TEXT, surface, Origin()) is None
    assert home.decisions == []


@pytest.mark.parametrize("surface", INNER)
async def test_shadow_and_on_error_work_on_each_surface(home, surface):
    home.gate("shadow", saying("block"), surfaces=INNER, shadow=True)
    home.gate("open", "1 / 0", surfaces=INNER)
    assert await home.load().screen(TEXT, surface, Origin()) is None
    assert home.verdicts == [("shadow", "block", False), ("open", "error", True)]
    home.gate("closed", "1 / 0", surfaces=INNER, on_error="block")
    refusal = await home.load().screen(TEXT, surface, Origin())
    assert (refusal.verdict, refusal.hook) == ("block", "closed")
    assert "could not be checked" in refusal.message


async def test_a_passive_gate_learns_what_became_of_a_message(home, probe):
    home.gate("gate", saying("block"), surfaces=["message"])
    watch = "probe.seen.append((response, context['verdict']))"
    home.gate("watch", watch, surfaces=["message"], passive=True)
    pipeline = home.load()
    await pipeline.screen("hello", "message", Origin())
    await pipeline.close()
    assert probe.seen == [("hello", "block")]


async def test_a_gate_sees_a_secret_and_neither_its_message_nor_the_audit_repeats_it(home, secret):
    home.gate("gate", "return HookResult(False, 'block', response)", surfaces=["message"])
    refusal = await home.load().screen(f"my key {secret}", "message", Origin())
    assert refusal.message == "my key ‹redacted›"
    assert secret not in repr(home.decisions)


async def test_escapes_in_json_hide_no_word_from_visible_text(home, probe):
    home.gate("gate", "probe.seen.append(context['visible_text']); return True", surfaces=INNER)
    await home.load().screen(json.dumps({"a": ["x\nЁж", 7]}), "result", Origin(), tool="t")
    assert probe.seen[0].split() == ["a", "x", "Ёж", "7"]


async def test_a_review_holds_the_filtered_draft_and_shows_only_the_message(home, secret):
    home.gate("gate", saying("review", ""))
    outcome = await home.load().clear(f"Take {secret}", "final", Origin(), may_review=True)
    assert outcome.held.draft == "Take ‹redacted›"
    assert outcome.shown.text == outcome.history == IN_REVIEW


async def test_a_review_is_a_block_where_nothing_can_wait(home):
    home.gate("gate", saying("review", ""))
    final = await home.load().clear("Yes.", "final", Origin())
    interim = await home.load().clear("Yes.", "commentary", Origin(), may_review=True)
    assert (final.shown.text, final.held) == (BLOCKED, None)
    assert (interim.shown, interim.held) == (None, None)


async def test_a_later_block_wins_over_a_review(home):
    home.gate("doubts", saying("review"))
    home.gate("blocks", saying("block", "No."))
    outcome = await home.load().clear("Yes.", "final", Origin(), may_review=True)
    assert (outcome.shown.text, outcome.held) == ("No.", None)
    assert home.verdicts == [("doubts", "review", False), ("blocks", "block", True)]


async def test_a_review_takes_a_preview_back(home):
    body = "return HookResult('refund' not in response, 'review')"
    home.gate("gate", body, stream="sentence")
    stream = home.load().stream(Origin(live="edit"))
    assert await stream.feed("Hello there. I ")
    await stream.feed("promise a refund. More")
    assert not stream.streamed
