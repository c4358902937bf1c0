"""Where in its Markdown a growing text has got to."""

import re

_FENCE = re.compile(r"[\s>]*(?:(?:[-*+]|\d+[.)])\s+)?(`{3,}(?=[^`]*$)|~{3,})(.*)")


class MarkdownPosition:
    """Follows the lines and code blocks of a text. It reads what was added only when asked."""

    def __init__(self) -> None:
        self.blank = True
        self._unread: list[str] = []
        self._fence = ""
        self._earlier_line = ""  # the last whole line that was not blank

    def add(self, text: str) -> None:
        self._unread.append(text)
        self.blank = self.blank and text.isspace()

    def line(self) -> str:
        """The text since the last line break."""
        whole, _, line = "".join(self._unread).rpartition("\n")
        self._unread = [line]
        self._earlier_line = whole.rstrip().rpartition("\n")[2] or self._earlier_line
        for fence in filter(None, map(_FENCE.match, whole.split("\n"))):
            if not self._fence:
                self._fence = fence[1]
            elif fence[1].startswith(self._fence) and not fence[2].strip():
                self._fence = ""
        return line

    def last_words(self) -> str:
        """The last line that is not blank, which may be the one under way."""
        line = self.line()
        return line if line.strip() else self._earlier_line

    def in_code(self) -> bool:
        line = self.line()
        indented = line.startswith(("    ", "\t")) and not self.blank
        in_span = "`" in line and line.replace("``", "`").count("`") % 2 == 1
        return bool(self._fence) or indented or in_span
