"""Follows Markdown's lists, quotes and code blocks, from the start of one line to the next.

A Markdown parser needs the whole text, and a stream has only its beginning.
"""

import re

_QUOTE = "> "
_QUOTE_MARK = re.compile(r" {0,3}> ?")
_ITEM_MARK = re.compile(r" {0,3}(?:[-*+]|\d{1,9}[.)])(?: {1,4}(?! )| )")
_FENCE = re.compile(r" {0,3}(`{3,}(?=[^`$\\]*$)|~{3,})")
_HEADING = re.compile(r" {0,3}#{1,6} ")
_MAX_DEPTH = 20


class Blocks:
    """Follows the blocks of a text, and says what kind of place the current line is in."""

    def __init__(self) -> None:
        self.in_code = False
        self.starts_block = True  # no code span reaches this line from the one before
        self.is_single = False  # a heading or a table's row, which cannot go on in a second line
        self.content = ""  # the start of the line, after the marks of its containers
        self._containers: list[str] = []  # for each open quote or item, what continues it
        self._fence = ""
        self._in_paragraph = False

    @property
    def indent(self) -> str:
        """What a line must start with to stay in the same quotes and list items."""
        return "".join(self._containers)

    def enter(self, line: str) -> None:
        """Take the next line, or its start up to and including its first `$` or backslash."""
        rest, kept = self._continue(line.rstrip("\r").expandtabs(4))
        if self._fence and kept == len(self._containers):
            if re.fullmatch(rf" {{0,3}}{self._fence}{self._fence[0]}* *", rest):
                self._fence = ""
            return
        rest, opened = self._open(rest, kept)
        fence, heading = _FENCE.match(rest), _HEADING.match(rest)
        is_row = rest.lstrip().startswith("|")
        continues = self._in_paragraph and rest.strip() and not (opened or fence or heading)
        if not continues:  # a paragraph goes on even in a line that lacks its indentation
            self._containers[kept:] = opened
        self._fence = fence[1] if fence else ""
        self.in_code = bool(fence) or (not continues and rest.startswith("    "))
        self._in_paragraph = bool(rest.strip()) and not (self.in_code or heading)
        self.starts_block = is_row or not continues
        self.is_single = bool(heading) or "|" in rest
        self.content = rest.lstrip()

    def _continue(self, line: str) -> tuple[str, int]:
        """The line without the marks of the containers that it continues, and their number."""
        for number, container in enumerate(self._containers):
            if container == _QUOTE:
                if not (mark := _QUOTE_MARK.match(line)):
                    return line, number
                line = line[mark.end() :]
            elif line[: len(container)].strip():
                return line, number
            else:
                line = line[len(container) :]
        return line, len(self._containers)

    def _open(self, line: str, depth: int) -> tuple[str, list[str]]:
        """The line without the marks of the containers that it opens, and those containers."""
        opened: list[str] = []
        while depth + len(opened) < _MAX_DEPTH:
            if mark := _QUOTE_MARK.match(line):
                opened.append(_QUOTE)
            elif mark := _ITEM_MARK.match(line):
                opened.append(" " * mark.end())
            else:
                break
            line = line[mark.end() :]
        return line, opened
