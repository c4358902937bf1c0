from adapters.telegram.render import render
from adapters.types import Entity
from tests.adapters.render.readers import assert_whole, covered


def styles(markdown):
    return [(e.type, covered(chunk, e)) for chunk in render(markdown) for e in chunk.entities]


def test_offsets_count_utf16_units():
    [chunk] = render("🌲 **b🌲** [c](https://example.com)\n```py\nx\n```")
    assert chunk.entities == (
        Entity("bold", 3, 3),
        Entity("text_link", 7, 1, url="https://example.com"),
        Entity("pre", 9, 1, language="py"),
    )


def test_headings_are_bold_and_lists_have_bullets():
    [chunk] = render("## Plan\n\n- one\n  more\n  - inner\n- two")
    assert chunk.text == "Plan\n\n• one\n  more\n  • inner\n• two"
    assert chunk.entities == (Entity("bold", 0, 4),)


def test_no_style_overlaps_code():
    assert styles("**a `b` c** [`d`](https://example.com)") == [
        ("bold", "a "),
        ("code", "b"),
        ("bold", " c"),
        ("text_link", "d"),
    ]


def test_nested_quotes_are_one_quote_and_separate_quotes_are_two():
    assert styles("> a\n> > b\n\n> c") == [("blockquote", "a\nb"), ("blockquote", "c")]


def test_model_text_pings_nobody():
    text = "[Ann](tg://user?id=7) **@ann_smith** ann@example.com https://example.com/@ann"
    assert styles(text) == [("code", "@ann_smith")]


def test_entities_beyond_the_limit_go_to_the_next_chunk():
    text = " ".join(f"**w{n}**" for n in range(250))
    first, second, third = (len(chunk.entities) for chunk in render(text))
    assert 90 < first <= 100 and 90 < second <= 100 and first + second + third == 250


def test_long_addresses_are_spread_over_chunks():
    text = " ".join(f"[w{n}](https://example.com/{'p' * 900})" for n in range(30))
    assert_whole("telegram", text)
    assert len(styles(text)) == 30


def test_code_keeps_its_indentation_when_telegram_trims_a_message():
    code = "\n".join(f"    step_{n}()" for n in range(600))
    chunks = render(f"```\n{code}\n```")
    assert len(chunks) > 1
    assert all(chunk.text == chunk.text.strip() for chunk in chunks)
    assert "\n".join(covered(chunk, chunk.entities[0]) for chunk in chunks) == code


def test_a_chunk_leaves_room_to_spell_out_its_addresses():
    for chunk in render(f"{'word ' * 100}[link](https://example.com/{'p' * 200}) " * 30):
        assert len("\n".join([chunk.text, *(entity.url for entity in chunk.entities)])) <= 4096
