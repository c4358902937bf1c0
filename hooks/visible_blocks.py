"""Sets out what a reader sees of each block of Markdown. `hooks.visible` is the way in."""

import re
from collections.abc import Iterable, Iterator
from itertools import zip_longest
from urllib.parse import unquote

from markdown_it.rules_inline import backtick
from markdown_it.token import Token
from markdown_it.utils import EnvType

from hooks.parser import LITERAL, new_parser, parse_blocks, parse_inline, sections

# A terminal, or a client of the HTTP API, takes for markup what a chat keeps, as in `2*3*4`.
_STANDARD = new_parser().disable("literal")
_STANDARD.inline.ruler.at("backticks", backtick)
_PADDED_CODE = re.compile(r"`\s[^`]*\s`")
# Spoilers and underlining, which chats have and CommonMark lacks.
_SPOILER = re.compile(r"\|\|(?=\S)((?:(?!\|\|).){1,2000}+)(?<=\S)\|\|")
_UNDERLINE = re.compile(r"__(?=\S)((?:(?!__).){1,2000}+)(?<=\S)__")
_MAX_LABEL = 80  # A longer one is not repeated in each row.


def visible_blocks(markdown: str) -> Iterator[str]:
    """Yield the text of each block, followed by what can be seen beside it."""
    env: EnvType = {}
    number = ""  # of the list item that the next text begins
    for token in parse_blocks(markdown, env):
        if token.type == "list_item_open" and token.info:
            number += f"{token.info}{token.markup} "
        elif token.type == "inline":
            text, asides = _inline(token.content, env)
            yield number + text
            yield from asides
            number = ""
        elif token.nesting <= 0 and number:
            yield number.rstrip()
            number = ""
        if token.type == "table":
            yield from _table(token.meta["rows"])
        elif token.type == "definition":
            yield token.content
        elif token.type in ("fence", "code_block"):
            yield from filter(None, (_caption(token), token.content.removesuffix("\n")))


def _caption(code: Token) -> str:
    """Return the fence's text. A language is shown only where there is no code to colour."""
    language = r"[A-Za-z0-9][A-Za-z0-9_+#.-]{0,31}(?!\S)" if code.content.strip() else ""
    return re.sub(rf"\A\s*{language}", "", code.info).strip()


def _table(rows: list[list[str]]) -> Iterator[str]:
    header, _, *body = rows
    labels = []
    for cell in header:
        label, asides = _inline(cell, {})
        labels.append(label)
        yield from asides
    for number, row in enumerate(body or [[]]):
        lines = []
        for label, cell in zip_longest(labels[: len(row)] if number else labels, row, fillvalue=""):
            value, asides = _inline(cell, {})
            named = label and (number == 0 or len(label) <= _MAX_LABEL)
            lines += [f"{label}: {value}" if named else value, *asides]
        yield "\n".join(lines)


def _inline(source: str, env: EnvType) -> tuple[str, list[str]]:
    """Return the text of some inline Markdown, and the lines that go beside it."""
    texts, asides = [], []
    for section in sections(source):
        tokens = list(_flattened(parse_inline(section, env)))
        text = in_chat = _joined(tokens, _SPOILER)
        if "__" in section or LITERAL.search(section) or _PADDED_CODE.search(section):
            standard = list(_flattened(parse_inline(section, env, _STANDARD)))
            text = _joined(standard, _SPOILER, _UNDERLINE)
            known = set(text.split("\n"))
            asides += [line for line in in_chat.split("\n") if line not in known]
            tokens += standard
        texts.append(text)
        asides += dict.fromkeys(filter(None, _link_asides(tokens)))
    return "".join(texts), asides


def _link_asides(tokens: Iterable[Token]) -> Iterator[str]:
    for token in tokens:
        target = str(token.attrs.get("href") or token.attrs.get("src", ""))
        if token.markup == "autolink":
            continue
        yield from (target, unquote(target), str(token.attrs.get("title", "")))
        # A chat shows a reference, or a target with escapes, as it is written.
        if re.search(r"\A\]\[|[\\]|&#?\w+;", tail := token.meta.get("tail", "")):
            yield tail


def _joined(tokens: list[Token], *marks: re.Pattern[str]) -> str:
    """Join inline tokens, and remove the given pairs of marks.

    Marks inside code are literal, so each code span is replaced by a NUL meanwhile.
    """
    code = (token.content for token in tokens if token.type == "code_inline")
    stand_ins = {"code_inline": "\0", "softbreak": "\n", "hardbreak": "\n", "image": ""}
    text = "".join([stand_ins.get(token.type, token.content) for token in tokens])
    for pair in marks:
        text = pair.sub(r"\1", text)
    return re.sub("\0", lambda _: next(code), text)


def _flattened(tokens: Iterable[Token]) -> Iterator[Token]:
    for token in tokens:
        yield token
        if token.children:
            yield from _flattened(token.children)
