import pytest

from adapters.discord.render import plain, render
from tests.adapters.render.readers import assert_whole


def texts(markdown):
    return [chunk.text for chunk in render(markdown)]


@pytest.mark.parametrize(
    "text",
    [
        "# Title\n\n- one\n  - inner\n1. first\n2. second\n> quoted\n> \n> more",
        "**bold** *italic* ~~struck~~ ***both*** [site](https://example.com/a_b)",
        "max_size is 2 * n if a < b, [masked] | about ~5 (or so) C:\\Users #1",
        "https://example.com/_a_/~b/*/c?d=e|f",
        "`a_*b*_\\` and ``a`b``",
        "```python\nif a_ * b:\n    print('**', r'\\n')\n```",
        "@everyone <@&1> <#2> <t:3>",
    ],
)
def test_what_discord_reads_the_same_way_is_left_alone(text):
    assert texts(text) == [text]


@pytest.mark.parametrize(
    ("markdown", "sent"),
    [
        ("__two words__ and _this_", "**two words** and *this*"),
        ("#### Small", "**Small**"),
        ("# About C#", "**About C#**"),
        ("**one\ntwo**", "**one**\n**two**"),
        ("**a `**` b**", "**a** `**` **b**"),
        ("__init__ a||b||c", r"\_\_init\_\_ a\|\|b\|\|c"),
        ("my_var and `x_`", r"my\_var and `x_`"),
        ("\\# a\n\\> b\n\\- c\n1\\. d", "\\# a\n\\> b\n\\- c\n1\\. d"),
        ("1. a\n5. b", "1. a\n5\\. b"),
        ("[a](https://example.com/b_(c))", "[a](<https://example.com/b_(c)>)"),
        ("> - a\n>   ```\n>   b\n>   ```", "> - a\n```\nb\n```"),
        ("````\n```\n````", "```\n`\u200b`\u200b`\n```"),
    ],
)
def test_the_rest_is_put_in_discords_dialect(markdown, sent):
    assert texts(markdown) == [sent]


@pytest.mark.parametrize("language", ["python", "l" * 300])
def test_fences_are_reopened_within_the_limit_and_take_no_emphasis(language):
    code = "\n".join(f"call_{n:04}(*args)" for n in range(180))
    markdown = f"*{'word ' * 397}end*\n\n```{language}\n{code}\n```"
    assert_whole("discord", markdown)
    blocks = [text.split("```")[1] for text in texts(markdown) if "```" in text]
    labels, bodies = zip(*(block.split("\n", 1) for block in blocks), strict=True)
    assert set(labels) == {"python" if language == "python" else ""}
    assert "".join(bodies) == code + "\n"


def test_emphasis_is_closed_and_reopened_across_a_split():
    sent = texts(f"**{'word ' * 900}end**")
    assert len(sent) == 3
    assert all(text.startswith("**word") and text.endswith("d**") for text in sent)


def test_escapes_count_towards_the_limit():
    assert [len(text) for text in texts("a" + "|" * 1500)] == [1999, 1002]


def test_a_split_does_not_turn_the_next_words_into_a_heading():
    assert texts("a" * 2000 + " # b")[1] == "\\# b"


def test_plain_drops_styles_and_keeps_addresses_code_and_escapes():
    [chunk] = render("**a** ~~b~~ [*c*](https://example.com) 2 * 3 `*d*` e||f\n```\n**g**\n```")
    expected = "a b c (https://example.com) 2 * 3 `*d*` e\\|\\|f\n```\n**g**\n```"
    assert plain(chunk).text == expected
