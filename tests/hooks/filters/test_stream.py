from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hooks.filters import REDACTED, FilterStream
from hooks.filters.rules import Rule
from hooks.filters.secrets import secret_rules
from tests.hooks.filters.samples import (
    ALL_PII,
    CREDENTIAL,
    GITHUB,
    KEY_MATERIAL,
    PRIVATE_KEY,
    TOKENS,
    key_line,
    make,
    pieces,
    streamed,
)

CONFIGURATIONS = [make(), make(pii=ALL_PII, patterns=["BLUEBIRD", r"\bID-\d{2,4}\b", "^a|b$"])]
VALUES = [
    *(TOKENS[kind] for kind in ("github", "openai", "jwt", "telegram", "discord", "aws", "gitlab")),
    *(CREDENTIAL, PRIVATE_KEY, "https://u:pw@h", "BLUEBIRD", "ID-123", "ann@example.org"),
    *("+44 20 7946 0958", "4111 1111 1111 1111", "DE89370400440532013000", "536-90-4399"),
    *("203.0.113.7", "2001:db8::1", "call 4155552671", "7946 0958 fax", REDACTED),
]
MARKUP = [
    *"*_`[]()\\&;%!|<>\"'\n .:-@ab1\u200b\xa0é",
    *("**", "||", "](", "](u)", "][", "&#66;", "&amp;", "%41", "%C3%A9", "\\u0041", "\\n", "<b>"),
    *("<!--", "sk-", "://", "Some ordinary words follow here. "),
]


@st.composite
def parted_values(draw):
    value = draw(st.sampled_from(VALUES))
    at = draw(st.integers(0, len(value)))
    return value[:at] + draw(st.sampled_from(MARKUP)) + draw(st.sampled_from([value[at:], ""]))


TEXTS = st.lists(
    st.sampled_from(VALUES) | st.sampled_from(MARKUP) | parted_values() | st.text(max_size=3),
    max_size=12,
).map("".join)


@pytest.mark.parametrize("filters", CONFIGURATIONS)
@settings(max_examples=200)
@given(TEXTS, st.lists(st.integers(0, 300)))
def test_any_cutting_gives_the_whole_text_result(filters, text, cuts):
    # Released text is never taken back, so every preview is a beginning of this same result.
    deltas = [text[start:end] for start, end in pairwise([0, *sorted(cuts), None])]
    assert streamed(filters, deltas) == streamed(filters, text) == filters.redact(text)


@pytest.mark.parametrize("filters", CONFIGURATIONS)
@given(st.lists(st.sampled_from(VALUES + MARKUP), max_size=8).map(", ".join))
def test_redacting_twice_changes_nothing(filters, text):
    once = filters.redact(text)
    assert filters.scan(once) == (once, [])


def test_ordinary_words_show_at_once():
    stream = make().stream()
    for delta in "The", " words", " flow **freely** ", "at https://a.test/b", " and so on.":
        assert stream.feed(delta) == delta


def test_the_beginning_of_a_secret_waits_for_the_verdict():
    stream = make().stream()
    deltas = "key CANARY-00", "00-1111 and gh", "ost, ", GITHUB[:20], GITHUB[20:], " ok"
    released = ["key ", f"{REDACTED} and ", "ghost, ", "", "", f"{REDACTED} ok"]
    assert [stream.feed(delta) for delta in deltas] == released


class Meter(Rule):
    """Counts the characters that another rule is given."""

    def __init__(self, rule):
        self.rule, self.context, self.characters = rule, rule.context, 0

    def scan(self, text, position, final):
        self.characters += len(text)
        return self.rule.scan(text, position, final)


@pytest.mark.parametrize(
    ("opening", "unit"),
    [
        ("", "Some **words** here. "),
        ("", "x"),
        ("sk-", "A1"),
        ("gh", "\u200b"),
        ("[a](", "b"),
        (key_line("BEGIN"), "\n" + KEY_MATERIAL[:64]),
    ],
    ids=range(6),
)
def test_a_long_text_costs_no_more_per_character_than_a_short_one(opening, unit):
    def cost(length):
        meters = [Meter(rule) for rule in secret_rules([CREDENTIAL])]
        stream = FilterStream(meters, hold=False)
        for delta in pieces(opening + unit * (length // len(unit)), 12):
            stream.feed(delta)
        return sum(meter.characters for meter in meters) / length

    assert cost(40_000) <= 1.2 * cost(4_000)
