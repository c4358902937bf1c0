"""What `split_markdown` asks of a platform's `write`."""

import pytest

from adapters.render import split_markdown
from adapters.render.document import text_with_addresses
from adapters.types import Chunk


def within(length):
    def write(runs):
        text = text_with_addresses(runs)
        return Chunk(text) if len(text) <= length else None

    return write


def test_an_address_that_fits_no_message_arrives_as_text():
    long, short = f"https://example.org/{'a' * 200}", "https://example.org/b"
    chunks = split_markdown(f"See [this]({long}) and [that]({short}).", within(100), 100)
    shown = "".join(chunk.text for chunk in chunks).replace(" ", "")
    assert shown == f"Seethis({long})andthat({short})."


def test_a_writer_that_takes_nothing_is_an_error_and_no_endless_loop():
    with pytest.raises(ValueError, match="no room"):
        split_markdown("Hello", within(0), 100)


def test_dense_markup_is_formatted_only_a_few_times_and_fills_its_chunks():
    offered = []

    def write(runs):
        offered.append(len(runs))
        return within(4096)(runs) if len(runs) <= 200 else None

    chunks = split_markdown("**a** b " * 20_000, write, 4096)
    assert sum(offered) < 4 * 40_000
    assert len(chunks) < 1.1 * 200


def test_plain_text_after_dense_markup_gets_whole_messages_again():
    def write(runs):
        return within(1000)(runs) if len(runs) <= 10 else None

    chunks = split_markdown("**a** b " * 100 + "word " * 1000, write, 1000)
    assert all(len(chunk.text) > 900 for chunk in chunks[-5:-1])
