from hypothesis import given
from hypothesis import strategies as st

from agent.documents.parts import Part
from gateway.search.splitting import PASSAGE_CHARS, pieces, spans

BITS = ["# Title\n", "| a | b |\n", "\n", "word " * 60, "x" * 400, "好。" * 90, "End. ", "\r\n"]


@given(st.lists(st.lists(st.sampled_from(BITS)).map("".join)), st.sampled_from(["a.md", "a.csv"]))
def test_passages_are_short_and_lose_no_text(texts, name):
    made = [it.text for it in pieces([Part("", text) for text in texts], name)]
    assert all(len(text) <= PASSAGE_CHARS for text in made)
    assert "".join("".join(made).split()) == "".join("".join(texts).split())


def test_a_row_far_down_a_table_keeps_its_heading_and_header():
    rows = "| pear | 2 |\n" * 100
    parts = [Part("", f"# Prices\n\n| Fruit | Price |\n{rows}"), Part("", rows), Part("", "Done.")]
    *_, row, after = pieces(parts, "a.md")
    assert (row.header, after.header) == ("# Prices\n| Fruit | Price |", "# Prices")


def test_no_passage_ends_inside_a_key():
    begin, end = (f"-----{it} PRIVATE KEY-----\n" for it in ("BEGIN", "END"))
    half = f"{'A' * 64}\n" * 12
    text = f"{'So. ' * 100}\n{begin}{half}{half}{end}"
    assert any(f"{begin}{half}{half}{end.strip()}" in text[a:b] for a, b in spans(text))
    parts = [Part("", begin + half), Part("", half + end)]
    assert next(pieces(parts, "a.txt")).text == begin + half + half + end.strip()
