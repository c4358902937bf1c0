"""The text that a reader sees once Markdown is rendered."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

INVISIBLE = (
    r"\x00-\x08\x0e-\x1f\x7f-\x9f\xad\u034f\u0600-\u0605\u061c\u06dd\u070f\u0890\u0891\u08e2"
    r"\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u202a-\u202e\u2060-\u206f\u3164"
    r"\ufe00-\ufe0f\ufeff\uffa0\ufff9-\ufffb\U000110bd\U000110cd\U00013430-\U0001343f"
    r"\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e0fff"
)
"""The inside of a character class: control, format and other characters that take no room."""

# Spoilers and underlining, which chats have and CommonMark lacks.
_CHAT_MARKS = r"(\|\||__)(?=\S)(.{1,2000}?)(?<=\S)\1"


def visible_text(markdown: str) -> str:
    """Return the words without marks, link targets, escapes or invisible characters.

    Code stays as it is written. Blocks are separated by line breaks. What a chat shows beside the
    words, such as a link's title or a target that it cannot open, gets a line of its own.
    """
    if re.search(r"[*_~`|\[<&\\#>]", markdown):
        markdown = "\n".join(_blocks(markdown))
    return re.sub(f"[{INVISIBLE}]", "", markdown)


@cache
def _parser() -> MarkdownIt:
    from markdown_it import MarkdownIt

    from hooks.emphasis import cjk_emphasis

    options = {"html": False, "maxNesting": 100, "inline_definitions": True}
    return MarkdownIt("commonmark", options).enable("strikethrough").use(cjk_emphasis)


def _blocks(markdown: str) -> Iterator[str]:
    for token in _parser().parse(markdown):
        if token.type == "inline":
            yield _without_chat_marks(token.children or ())
            yield from filter(None, _link_asides(token.children or ()))
        elif token.type == "definition":
            yield " ".join(token.meta[part] for part in ("label", "url", "title")).strip()
        elif token.type in ("fence", "code_block"):
            # A language is shown only where there is no code for it to colour.
            caption = token.info.strip().partition(" ")[2] if token.content.strip() else token.info
            yield from filter(None, (caption, token.content.removesuffix("\n")))


def _link_asides(tokens: Sequence[Token]) -> Iterator[str]:
    for token in tokens:
        if token.type in ("link_open", "image") and token.markup != "autolink":
            target = str(token.attrs.get("href", ""))
            yield str(token.attrs.get("src", "" if target.startswith("http") else target))
            yield str(token.attrs.get("title", ""))


def _without_chat_marks(tokens: Sequence[Token]) -> str:
    """Join inline tokens, and remove the marks of spoilers and underlining.

    Marks inside code are literal, so each code span is replaced by a NUL meanwhile.
    """
    pieces = list(_pieces(tokens))
    code = (token.content for token in pieces if token.type == "code_inline")
    stand_ins = {"code_inline": "\0", "softbreak": "\n", "hardbreak": "\n"}
    text = "".join(stand_ins.get(token.type, token.content) for token in pieces)
    return re.sub("\0", lambda _: next(code), re.sub(_CHAT_MARKS, r"\2", text))


def _pieces(tokens: Sequence[Token]) -> Iterator[Token]:
    for token in tokens:
        yield from _pieces(token.children) if token.children else [token]
