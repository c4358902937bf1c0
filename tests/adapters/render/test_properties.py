from hypothesis import given, settings
from hypothesis import strategies as st

from adapters.discord import render as discord
from adapters.render.document import VISIBLE, Document
from adapters.render.layout import lay_out
from adapters.render.markdown import parse
from tests.adapters.render.readers import PLATFORMS, assert_whole, read_discord

MARKS = [*"*_~`|\\[]()<>#:.", "**", "***", "__", "~~", "``", "```", "||", "![", "---", "==="]
ENTITIES = ["&amp;", "&#10;", "&#96;"]
STARTS = ["> ", "- ", "+ ", "1. ", "7) ", "# ", "-# ", "|-|-|\n", "[a]: ", "```py\n"]
SPACES = [" ", " ", "    ", "\t", "\n", "\n", "\n\n", "\r", "\xa0", "\u2028", "\u200b"]
WORDS = ["a", "word", "é", "字", "🌲", "@name", "C:\\", '"t"', "\x00"]
LINKS = ["https://example.com/p", "](https://example.com/q)", "](there)"]

PIECES = MARKS + ENTITIES + STARTS + SPACES + WORDS + LINKS
markdown = st.lists(st.sampled_from(PIECES), max_size=30).map("".join)

ANSWER = """\
# Report on `parse_all`

It is **fast, *very* fast**, and ~~slow~~ [documented](https://example.com/a_(b) "Guide").

1. Call `List<String> f(a_b)`:
   ```java title=Main.java
   int x = 2*3*4;
   ```
2. Read ![the chart](https://example.com/c.png)

> A quote
> > inside C:\\_temp

| Name | Size |
|---|--:|
| one | 1 | spare |
"""


def assert_whole_everywhere(text):
    for platform in PLATFORMS:
        assert_whole(platform, text)


@settings(max_examples=500)
@given(markdown | st.text())
def test_any_text_arrives_whole_and_is_accepted(text):
    assert_whole_everywhere(text)


@settings(max_examples=25)
@given(markdown.filter(str.strip), st.sampled_from(["", " ", "\n", "\n\n"]))
def test_any_long_text_arrives_whole_and_is_accepted(text, gap):
    assert_whole_everywhere((text + gap) * (4500 // len(text + gap)))


def test_every_preview_of_an_answer_arrives_whole_and_is_accepted():
    for end in range(len(ANSWER) + 1):
        assert_whole_everywhere(ANSWER[:end])


@given(markdown)
def test_discords_plain_form_is_accepted_and_no_longer(text):
    for chunk in discord.render(text):
        plain = discord.plain(chunk)
        assert read_discord(plain)[0].strip()
        assert len(plain.text) <= len(chunk.text)


@settings(max_examples=250)
@given(st.text("ab1 \n\n.)-+=#>!:]'\xa0\u3000\u2028\x0b\x1c\x00🌲", max_size=12))
def test_skipping_the_parser_for_plain_prose_changes_nothing(text):
    full = Document(lay_out(text))
    if text.strip() and VISIBLE.search(full.text):
        quick = parse(text)
        assert quick.runs(0, len(quick.text)) == full.runs(0, len(full.text))
