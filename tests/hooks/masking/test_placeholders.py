"""Placeholders come back as their values, however a model writes and streams them."""

import random

import pytest

from hooks.masking.placeholders import Restorer, new_placeholder, restore
from tests.hooks.filters.samples import ALL_PII, make

VALUES = {"EMAIL_7KQ2M9XD": "ann@example.org", "IP_22BBCC33": "203.0.113.9"}


@pytest.mark.parametrize(
    ("written", "restored"),
    [
        ("To EMAIL_7KQ2M9XD.", "To ann@example.org."),
        ("**EMAIL_7KQ2M9XD** _IP_22BBCC33_", "**ann@example.org** _203.0.113.9_"),
        ("`EMAIL_7KQ2M9XD`", "`ann@example.org`"),
        ("[mail](mailto:EMAIL_7KQ2M9XD)", "[mail](mailto:ann@example.org)"),
        (r"EMAIL\_7KQ2M9XD", "ann@example.org"),
        (r"$\text{EMAIL\\_7KQ2M9XD}$", r"$\text{ann@example.org}$"),
        ("email_7kq2m9xd", "ann@example.org"),
        ("**EMAIL**_7KQ2M9XD", "**ann@example.org**"),
        ("EMAIL_**7KQ2M9XD**", "**ann@example.org**"),
        ("EMAIL_7K*Q2*M9XD", "ann@example.org"),
        ("`EMAIL_7KQ2`M9XD", "`ann@example.org`"),
        ("IP_22BBCC33IP_22BBCC33", "203.0.113.9203.0.113.9"),
        ("IP_2222222CARD_IP_22BBCC33", "IP_2222222CARD_203.0.113.9"),
    ],
)
def test_a_placeholder_is_restored_through_markdown(written, restored):
    assert restore(written, VALUES) == restored


@pytest.mark.parametrize("text", ["EMAIL_7KQ2M9XB", "CARD_7KQ2M9XD", "EMAIL_7KQ2M9X", "An email"])
def test_anything_else_stays_as_it_is_written(text):
    assert restore(text, VALUES) == text


def test_a_value_is_not_read_again_as_a_placeholder():
    values = VALUES | {"VALUE_33334444": "IP_22BBCC33"}
    assert restore("VALUE_33334444", values) == "IP_22BBCC33"


def test_only_what_may_become_a_placeholder_is_held_back():
    restorer = Restorer(VALUES)
    assert restorer.feed("Write to EMAIL_7K") == "Write to "
    assert restorer.feed("Q2M9XD") == "ann@example.org"
    assert restorer.feed(", or email ") == ", or email "


def streamed(text, values, chance):
    cuts = sorted(chance.sample(range(len(text) + 1), chance.randint(0, len(text))))
    restorer = Restorer(values)
    deltas = [text[a:b] for a, b in zip([0, *cuts], [*cuts, len(text)], strict=True)]
    return "".join(map(restorer.feed, deltas)) + restorer.feed("", final=True)


@pytest.mark.parametrize("seed", range(5))
def test_any_cutting_into_deltas_gives_the_real_text(seed):
    chance = random.Random(seed)
    words = [" ", "\n", "**", "`", "_", "email ", "IP", "EMAIL_", "SECRET_22.", "é", "x" * 150]
    parts = [(it, it) for it in words]
    for placeholder, value in VALUES.items():
        forms = (placeholder, placeholder.lower(), placeholder.replace("_", r"\_"))
        parts += [(form, value) for form in forms]
    for _ in range(200):
        written, real = map("".join, zip(*chance.choices(parts, k=12), strict=True))
        assert streamed(written, VALUES, chance) == real


@pytest.mark.parametrize("seed", range(5))
def test_no_cutting_changes_what_marks_inside_a_placeholder_become(seed):
    chance = random.Random(seed)
    for _ in range(200):
        characters = [*" ".join(chance.choices([*VALUES, "see"], k=4))]
        for _ in range(6):
            characters.insert(chance.randint(0, len(characters)), chance.choice("*_`~\\"))
        text = "".join(characters)
        assert streamed(text, VALUES, chance) == restore(text, VALUES)
        assert "7KQ" not in restore(text, VALUES)


def test_no_filter_takes_a_placeholder_for_a_value():
    kinds = ["secrets", "patterns", *ALL_PII]
    text = " ".join(new_placeholder(kind) for kind in kinds * 50)
    assert make().find(text, kinds) == []
