"""Decides how much of a segment may be shown while the model is still writing it."""

import enum
import re
import time
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Final

from hooks.cleared import Cleared, seal
from hooks.filters import FilterStream
from hooks.latex import MathStream
from hooks.offload import offload
from hooks.outcome import Verdict


class Retract(enum.Enum):
    """The type of `RETRACT`."""

    RETRACT = enum.auto()


RETRACT: Final = Retract.RETRACT  # the live text so far is void

# A full stop ends a sentence only once a space follows: it may be part of a name or a number.
_SENTENCE_END = re.compile(r"""[\n。！？]|[.!?…।؟]["'”’)\]*_]{0,3}\s""")
_LONGEST_END = 5
# Checks may take this many seconds more than the model does. Past that, sentences are checked
# several at a time, so that a slow gate does not hold up the answer once for each of them.
_CHECK_ALLOWANCE = 0.25


class SegmentStream:
    """The live preview of one segment. `Pipeline.clear` still checks the finished text."""

    def __init__(
        self,
        filters: FilterStream | None,
        check: Callable[[str], Awaitable[Verdict]] | None = None,
        math: MathStream | None = None,
        watches: Sequence[Callable[[str], str]] = (),
    ) -> None:
        """Without `filters`, nothing is ever released.

        `check` judges each prefix of whole sentences. `math` converts LaTeX before either sees it,
        and each of `watches` then passes on as much as its gate allows.
        """
        self.streamed = False  # whether live text is on show
        self._filters = filters
        self._check = check
        self._latex_stream = math
        self._watches = watches
        self._text = ""
        self._passed = 0
        self._unreleased = 0  # about how many characters each stage may have to look at again
        self._sentences_end = 0
        self._next_check = time.monotonic() - _CHECK_ALLOWANCE

    async def feed(self, delta: str) -> Cleared | Retract | None:
        """Take the model's next delta, and return the text that may now be shown, if any.

        Returns `RETRACT` if a gate blocks after some text was shown. After a block or a gate's
        failure, nothing more is released.
        """
        if self._filters is None:
            return None
        self._unreleased += len(delta)
        if self._latex_stream:
            delta = await offload(self._unreleased, partial(self._latex_stream.feed, delta))
        for watch in self._watches:
            delta = await offload(len(delta), partial(watch, delta))
        if self._watches and not delta:
            return None
        if self._check is None:
            return await self._show(self._filters, delta)
        end = self._extend(delta)
        started = time.monotonic()
        if end == self._passed or started < self._next_check:
            return None
        verdict = await self._check(self._text[:end])
        self._next_check += 2 * (time.monotonic() - started)
        if verdict == "pass":
            sentences, self._passed = self._text[self._passed : end], end
            return await self._show(self._filters, sentences)
        self._filters = None
        if verdict == "block" and self.streamed:
            self.streamed = False
            return RETRACT
        return None

    def _extend(self, delta: str) -> int:
        """Take a delta in, and return where the last whole sentence ends."""
        start = max(self._sentences_end, len(self._text) - _LONGEST_END)
        self._text += delta
        for match in _SENTENCE_END.finditer(self._text, start):
            self._sentences_end = match.end()
        return self._sentences_end

    async def _show(self, filters: FilterStream, text: str) -> Cleared | None:
        if not (piece := await offload(self._unreleased, partial(filters.feed, text))):
            return None
        self._unreleased = max(self._unreleased - len(piece), 0)
        self.streamed = self.streamed or not piece.isspace()
        return seal(piece, "final")
