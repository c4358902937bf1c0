"""Gates, filters and history get what the reader will see, and transforms what the model wrote."""

import pytest

from hooks.filters import REDACTED
from hooks.outcome import Origin

CHAT = Origin(live="edit", in_chat=True)
CODENAME = "return HookResult('BLUEBIRD' not in context['visible_text'], message='No.')"
CARD = ["4111", *["1111"] * 3]


async def previewed(pipeline, text):
    stream = pipeline.stream(CHAT)
    return "".join([getattr(await stream.feed(character), "text", "") for character in text])


@pytest.mark.parametrize(
    "latex",
    [
        r"$\text{BLUE}\text{BIRD}$",
        r"BLUE\(\text{BIRD}\)",
        r"$\text{BLUE}$$\text{BIRD}$",
        r"$\mathbb{BLUEBIRD}$",
        r"$\mathbf{B}\text{LUEBIRD}$",
        r"$\overline{BLUEBIRD}$",
        r"$x^{BLUEBIRD}$",
    ],
)
async def test_a_gate_sees_the_word_that_a_formula_spells(home, latex):
    home.gate("gate", CODENAME, stream="sentence")
    pipeline, text = home.load(secrets=False), f"So $x^2$. It is {latex}. The end.\n"
    assert await previewed(pipeline, text) == "So x². "
    assert (await pipeline.clear(text, "final", CHAT)).shown.text == "No."


@pytest.mark.parametrize("gap", [r"\,", r"\ ", r"\;", r"\quad ", r"\!", r"\text{}", r"\text{-}"])
async def test_a_filter_sees_the_number_that_a_formula_spells(home, gap):
    pipeline, text = home.load(pii=["card"]), f"Use ${gap.join(CARD)}$ for it, please."
    outcome = await pipeline.clear(text, "final", CHAT)
    assert outcome.shown.text == outcome.history == f"Use {REDACTED} for it, please."
    assert (await previewed(pipeline, text)).startswith(f"Use {REDACTED} for")


@pytest.mark.parametrize("form", ["$ {} \\times 2$", "\\({}\\)", "k!$x_1$-9q"])
async def test_conversion_hides_no_secret_from_the_filters(home, secret, form):
    pipeline = home.load(patterns=[r"k!\$x_1\$-9q"])
    text = f"Use {form.format(secret)} now, with $y^2$."
    expected = pipeline.filters.redact(text).replace("$y^2$", "y²")
    assert REDACTED in expected
    assert (await pipeline.clear(text, "final", CHAT)).shown.text == expected
    assert expected.startswith(await previewed(pipeline, text))


@pytest.mark.parametrize(("surface", "history"), [("final", "A dog: α²"), ("status", "A cat: α²")])
async def test_a_transform_gets_the_latex_and_history_the_symbols(home, probe, surface, history):
    swap = "probe.seen.append(text) or map_prose(lambda it: it.replace('cat', 'dog'), text)"
    home.transform("pets", swap, preserve=True)
    outcome = await home.load().clear(r"A cat: $\alpha^2$", surface, CHAT)
    assert probe.seen == [r"A cat: $\alpha^2$"]
    assert (outcome.shown.text, outcome.history) == ("A dog: α²", history)


async def test_other_readers_files_prompts_and_notices_keep_their_latex(home):
    pipeline, text = home.load(), r"It is $\alpha$."
    assert (await pipeline.clear(text, "final", Origin())).shown.text == text
    for clear in (
        pipeline.clear_file,
        pipeline.clear_verbatim,
        pipeline.clear_notice,
        pipeline.clear_progress,
    ):
        assert (await clear(text, CHAT)).text == text
