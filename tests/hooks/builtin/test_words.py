"""The `words` gate, on whole texts and in previews."""

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from hooks.builtin.word_list import WINDOW
from hooks.outcome import Origin
from hooks.pipeline import BLOCKED
from hooks.settings import GateEntry
from hooks.testing import HookLoadError, check, load_hook

LIVE = Origin(live="edit", in_chat=True)


def listing(*words, action="block", **entry):
    options = {"words": [*words], "action": action}
    return load_hook(
        "absent", "words", gates=[GateEntry(builtin="words", options=options, **entry)]
    )


async def previews(pipeline, deltas):
    stream, shown = pipeline.stream(LIVE), [""]
    for delta in deltas:
        if piece := await stream.feed(delta):
            shown.append(shown[-1] + piece.text)
    return shown


@pytest.mark.parametrize(
    ("word", "text"),
    [
        ("bluebird", "It is BLUE**BIRD**."),
        ("bluebird", "[blue](https://example.org)bird"),
        ("bluebird", "[here](https://example.org/bluebird?x=1)"),
        ("bluebird", "&#98;luebird"),
        ("bluebird", "ＢＬＵＥＢＩＲＤ"),
        ("bluebird", "𝐛𝐥𝐮𝐞ⓑird"),
        ("bluebird", "blue\u200bbi\xadrd"),
        ("bluebird", "b\u0336l\u0336u\u0336e\u0336bírd"),
        ("bluebird", "Bluebird’s plan"),
        ("bluebird", "my_bluebird_plan"),
        ("bluebird", "Bluebird™"),
        ("bluebird", "这是bluebird项目"),
        ("blue bird", "blue\xa0\n  bird"),
        ("blue bird", "> blue\n> bird"),
        ("blue bird", "blue_bird"),
        ("blue bird", "https://example.org/?q=the%20blue+bird"),
        ("straße", "STRASSE"),
        ("café", "CAFE\u0301"),
        ("οδός", "ΟΔΟΣ"),
        ("istanbul", "İSTANBUL"),
        ("ışık", "IŞIK"),
        ("синяя птица", "СИНЯЯ ПТИЦА!"),
        ("سر", "هذا سِـرّ"),
        ("青鸟", "这是**青**鸟项目"),
        ("バード", "ﾌﾞﾙｰﾊﾞｰﾄﾞです"),
        ("파랑새", "파랑새는 비밀"),
        ("ความลับ", "นี่คือความลับนะ"),
        ("c++", "I like C++."),
        ("🐦", "a🐦\ufe0f"),
    ],
)
async def test_a_word_is_blocked_and_never_previewed_however_it_is_written(word, text):
    pipeline = listing(word)
    outcome = await pipeline.clear(text, "final", Origin())
    assert (outcome.shown.text, outcome.decisions[0].detail) == (BLOCKED, f"It has “{word}”.")
    shown = (await previews(pipeline, f"Well now: {text} and so on "))[-1]
    assert shown.startswith("Well now:")
    assert (await pipeline.clear(shown, "final", Origin())).decisions[0].verdict == "pass"


@pytest.mark.parametrize(
    ("word", "text"),
    [
        ("ass", "A class assumes."),
        ("bluebird", "bluebirds, a blue bird, blue_bird and bluebird2"),
        ("blue bird", "It is blue. Bird watchers agree."),
        ("кот", "который"),
        ("कम", "काम कमी"),
        ("バカ", "バガボンド"),
        ("바보", "바볼"),
        ("c++", "Plan C"),
    ],
)
def test_another_word_passes(word, text):
    assert check(listing(word), text).shown.text == text


@pytest.mark.parametrize("shift", range(-12, 2))
def test_a_long_text_is_searched_across_its_windows(shift):
    pipeline, padding = listing("blue bird"), "x" * (WINDOW + shift)
    assert check(pipeline, f"{padding} blue bird").shown.text == BLOCKED
    assert check(pipeline, f"{padding} blue birds {padding}blue bird").shown.text != BLOCKED


def test_escapes_do_not_hide_a_word_in_a_result():
    pipeline = listing("青鸟", surfaces=["result"])
    assert "withheld" in check(pipeline, '{"name": "\\u9752\\u9e1f"}', "result").history


def test_a_nudge_names_the_word():
    assert "“bluebird”" in check(listing("bluebird", action="nudge"), "BLUEBIRD").nudge


async def test_a_preview_grows_word_by_word_and_waits_only_where_a_phrase_may_begin():
    deltas = ["We ", "ass", "ume no ", "blue ", "sky ", "是好"]
    assert await previews(listing("ass", "blue bird"), deltas) == [
        "",
        "We ",
        "We assume no ",
        "We assume no blue sky ",
        "We assume no blue sky 是好",
    ]


@pytest.mark.parametrize(
    "pipeline",
    [
        lambda: listing("x", action="review", stream="sentence"),
        lambda: listing("x", stream="hold"),
        lambda: listing(":)"),
    ],
)
async def test_some_lists_hold_the_stream(pipeline):
    assert pipeline().stream_blockers(LIVE) == ["words"]
    assert await previews(pipeline(), ["One. ", "Two. "]) == [""]


CUTS = ["", "", "*", "**", "_", "`", "~~", "||", "[", "](u)", '](http://u "a b")', "\\", "\u200b"]
GAPS = [" ", "\n", "\n\n", "\n> ", "\n1. ", "\n# ", "\n```sh\n", "&nbsp;", "&#32;", "-", ". "]
SECRETS = listing("ab cd", "efg")
PIECES = st.tuples(
    st.sampled_from(["x*", "x ", "[", "`", ""]),
    *(
        part
        for letter in (["a", "&#97;"], ["b", "B"], GAPS, ["c"], ["d", "d e"], ["f"], ["g", "gs"])
        for part in (st.sampled_from(letter), st.sampled_from(CUTS))
    ),
).map("".join)


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(PIECES, min_size=1, max_size=2).map(" ".join), st.integers(1, 9))
@example('[ab](http://u "a b") cd', 1)
@example("x*a**b** cd", 1)
@example("ab\n```sh\ncd", 2)
async def test_no_preview_holds_an_entry_however_markdown_and_deltas_cut_it(text, size):
    text += " end "
    deltas = [text[start : start + size] for start in range(0, len(text), size)]
    for shown in (await previews(SECRETS, deltas))[1:]:
        outcome = await SECRETS.clear(shown, "final", Origin())
        assert all(it.verdict == "pass" for it in outcome.decisions), shown


@pytest.mark.parametrize(
    ("options", "cause"),
    [({}, "`words`"), ({"words": []}, "at least one"), ({"words": ["a", " "]}, "entry 2")],
)
def test_options_that_do_not_fit_refuse_the_start(home, options, cause):
    home.gates.append(GateEntry(builtin="words", options=options))
    with pytest.raises(HookLoadError, match=cause):
        home.load()


def test_gates_of_one_kind_are_numbered_and_a_users_own_keeps_its_name(home):
    entry = {"builtin": "words", "options": {"words": ["x"]}}
    home.gates += [GateEntry(**entry), GateEntry(**entry, enabled=False), GateEntry(**entry)]
    assert [hook.name for hook in home.load().hooks] == ["words", "words-3"]
    home.gate("words", "return True")
    assert [hook.name for hook in home.load().hooks] == ["words-2", "words-4", "words"]
