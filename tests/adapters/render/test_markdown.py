import pytest

from adapters.render.markdown import parse
from tests.adapters.render.readers import PLATFORMS, assert_whole, shown

pytestmark = pytest.mark.parametrize("platform", PLATFORMS)


@pytest.mark.parametrize(
    "text",
    [
        "Keep limit under 3 * k while i < j.",
        "List<String> and <div class='a'>inside</div> <!-- note -->",
        "snake_case_name, __init__ and self.__dict__",
        "2*3*4, a*b*c, (a+b)*(c+d)*e and x**2 + y**2",
        "src/**/*.py, lib/**/*.js and *.*",
        "stray * and ** and _ and ~~ and ` and [ and \\",
        "left||middle||right and one__two__three",
        r"C:\Users\_me\*.txt \\host\_share ..\..\_out %TEMP%\_a repo\.git D:\ ",
        "https://example.com/_a_/b__c__d?x=1&copy;=2",
        "handlers[kind](event) and [notes](./notes.md 'old') and [empty]()",
        "[bad](https://no_host/) [port](https://example.com:99999) <mail@example.com>",
        "[run](javascript:alert(1)) [you](tg://user?id=1) ![chart](chart.png)",
        '[unused]: https://example.com/page "Its title"',
        "See [the guide][1].\n\n[1]: https://example.com/guide",
        "42.",
        "3. three\n4. four\n9. nine",
        "#",
        ">",
        "```",
        "&nbsp;",
        "-# not small print",
    ],
)
def test_text_that_is_not_formatting_arrives_as_written(platform, text):
    assert shown(platform, text) == text.strip()


@pytest.mark.parametrize(
    ("markdown", "seen"),
    [
        ("**a** *b* _c_ ~~d~~ `e` __f g__ un**believ**able", "a b c d e f g unbelievable"),
        (r"\*not bold\* &amp; \# 1\. wait\.\.\.", "*not bold* & # 1. wait..."),
        ('[site](https://example.com "Home page")', "site (Home page)"),
        ("![a cat](https://example.com/c.png)", "a cat (https://example.com/c.png)"),
        ("[https://a.org](https://b.org)", "https://a.org (https://b.org)"),
        ("<https://example.com>", "https://example.com"),
        ("1. a\n1. b\n1. c", "1. a\n2. b\n3. c"),
        ("Look:\n```pyth", "Look:\npyth"),
        ("```python\nx = 1", "x = 1"),
        ("```js title=app.js\nrun()\n```", "title=app.js\nrun()"),
        ("one\x00two", "one\ufffdtwo"),
        ("one\u2028two&#13;three", "one\ntwo\nthree"),
        ("\u200b", "\ufffd"),
    ],
)
def test_formatting_leaves_its_words_on_show(platform, markdown, seen):
    assert shown(platform, markdown) == seen


@pytest.mark.parametrize("blank", ["", " \n\t\n"])
def test_a_blank_text_gives_no_chunk(platform, blank):
    assert PLATFORMS[platform][0](blank) == []


@pytest.mark.parametrize(
    "markdown",
    [
        "> " * 500 + "deep",
        "- " * 500 + "deep",
        "".join(f"{'  ' * level}- level{level}\n" for level in range(40)),
        "[" * 300 + "deep" + "](https://example.com)" * 300,
        "![" * 300 + "deep" + "](https://example.com)" * 300,
        "[![[a](https://inner.org)](b)](https://outer.org)",
        "*a **b " * 300 + "deep" + " c** d*" * 300,
    ],
    ids=["quotes", "bullets", "indents", "links", "images", "link in a link", "emphasis"],
)
def test_very_deep_nesting_loses_nothing(platform, markdown):
    assert_whole(platform, markdown)


@pytest.mark.parametrize(
    "markdown",
    [
        "[a](RED**FOX**)",
        "[a](https://example.com/RED&#70;OX)",
        '[a](https://example.com "RED&#70;OX")',
        "[a]: RED**FOX**",
        "```RED**FOX** x\ncode",
        "RED||FOX||",
        "RED__FOX__",
        "RED\x00FOX RED\u2028FOX",
        "| a | b |\n|-|-|\n|RED|FOX|",
    ],
)
def test_text_that_the_filters_saw_apart_is_not_joined(platform, markdown):
    render, read = PLATFORMS[platform]
    assert "REDFOX" not in str([read(chunk) for chunk in render(markdown)])


def test_a_narrow_table_is_aligned_monospace(platform):
    table = "| Tree | Age |\n|---|--:|\n| **Oak** | 120 |\n| 松 | 7 |"
    assert shown(platform, table) == "Tree │ Age\n─────┼────\nOak  │ 120\n松   │   7"
    assert parse(table).in_block(0)


def test_a_wide_table_is_labelled_rows(platform):
    long = "a cell that is far too long for a phone to show"
    table = f"| Name | Note |\n|---|---|\n| one | {long} |\n| two | short |"
    assert shown(platform, table) == f"Name: one\nNote: {long}\n\nName: two\nNote: short"


@pytest.mark.parametrize("padding", ["", "wide " * 30])
@pytest.mark.parametrize(
    "body",
    ["", "| one |", "| one | two | three | four |", "| `a|b` | [c](https://example.com/d) |\n|e|"],
)
def test_a_ragged_table_loses_no_cell(platform, padding, body):
    assert_whole(platform, f"| left | right {padding}|\n|---|---|\n{body}")


def test_a_very_long_label_is_not_repeated_for_every_row(platform):
    text = shown(platform, f"| {'label ' * 50} |\n|---|\n" + "| cell |\n" * 20)
    assert (text.count("label"), text.count("cell")) == (50, 20)
