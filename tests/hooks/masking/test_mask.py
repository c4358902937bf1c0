"""Which parts of a text are masked, and what each becomes."""

import json
import re

import pytest

from hooks.clipping import clip
from hooks.filters import REDACTED, Filters
from hooks.masking.mask import Mask, MaskedValue
from hooks.masking.placeholders import restore
from hooks.settings import FilterSettings
from hooks.word_breaks import between_words
from tests.hooks.filters.samples import ALL_PII, CREDENTIAL, PRIVATE_KEY, TOKENS, make, noise

ANN, BOB, CARD = "ann@example.org", "bob@example.org", "4111 1111 1111 1111"
SAMPLES = [ANN, CARD, "GB82 WEST 1234 5698 7654 32", "+44 20 7946 0958", "203.0.113.9"]
SAMPLES += [TOKENS["github"], PRIVATE_KEY]


def mask_of(*kinds, store=None, **settings):
    return Mask(make(mask=[*kinds] or ["secrets", "patterns", *ALL_PII], **settings), store)


async def masked(mask, text):
    return (await mask.apply([text])).changed.get(text, text)


class Kept:
    """A store that holds these values, and takes any other as it is."""

    def __init__(self, *values):
        self.values = [MaskedValue(*it) for it in values]

    async def load(self):
        return self.values

    async def save(self, values):
        self.values += values
        return values


@pytest.mark.parametrize("value", SAMPLES, ids=range(len(SAMPLES)))
async def test_a_value_becomes_a_placeholder_that_restores_it(value):
    text = f"Use {value} today."
    changed, values = await mask_of().apply([text])
    assert re.fullmatch(r"Use [A-Z]+_\w{8} today\.", changed[text])
    assert restore(changed[text], values) == text


async def test_values_are_told_apart_and_placeholders_differ_between_conversations():
    first, second, again = (await masked(mask_of(), f"{ANN} {BOB} {ANN}")).split()
    assert first == again != second
    assert await masked(mask_of(), ANN) != first


async def test_only_the_kinds_that_are_named_are_masked_whatever_is_redacted():
    text = await masked(mask_of("card", pii=["email"]), f"{ANN} {TOKENS['github']} {CARD}")
    assert re.fullmatch(rf"{ANN} {TOKENS['github']} CARD_\w+", text)


async def test_an_allowed_value_is_not_masked_even_if_it_once_was():
    store = Kept((ANN, "email", "EMAIL_22222222"))
    assert await masked(mask_of(store=store, allow=[ANN.upper()]), ANN) == ANN


async def test_a_value_that_needed_its_label_is_masked_without_it():
    mask, password = mask_of(), noise(12)
    bare, labelled = f"It is {password}.", f"postgres://app:{password}@db/shop"
    assert await masked(mask, bare) == bare
    assert password not in str([*(await mask.apply([bare, labelled])).changed.values()])
    assert password not in await masked(mask, bare)
    assert await masked(Mask(make(mask=["secrets"])), bare) == bare


async def test_what_one_conversation_knows_does_not_show_in_another():
    filters, password = make(mask=["secrets"]), noise(12)
    await Mask(filters).apply([password, f"postgres://app:{password}@db"])
    assert await Mask(filters).apply([password]) == ({}, {})


async def test_a_short_value_is_not_masked_inside_another_word():
    mask = mask_of(store=Kept(("4821", "patterns", "VALUE_22222222")))
    assert await masked(mask, "4821, not 48213") == "VALUE_22222222, not 48213"


@pytest.mark.parametrize("depth", [1, 2, 3])
@pytest.mark.parametrize("value", ["jörg@example.org", CARD, PRIVATE_KEY], ids=range(3))
async def test_json_escapes_hide_no_value(value, depth):
    text = f'Line one\n{value}\n"two"'
    for _ in range(depth):
        text = json.dumps({"text": text})
    text = await masked(mask_of(), text)
    for _ in range(depth):
        text = json.loads(text)["text"]
    assert re.fullmatch(r'Line one\n?[A-Z]+_\w{8}\n"two"', text)


async def test_a_value_in_json_has_the_placeholder_of_the_value_itself():
    mask = mask_of()
    for value in ("jörg@example.org", PRIVATE_KEY):
        assert json.loads(await masked(mask, json.dumps([value]))) == [await masked(mask, value)]


async def test_own_credentials_are_neither_kept_nor_restored():
    store = Kept((f"was-{CREDENTIAL}", "email", "EMAIL_22222222"))
    text = f"{CREDENTIAL} was-{CREDENTIAL}"
    assert await mask_of("email", store=store).apply([text]) == (
        {text: f"{REDACTED} {REDACTED}"},
        {},
    )
    assert len(store.values) == 1


async def test_a_placeholder_that_two_values_drew_restores_neither():
    store = Kept((ANN, "email", "EMAIL_22222222"), (BOB, "email", "EMAIL_22222222"))
    _, values = await mask_of(store=store).apply([ANN, BOB, f"To {ANN}"])
    assert values == {"EMAIL_22222222": REDACTED}


async def test_only_the_values_of_this_request_can_be_restored():
    mask = mask_of()
    await mask.apply([ANN])
    assert [*(await mask.apply([BOB])).values.values()] == [BOB]


def remains(value, text):
    """The runs of five of a value's characters that a text still has."""
    runs = (value[at : at + 5] for at in range(len(value) - 4))
    return [run for run in runs if run in text and "-" not in run and " " not in run[1:-1]]


@pytest.mark.parametrize("value", SAMPLES, ids=range(len(SAMPLES)))
@pytest.mark.parametrize("wrap", [str, json.dumps])
async def test_clipping_leaves_no_half_of_a_value(value, wrap):
    text = f"Go to {value} or {'~' * 500} else to {value} to go."
    for kept in range(6, len(value) + 8, 1 + len(value) // 30):
        sent = await masked(mask_of(), wrap(clip(text, 40 + 2 * kept)))
        assert not remains(re.sub("-----.*-----", "", value), sent), sent


@pytest.mark.parametrize("value", SAMPLES[:-1], ids=range(len(SAMPLES) - 1))
def test_a_cut_between_words_divides_no_value(value):
    text = f"Go to {value} now."
    assert {between_words(text, at) for at in range(6, 6 + len(value))} == {6}
    assert between_words("x" * 1000, 500) == 500


class CountingFilters(Filters):
    scanned = 0

    def find(self, text, kinds):
        self.scanned += 1
        return super().find(text, kinds)


async def test_a_later_turn_scans_only_its_new_texts():
    filters, store = CountingFilters(FilterSettings(mask=["email"])), Kept()
    history = [f"Write to user{number}@example.org" for number in range(50)]
    before = await Mask(filters, store).apply(history)
    after = await Mask(filters, store).apply([*history, BOB])
    assert filters.scanned == 51
    assert before.changed.items() < after.changed.items()
