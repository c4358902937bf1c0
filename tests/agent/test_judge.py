import pytest

from agent.goals import JudgeVerdict
from agent.judge import MAX_WAIT, read_verdict

YES, NO = '{"done": true, "reason": "r"}', '{"done": false, "reason": "r"}'


@pytest.mark.parametrize(
    "wrapping",
    [
        "%s",
        "```json\n%s\n```",
        "Here is my verdict: %s. I hope that helps!",
        'The set {1, 2} and {"a": 1} and {"done": <bool>} are no verdicts.\n%s',
        f"At first I thought {YES}, and then {NO}. In the end:\n%s",
        "[%s]",
    ],
)
def test_a_verdict_is_read_wherever_it_stands(wrapping):
    assert read_verdict(wrapping % YES, 0) == JudgeVerdict("done", "r")
    assert read_verdict(wrapping % NO, 0) == JudgeVerdict("continue", "r")


@pytest.mark.parametrize(
    "answer",
    [
        "",
        "Yes, it is done.",
        "true",
        '{"done": "false", "reason": "r"}',
        '{"done": 1}',
        '{"done": null}',
        '{"reason": "done"}',
        '{"done": true, "reason": "cut o',
        '{"done": false, "said": {"done": true}, "reason": "cut o',
        '{"done": false, "reason": "it wrote {"done": true} itself"}',
        '{"example": {"done": true}}',
        pytest.param('{"a":' * 100_000, id="deep"),
        pytest.param('{"done": true, "n": ' + "9" * 5000 + "}", id="long number"),
    ],
)
def test_anything_else_is_a_parse_failure(answer):
    assert read_verdict(answer, 0).kind == "unreadable"


def test_a_reason_may_hold_braces_line_breaks_and_half_a_surrogate():
    answer = '{"done": false, "reason": "it wrote {\\"done\\": true}\nonly \\ud800"}'
    assert read_verdict(answer, 0) == JudgeVerdict(
        "continue", 'it wrote {"done": true}\nonly \ufffd'
    )


@pytest.mark.parametrize(
    ("more", "kind", "until"),
    [
        ('"blocked": true', "blocked", 0),
        ('"blocked": false', "continue", 0),
        ('"wait_seconds": 30', "wait", 130),
        ('"wait_until": "1970-01-01T00:10:00"', "wait", 600),
        ('"wait_until": "1970-01-01T01:10:00+01:00"', "wait", 600),
        ('"wait_seconds": 1e999', "wait", 100 + MAX_WAIT),
        ('"wait_until": "1970-01-01T00:00:01Z"', "continue", 0),
        ('"wait_until": "soon"', "continue", 0),
        ('"wait_until": "soon", "wait_seconds": 30', "wait", 130),
        ('"wait_seconds": NaN', "continue", 0),
        ('"wait_seconds": [1]', "continue", 0),
    ],
)
def test_the_judge_may_say_blocked_or_wait(more, kind, until):
    assert read_verdict(f'{{"done": false, {more}}}', 100) == JudgeVerdict(kind, "", until)


def test_a_blocked_goal_is_never_done():
    assert read_verdict('{"done": true, "blocked": true}', 0).kind == "blocked"


@pytest.mark.parametrize("kind", ["done", "continue", "blocked"])
def test_a_verdict_may_be_named(kind):
    assert read_verdict(f'{{"verdict": "{kind}"}}', 0).kind == kind
