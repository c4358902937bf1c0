"""Paragraphs, lists, quotes, code and tables, set out as lines of runs."""

import re
from dataclasses import dataclass

from markdown_it.token import Token
from markdown_it.utils import EnvType
from msgspec.structs import replace

from adapters.render import tables
from adapters.render.document import BULLET, PLAIN, Run, Style
from adapters.render.inline import inline_runs
from adapters.render.parser import parse_blocks, parse_inline

_LANGUAGE = re.compile(r"[A-Za-z0-9][A-Za-z0-9_+#.-]{0,31}(?!\S)")


def lay_out(source: str) -> list[Run]:
    """Parse Markdown, and return the runs that a reader sees, line breaks included."""
    page = _Page()
    for token in parse_blocks(source, page.env):
        page.add(token)
    return page.runs


@dataclass
class _List:
    first: int
    items: int = 0

    def marker(self, item: Token, style: Style) -> Run:
        expected = self.first + self.items
        self.items += 1
        if not item.info:  # a plus stays, since it may be a sign or a line of a diff
            return Run("+ " if item.markup == "+" else f"{BULLET} ", replace(style, marker=True))
        # "1. 1. 1." counts up. Any other number out of step is text, which nobody renumbers.
        number = str(expected) if item.info == str(self.first) else item.info
        return Run(f"{number}{item.markup} ", replace(style, marker=number == str(expected)))


class _Page:
    def __init__(self) -> None:
        self.runs: list[Run] = []
        self.env: EnvType = {}
        self._lists: list[_List] = []
        self._containers = [(PLAIN, "")]  # the style and indent in each open item, quote or heading
        self._next_line = 0  # of the source, after the last thing written
        self._after_marker = False
        self._in_quote = False  # the last thing written is in a quote that is still open

    def add(self, token: Token) -> None:
        style, indent = self._containers[-1]
        match token.type:
            case "bullet_list_open" | "ordered_list_open":
                self._lists.append(_List(int(token.attrs.get("start", 1))))
            case "bullet_list_close" | "ordered_list_close":
                self._lists.pop()
            case "list_item_open":
                self._item(token, style, indent)
            case "blockquote_open":
                self._containers.append((Style(quote=True), ""))
                self._after_marker = False
            case "heading_open":
                heading = replace(style, bold=True, heading=int(token.tag[1]))
                self._containers.append((heading, indent))
            case "list_item_close" | "blockquote_close" | "heading_close":
                self._containers.pop()
                self._after_marker = False
                self._in_quote &= self._containers[-1][0].quote
            case "inline":
                self._write(
                    token, inline_runs(parse_inline(token.content, self.env), style, indent)
                )
            case "fence" | "code_block":
                self._code(token, style)
            case "table":
                self._table(token, style, indent)
            case "definition":
                self._write(token, [Run(token.content, style)])
            case "hr":
                self._write(token, [Run("─" * 10, style)])

    def _item(self, token: Token, style: Style, indent: str) -> None:
        marker = self._lists[-1].marker(token, style)
        self._write(token, [marker])
        self._containers.append((style, indent + " " * len(marker.text)))
        self._next_line = token.map[0] + 1 if token.map else 0
        self._after_marker = True

    def _code(self, token: Token, style: Style) -> None:
        code = token.content.rstrip().lstrip("\n")
        info = token.info.strip()
        match = _LANGUAGE.match(info) if code else None
        language = match[0] if match else ""
        if caption := info.removeprefix(language).strip():
            self._write(token, [Run(caption, style)])
        self._write(token, [Run(code, Style(block=language))])

    def _table(self, token: Token, style: Style, indent: str) -> None:
        header, rules, *body = token.meta["rows"]
        rows = [
            [inline_runs(parse_inline(cell, {}), style) for cell in row] for row in (header, *body)
        ]
        if text := tables.aligned(rows, rules):
            self._write(token, [Run(text, Style(block=""))])
        else:
            self._write(token, tables.labelled(rows, style, indent))

    def _write(self, token: Token, runs: list[Run]) -> None:
        """Start a line, after a blank one if the source has one, and put `runs` on it."""
        if not any(run.text for run in runs):
            return
        first, last = token.map or (0, 0)
        style, indent = self._containers[-1]
        block = runs[0].style.block is not None  # starts its line, outside any list or quote
        quote = style.quote and not block
        if self.runs and (block or not self._after_marker):
            gap = "\n\n" if first > self._next_line else "\n"
            self.runs.append(Run(gap, Style(quote=quote and self._in_quote)))
            self.runs.append(Run("" if block else indent, Style(quote=quote)))
        self.runs += runs
        self._next_line, self._after_marker, self._in_quote = last, False, quote
