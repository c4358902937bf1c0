"""Converts the formulas in a text that arrives in deltas. A whole text is a stream of one delta.

Only a `$` or a backslash can start a formula. So all that comes before the next one is released at
once, and is not even scanned until one turns up. Nor is the parser imported before then.
"""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from hooks.latex.blocks import Blocks

if TYPE_CHECKING:
    from hooks.latex.spans import FormulaSpan

_INITIAL = re.compile(r"[$\\]")
_LINE_START = re.compile(r"[^\n$\\]*[$\\]?")
_TOKEN = re.compile(
    r"""(?=[\n`$\\:w\]]) (?:
      (?P<line>\n)
    | (?P<ticks>`+)
    | (?: :// | \bwww\. | (?<=\b[A-Za-z]):(?=\\[^(\[]) | \\\\(?=\w) )   # an address or a path
      [!-;=?-_a-{}~]{0,2000}
    | \]\( [^\s()`]{0,2000}                                            # a link's target
    | \${3,100}
    | (?P<opener> \$\$? | \\[(\[] | \\begin | \\boxed )
    | \\(?:[A-Za-z]{1,5}|[!-/:-@\[-`{-~])?
    )""",
    re.VERBOSE,
)
# Bounds the work for one text. A formula costs its length, and a `$` or a bracket that opens none
# costs a little. Once the budget is spent, the rest of the text stays as written.
_BUDGET = 100_000
_LEAST_COST, _COST_OF_A_MISS = 50, 10
_SHORT_TAIL = 128


class MathStream:
    """Converts the formulas in one text. `feed` and `finish` return what they newly release.

    A formula stays as written if `is_sensitive` says so of its source. The filters would find a
    secret there, and might not once its `_` had become an index or its `$` had gone.
    """

    def __init__(self, is_sensitive: Callable[[str], bool]) -> None:
        self._is_sensitive = is_sensitive
        self._budget = _BUDGET
        self._blocks = Blocks()
        self._unscanned: list[str] = []  # deltas that were released without a look
        self._waiting = ""  # deltas that came while a long formula was open
        self._text = "\n"  # from a little before `_scanned`; the break starts the first line
        self._scanned = 0
        self._released = 1
        self._ticks = 0  # how many backticks opened the code span that the scan is in
        self._content_start = -1  # where the line's content starts, if it is a `$` or a backslash
        self._last = ""  # the last character released

    def feed(self, delta: str) -> str:
        self._waiting += delta
        # A long tail is scanned again only when it has grown by an eighth: linear work in all.
        if len(self._waiting) * 8 < len(self._text) - self._released - _SHORT_TAIL:
            return ""
        return self._advance(final=False)

    def finish(self, delta: str = "") -> str:
        self._waiting += delta
        return self._advance(final=True)

    def _advance(self, final: bool) -> str:
        delta, self._waiting = self._waiting, ""
        if self._budget <= 0:
            return delta
        if self._released == len(self._text) and "$" not in delta and "\\" not in delta:
            self._unscanned.append(delta)
            self._last = delta[-1:] or self._last
            return delta
        return self._scan(delta, final)

    def _scan(self, delta: str, final: bool) -> str:
        from hooks.latex.spans import CONTEXT, Undecided

        self._released += sum(map(len, self._unscanned))
        self._text = "".join([self._text, *self._unscanned, delta])
        self._unscanned.clear()
        pieces: list[str] = []
        try:
            while self._budget > 0 and (initial := _INITIAL.search(self._text, self._scanned)):
                held = initial.start()
                while self._scanned <= held:
                    pieces += self._step(final)
        except Undecided:
            pieces.append(self._release(held))
        else:
            pieces.append(self._release(len(self._text)))
        self._forget(max(0, self._scanned - CONTEXT))
        return "".join(pieces)

    def _release(self, stop: int) -> str:
        piece = self._text[self._released : stop]
        self._released += len(piece)
        self._last = piece[-1:] or self._last
        return piece

    def _forget(self, length: int) -> None:
        self._text = self._text[length:]
        self._scanned -= length
        self._released -= length
        self._content_start -= length

    def _step(self, final: bool) -> list[str]:
        """Scan one token. There is one, since a `$` or a backslash lies ahead."""
        from hooks.latex import spans

        token = _TOKEN.search(self._text, self._scanned)
        assert token
        # In case of a wait. The character before may turn out to be the colon of `C:\`.
        self._scanned = max(self._scanned, token.start() - 1)
        if token.end() == len(self._text) and not final:
            raise spans.Undecided
        end, kind = token.end(), token.lastgroup
        if kind == "line":
            self._enter_line(end)
        elif self._blocks.in_code:
            pass
        elif kind == "ticks":
            self._pass_ticks(len(token[0]))
        elif self._ticks:
            if token[0] == "\\`":  # code has no escapes
                end -= 1
        elif kind == "opener":
            if span := spans.find_span(self._text, token.start(), token[0], final=final):
                return self._convert(token.start(), span)
            self._budget -= _COST_OF_A_MISS
        self._scanned = end
        return []

    def _enter_line(self, start: int) -> None:
        line = _LINE_START.match(self._text, start)
        assert line
        self._blocks.enter(line[0])
        if self._blocks.starts_block:
            self._ticks = 0
        self._content_start = line.end() - 1 if self._blocks.content in ("$", "\\") else -1

    def _pass_ticks(self, count: int) -> None:
        if not self._ticks:
            self._ticks = count
        elif count == self._ticks:
            self._ticks = 0

    def _convert(self, start: int, span: FormulaSpan) -> list[str]:
        """The text up to the end of a formula, or nothing yet if that stays as written."""
        from hooks.latex.escaping import escape
        from hooks.latex.formula import Malformed, to_unicode

        self._scanned = span.end
        self._budget -= max(span.end - start, _LEAST_COST)
        quotes = self._blocks.indent.count(">")
        try:
            lines = to_unicode(re.sub(rf"\n(?:[ \t]*>){{0,{quotes}}}", "\n", span.latex))
        except Malformed:
            return []
        if not lines or self._is_sensitive(span.before + self._text[start : span.end] + span.after):
            return []
        if self._blocks.is_single or not span.display:
            lines = ["; ".join(lines)]
        lead = self._release(start)
        befores = ["" if start == self._content_start else self._last, *[""] * (len(lines) - 1)]
        afters = [*[""] * (len(lines) - 1), span.after]
        shown = f"\n{self._blocks.indent}".join(map(escape, lines, befores, afters))
        self._released, self._last = span.end, shown[-1]
        return [lead, shown]
