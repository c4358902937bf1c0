from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hooks.filters import REDACTED
from tests.hooks.filters.samples import make, noise, streamed

AWS = noise(20) + "/" + noise(10) + "+" + noise(8)
FILTERS = make(pii=["ssn", "phone"], patterns=[r"(?i)password: \S{1,40}"])
FAR = "x." * 30
COLUMNS = {
    "aws_secret_access_key": AWS,
    "Secret access key": AWS,
    "SSN": "536904399",
    "customer_ssn": "536904399",
    "PhoneNumber": "2024561111",
    "Password": "hunter2",
}
LAYOUTS = [
    "| Note | {label} |\n|---|--:|\n| {far} | {value} |\n| {far} | {value} |\n\nDone",
    "Note | **{label}**\n-|-\na \\| {far} | `{value}`",
    "> - | Note | {label} |\n>   |-|-|\n>   | {far} | {value} |",
    "| Note | {label} |\r\n|-|-|\r\n| - | |\r\n| {far} | {value} |\r\n",
    "Note,{label},More\n{far},{value},b\n{far},{value},c\n",
    "\ufeff{label},Note\r\n,{far}\r\n{value},b\r\n",
    'Here it is, in full:\n```csv\n"Note","{label}"\n"a, ""b"" {far}","{value}"\n```',
    'Note,{label}\n"two\n\nlines {far}",{value}\n',
    'Note,{label}\n5" {far},\n{far},{value}\n',
    "Note,{label}\r\n\r\n{far},{value}\r\n\r\n\r\n{far},{value}\r\n",
    "| Note | **{label}:**|\n|-|-|\n| {far} | {value} |",
    "Note\t{label}\n{far}\t{value}",
    "Note;{label}\n1,5 {far};{value}",
    " Note | {label}\n------+------\n {far} | {value}\n(1 row)",
    "NOTE    {label}\n{far} b    {value}\n",
]


@pytest.mark.parametrize("layout", LAYOUTS, ids=range(len(LAYOUTS)))
def test_a_value_is_judged_with_the_label_of_its_column(layout):
    for label, value in COLUMNS.items():
        text = layout.format(label=label, value=value, far=FAR)
        expected = text.replace(value, REDACTED)
        for result in FILTERS.redact(text), streamed(FILTERS, text):
            assert result.replace("`", "") == expected.replace("`", "")


@pytest.mark.parametrize("label", ["Password", "Password:"])
def test_a_value_is_judged_with_the_label_of_its_row(label):
    text = f"| | Ann | Bob |\n|-|-|-|\n|{label}| {{0}} | {{0}} |"
    assert FILTERS.redact(text.format("hunter2")) == text.format(REDACTED)


def test_an_unbounded_pattern_sees_labels_too():
    text = "user,password\nann,{}\n"
    assert make(patterns=[r"password: \S+"]).redact(text.format("x1")) == text.format(REDACTED)


@pytest.mark.parametrize(
    "text",
    [
        "| Order | Total |\n|-|-|\n| 536904399 | 2024561111 |",
        f"order,ssn\n{FAR},\n536904399,\n",
        f"name, ssn\n\n{FAR},536904399",
        f"name,ssn\n\n{FAR},536904399,and more",
    ],
    ids=range(4),
)
def test_a_value_under_another_label_passes(text):
    assert FILTERS.scan(text) == (text, [])


def test_a_row_waits_for_its_end_and_prose_with_commas_does_not():
    stream = FILTERS.stream()
    deltas = "Well, yes\n", "and, so on.\n", "| a | b |\n|-|-|\n", "| c | d", " |\n", "\nDone, "
    released = [*deltas[:3], "", "| c | d |\n", "\nDone, "]
    assert [stream.feed(delta) for delta in deltas] == released


PIECES = [*COLUMNS, *COLUMNS.values(), *'|||,,;\t"\n\n\n\r >*', "  ", "\n|-|-|\n", "\n---\n", FAR]


@settings(max_examples=300, derandomize=True)
@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join), st.lists(st.integers(0, 200)))
def test_any_cutting_of_a_table_gives_the_whole_text_result(text, cuts):
    for whole in text, f"a,Password\n{text}", f"SSN|Password\n-|-\n{text}":
        deltas = [whole[start:end] for start, end in pairwise([0, *sorted(cuts), None])]
        assert streamed(FILTERS, deltas) == streamed(FILTERS, whole) == FILTERS.redact(whole)
