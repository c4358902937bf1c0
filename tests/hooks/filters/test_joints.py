import pytest

from hooks.filters import REDACTED
from tests.hooks.filters.samples import (
    ALL_PII,
    CREDENTIAL,
    GITHUB,
    PRIVATE_KEY,
    TOKENS,
    make,
    streamed,
)

FILTERS = make(pii=ALL_PII, patterns=["BLUEBIRD"], allow=["help@example.com"])


@pytest.mark.parametrize("gap", ["", " ", "\n\n"])
@pytest.mark.parametrize(
    ("value", "cut"),
    [
        (GITHUB, 2),
        (GITHUB, 12),
        (GITHUB, 30),
        (CREDENTIAL, 9),
        (TOKENS["telegram"], 20),
        (PRIVATE_KEY, 60),
        ("4111 1111 1111 1111", 9),
        ("ann@example.org", 6),
        ("BLUEBIRD", 4),
    ],
    ids=range(9),
)
def test_the_rest_of_a_secret_from_the_previous_segment_is_redacted(value, cut, gap):
    after, text = f"It is {value[:cut]}{gap}", f"{gap}{value[cut:].lstrip()}, you see."
    expected = f"{gap}{REDACTED}, you see."
    assert FILTERS.redact(text, after) == streamed(FILTERS, text, after) == expected


def test_an_unbounded_pattern_reads_across_the_joint():
    filters = make(patterns=[r"password: \S+"])
    assert filters.redact("hunter2 it is", after="The password:") == f"{REDACTED} it is"


@pytest.mark.parametrize("after", ["Let me look.", f"It is {GITHUB}", "Ask ann@example.org"])
@pytest.mark.parametrize("text", ["Done, and that is all.", "help@example.com can help."])
def test_an_ordinary_segment_is_left_alone_whatever_came_before(after, text):
    assert FILTERS.redact(text, after) == streamed(FILTERS, text, after) == text


def test_the_previous_segment_hides_no_secret_of_this_one():
    assert FILTERS.redact(TOKENS["twilio"], after="Here") == REDACTED


def test_the_previous_segment_does_not_hold_the_stream():
    assert make().stream(after="Let me look").feed("It is here, ") == "It is here, "


@pytest.mark.parametrize("beginning", [GITHUB[:20], CREDENTIAL[:9]], ids=range(2))
def test_the_beginning_of_a_secret_is_withheld_from_a_text_that_continues(beginning):
    assert FILTERS.scan(f"It is {beginning}\n", continues=True)[0] == f"It is {REDACTED}\n"
    assert FILTERS.redact(f"It is {beginning}") == f"It is {beginning}"


@pytest.mark.parametrize("text", ["Keys begin with ghp_", "I use sk-learn", "See https://a1.test"])
def test_an_ordinary_ending_is_kept_in_a_text_that_continues(text):
    assert FILTERS.scan(text, continues=True) == (text, [])
