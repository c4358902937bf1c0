import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hooks.filters import REDACTED, WITHHELD
from tests.hooks.filters.samples import GITHUB, make, streamed

PATTERNS = [
    *(r"^ab", r"ab$", r"(?m)^a.$", r"\Aa|b\Z", r"\bab\b", r"a\Bb", r"a \bb", r"a(?!$)", r"a$\n"),
    *(r"(?<=ab)c", r"(?<!a )b", r"a(?=bc)", r"a(?!bc)", r"(?<=\ba)b(?=c\b)", r"a|ab|abc", "a?"),
    *(r"[ab]{2,4}?c", r"(a|b)c\1", r"(?i)AB{1,3}", "(?x) a b # why", r"[$\]a]b", r"(?>ab|a)c"),
    *(
        r"(?s)a.{0,3}c",
        r"(?<!^)c",
        r" (?<=\b)",
        r"[ab]{0,2}?(?!(?<!a))",
        r"a+",
        r"a(?=.*c)",
        r"(a)?(?(1)b|cc)",
    ),
]


@pytest.mark.parametrize("pattern", PATTERNS)
@settings(max_examples=25)
@given(st.lists(st.sampled_from(["a", "b", "c", "ab", " ", "\n"]), min_size=6, max_size=30))
def test_a_pattern_matches_as_it_would_on_the_whole_text(pattern, parts):
    filters, text = make(secrets=False, patterns=[pattern]), "".join(parts)
    expected = re.sub(pattern, lambda match: REDACTED if match[0] else "", text)
    assert filters.redact(text) == streamed(filters, parts) == streamed(filters, text) == expected


def test_a_bounded_pattern_holds_back_only_what_could_match():
    stream = make(patterns=[r"ID-\d{4}"]).stream()
    released = [stream.feed(delta) for delta in ("See ID-1", "2 and ID-12", "34 ")]
    assert released == ["See ", "ID-12 and ", f"{REDACTED} "]


def test_an_unbounded_pattern_holds_the_stream_and_is_listed():
    unbounded = [r"x\d+", r"a(?=.*b)", r"(?<=a.*)b"]
    filters = make(patterns=[r"\d{1,9}!", *unbounded])
    stream = filters.stream()
    assert filters.holds == unbounded
    assert (stream.feed("Hello x12 "), stream.finish()) == ("", f"Hello {REDACTED} ")


@pytest.mark.parametrize("pattern", ["(a", "a{99999999999999999999}", r"\p{L}"])
def test_a_bad_pattern_is_named(pattern):
    with pytest.raises(ValueError, match=re.escape(pattern)):
        make(patterns=[pattern])


@pytest.mark.parametrize("pattern", [r"(a|aa)+\1\1$", r"(a|aa|aaa){1,60}\1\1$"])
def test_a_pattern_that_runs_out_of_time_withholds_the_text(pattern):
    filters, text = make(patterns=[pattern]), "a" * 70 + "?"
    assert filters.scan(text) == (WITHHELD, ["timeout"])
    assert streamed(filters, [text, " more"]) == WITHHELD


def test_overlapping_matches_of_different_filters_become_one_replacement():
    filters = make(patterns=["see gh"])
    assert filters.scan(f"see {GITHUB} now") == (f"{REDACTED} now", ["pattern", "github"])


def test_a_replacement_is_not_redacted_again_and_shields_nothing():
    filters = make(patterns=["act", "pin .{14}"])
    assert filters.scan(filters.redact("an act")) == (f"an {REDACTED}", [])
    assert filters.redact(f"pin {REDACTED}1234") == REDACTED
