"""A long text is parsed in sections, and must read as if it were not."""

import pytest

from adapters.render.markdown import parse


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("Some **bold** words.\n\n", "Some bold words.\n\n"),
        ("One *long* paragraph\n", "One long paragraph\n"),
        ("One&amp;line ", "One&line "),
        ("- an `item`\n", "• an item\n"),
        ("```\na *b*\n\nc\n```\n\n*d*\n\n", "a *b*\n\nc\n\nd\n\n"),
        ("- a\n  ```\n  *b*\n  *c*\n  ```\n", "• a\n*b*\n*c*\n"),
    ],
    ids=range(6),
)
def test_a_repeated_block_reads_the_same_each_time(source, text):
    assert parse(source * 4000).text == (text * 4000).rstrip()


def test_a_long_code_block_stays_code_to_its_end():
    code = "a = *b*\n" * 10_000
    document = parse(f"Before\n\n```py\n{code}```\n*After*")
    assert document.text == f"Before\n\n{code}After"
    assert document.in_block(len(document.text) - 10)


def test_a_long_table_keeps_its_labels_to_its_end():
    text = parse("| Key | Value |\n|-|-|\n" + f"| a | {'b' * 50} |\n" * 1500).text
    assert text.count(f"Key: a\nValue: {'b' * 50}") == 1500
