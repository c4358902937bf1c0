"""Filters and gates judge Markdown, and readers see what a renderer makes of it."""

import ast
import inspect
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import adapters.render.parser
import hooks.parser
from hooks.filters import REDACTED
from hooks.visible import visible_text
from tests.adapters.render.readers import PLATFORMS, shown
from tests.hooks.filters.samples import CREDENTIAL, GITHUB, make, noise

KINDS = ["secrets", "patterns", "ssn", "phone", "email", "card"]
FILTERS = make(pii=KINDS[2:], patterns=[r"(?i)password: \w{1,40}", r"BLUE\s?BIRD"])
LABELLED = [
    ("aws_secret_access_key", noise(40)),
    ("SSN", "536904399"),
    ("Phone", "2024561111"),
    ("Password", "hunter2"),
]
VALUES = [GITHUB, CREDENTIAL, "BLUEBIRD", "ann@example.org", "4111 1111 1111 1111", "536-90-4399"]
WRAPS = ["{}", "{}", "**{}**", "*{}*", "_{}_", "__{}__", "`{}`", "` {} `", "~~{}~~", "||{}||"]
WRAPS += ["[{}](https://a.test/b)", "[{}](c 'd')", "![{}](https://a.test)", "[{}][r]", "<{}>"]
WRAPS += ["[e](https://a.test/{})", "{}\u200b", "{}&shy;", "`x | {} | y`"]
BREAKS = ["{}\\\n", "{}\n"]
FAR = "x." * 30  # keeps a label from announcing a value in the next table
MARKS = [*"*_~`|\\[]()<>#: \n", "**", "\n\n", "```", "\n> ", "\n- ", "\n1. ", "\n# ", "\n|-|-|\n"]
MARKS += ["&#66;", "\n[r]: https://a.test/r\n", "\n    ", "\r", "word", "字", "C:\\", "\n===\n"]


@st.composite
def parted(draw, values, wraps=WRAPS):
    value = draw(values)
    cut = draw(st.integers(0, len(value)))
    return "".join(draw(st.sampled_from(wraps)).format(it) for it in (value[:cut], value[cut:]))


@st.composite
def tables(draw):
    columns = draw(st.lists(st.sampled_from([*LABELLED, ("Note", FAR)]), min_size=1, max_size=3))
    header, row = (
        [draw(parted(st.just(it))) for it in cells] for cells in zip(*columns, strict=True)
    )
    edge = draw(st.sampled_from(["|", ""]))
    lines = [f"{edge}{' | '.join(cells)}|" for cells in (header, ["--"] * len(header), row, row)]
    return "\n" + "\n".join([*lines, FAR, ""])


@st.composite
def markdown(draw):
    pieces = (
        st.sampled_from(MARKS)
        | parted(st.sampled_from(VALUES), WRAPS + BREAKS).map(" {} ".format)
        | tables()
    )
    text = "".join(draw(st.lists(pieces, max_size=6)))
    first, rest = draw(st.sampled_from([("", ""), ("", ""), ("> ", "> "), ("- ", "  ")]))
    return first + text.replace("\n", "\n" + rest)


@settings(max_examples=200, derandomize=True)
@given(markdown())
def test_filtering_what_was_rendered_finds_nothing_new(text):
    redacted = FILTERS.redact(text)
    # Some values can only be told once a neighbour has gone, which is no doing of the renderer's.
    if FILTERS.redact(redacted) == redacted:
        for platform in PLATFORMS:
            seen = shown(platform, redacted)
            found = [seen[it.start : it.end] for it in FILTERS.find(seen, KINDS)]
            # What is left of a redacted value, such as its label and a mark, is no secret.
            left = [re.sub(r"(?i)password: [\W_]*", "", it) for it in found if REDACTED not in it]
            assert not any(left), seen


@settings(max_examples=200, derandomize=True)
@given(markdown())
def test_a_gate_sees_every_word_that_a_reader_can(text):
    visible = visible_text(text)
    for render, read in PLATFORMS.values():
        for chunk in render(text):
            seen, hidden = read(chunk)
            targets = [it for it in hidden if "://" in it]
            words = re.findall(r"\w*[^\W\d]\w*", " ".join([seen, *targets]))
            assert not [word for word in words if word not in visible], visible


@pytest.mark.parametrize(
    ("source", "phrase"),
    [
        ("| a | b | c |\n|-|-|-|\n| `x | BLUE**BIRD** | y` |", "BLUEBIRD"),
        ("See [the page](https://a.test/BLUEBIRD).", "See the page.\nhttps://a.test/BLUEBIRD"),
        ("[the page](https://a.test/%42LUEBIRD)", "BLUEBIRD"),
        ("| Password |\n|-|\n| *hunter2* |", "Password: hunter2"),
        ("Call __init__ with 2*3*4", "Call __init__ with 2*3*4"),
        ("BLUE**BIRD** " + "[" * 80_000, "BLUEBIRD"),
        ("[INFO] worker_1 is *up*\n" * 3000 + "BLUE**BIRD**", "up\nBLUEBIRD"),
    ],
    ids=range(7),
)
def test_a_gate_sees_what_only_rendering_brings_out(source, phrase):
    assert phrase in visible_text(source)


def test_gates_and_renderers_have_the_same_parser():
    def code(module):
        statements = ast.parse(inspect.getsource(module)).body[1:]
        return [ast.dump(it) for it in statements if not isinstance(it, ast.ImportFrom)]

    assert code(hooks.parser) == code(adapters.render.parser)
