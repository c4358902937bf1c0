import pytest

from tests.adapters.render.readers import PLATFORMS, assert_whole

pytestmark = pytest.mark.parametrize("platform", PLATFORMS)


def texts(platform, markdown):
    return [chunk.text for chunk in PLATFORMS[platform][0](markdown)]


@pytest.mark.parametrize(
    ("unit", "gap"),
    [
        ("A line. More of it\nAnother line. Its end", "\n\n"),
        ("A sentence. Then some more words", "\n"),
        ("Step 1. has some words in it.", " "),
        ("这是一个很长的句子。", ""),
        ("words", " "),
    ],
    ids=["paragraph", "line", "sentence", "chinese sentence", "word"],
)
def test_a_cut_falls_at_the_best_kind_of_end(platform, unit, gap):
    text = gap.join([unit] * (9000 // len(unit)))
    sent = texts(platform, text)
    assert len(sent) > 1
    assert all(each.startswith(unit) and each.endswith(unit) for each in sent)
    assert gap.join(sent) == text


@pytest.mark.parametrize(
    "grapheme", ["🌲", "👩‍👩‍👧‍👦", "🇳🇿", "👍🏽", "e\u0301\u0302", "\u1112\u1161\u11ab"]
)
def test_no_grapheme_is_cut(platform, grapheme):
    text = "x" + grapheme * (5000 // len(grapheme))
    sent = texts(platform, text)
    assert_whole(platform, text)
    assert "".join(sent) == text
    assert {each.replace(grapheme, "") for each in sent} == {"x", ""}


def test_a_grapheme_longer_than_a_message_still_arrives(platform):
    text = "e" + "\u0301" * 9000
    assert_whole(platform, text)
    assert "".join(texts(platform, text)) == text


def test_lines_of_code_stay_whole(platform):
    lines = [f"v_{n} = '{'🌲 ' * (400 if n % 9 == 0 else 9)}' * 2" for n in range(60)]
    markdown = "Here:\n\n```python\n" + "\n".join(lines) + "\n```\n\nDone."
    assert_whole(platform, markdown)
    sent = "\n".join(texts(platform, markdown)).split("\n")
    assert [line for line in sent if line.startswith("v_")] == lines


@pytest.mark.parametrize("filler", [" ", "\n", "\u200b"])
def test_a_long_stretch_of_nothing_makes_no_blank_chunk(platform, filler):
    assert_whole(platform, f"```\na\n{filler * 9000}b\n```")


def test_earlier_chunks_stay_as_they_are_while_the_text_grows(platform):
    render, _ = PLATFORMS[platform]
    section = "## Part\n\nSome **bold** 🌲 text. " + "More words follow. " * 20
    text = (section + "\n\n- a\n- b\n\n```py\n" + "    go(1)\n" * 30 + "```\n\n") * 14
    final = render(text)
    assert len(final) > 2
    for end in range(1, len(text), 197):
        settled = render(text[:end])[:-1]
        assert settled == final[: len(settled)]
