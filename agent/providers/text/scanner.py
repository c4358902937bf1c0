"""Takes reasoning, written tool calls and control tokens out of streamed text.

A tag opens reasoning where a model would put one: outside code, at the start of a line or at
its end, after a sentence, or hard against a word. Anywhere else the text is talking about the tag.
One scanner does all three jobs, since a call inside reasoning must not run, and a tag inside a
call's arguments must stay.
"""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import replace
from functools import cache
from typing import TYPE_CHECKING

from agent.providers.base import PartialCall
from agent.providers.text import call_markup, examples
from agent.providers.text.call_markup import CallStart
from agent.providers.text.call_parsing import read_calls, unreadable
from agent.providers.text.position import MarkdownPosition
from agent.providers.text.tags import CONTROL_TOKENS, REASONING_CLOSERS

if TYPE_CHECKING:
    import regex

_TAGS = {*REASONING_CLOSERS, *REASONING_CLOSERS.values(), *CONTROL_TOKENS, *call_markup.CLOSERS}
# What follows an opener helps to tell what it is, so a whole one waits for a character too.
_UNDECIDED = {tag[:n] for tag in _TAGS for n in range(1, len(tag))} | {*REASONING_CLOSERS}
_LONGEST = max(map(len, _TAGS)) + 1
_MARKUP_START = re.compile(r"(?m)[<\[\]◁{`]|^f")  # the last is for Phi's `functools[`
_INTRODUCED = re.compile(r"(?i)(\b(in|inside|within|as|like|use|with|write):? |[(\"'“‘])$")
_LAST_TOKEN = re.compile(rf"(?:{'|'.join(map(re.escape, CONTROL_TOKENS))})\s*\Z")
_SPACE_AT_END = 100  # characters; a control token that so many follow has ended the response
_ONLY_SPACE = re.compile(rf"\s{{0,{_SPACE_AT_END}}}\Z")
MAX_CALLS = 100  # one without a closer has the rest read again; only a stuck model writes more


@cache
def _any_tag() -> re.Pattern[str]:
    """Return the pattern of all tags. It is slow to compile, so that waits for its first use."""
    return re.compile("|".join(map(re.escape, sorted(_TAGS, key=len, reverse=True))))


class TextScanner:
    """Filters one message as it streams. Feed it each delta, and show what it returns."""

    def __init__(self, tools: Collection[str] | None = None, hold: bool = False) -> None:
        """`tools` are the names that the model was offered. With None, calls are left as text.

        With `hold`, nothing is released before a lone closing tag of reasoning, or the end.
        """
        self.began_inside = False  # a closing tag had no opening: what came before it is void
        self.calls: list[PartialCall] = []
        self._tools, self._hold = tools, hold
        self._pending = ""  # not yet read, since it may be the start of markup
        self._ended = self._cut_off = False
        self._ready: list[str] = []
        self._position = MarkdownPosition()
        self._mentioned: set[str] = set()  # tags that are known to be only talked about
        self._opener = ""  # of the reasoning that is being read
        self._call: CallStart | None = None  # of the call that is being read
        self._block: list[str] = []  # what has been read of either
        self._settled = False  # reasoning has ended, so the text did not begin inside any
        self._skip_space = False

    def feed(self, delta: str) -> str:
        self._pending += delta
        self._read()
        return "" if self._hold or self._position.blank else self._release()

    def finish(self, cut_off: bool = False, reasoned: bool = False) -> str:
        """Return the remaining text. `reasoned` says that reasoning came in a field of its own."""
        self._ended, self._cut_off = True, cut_off
        in_mid_thought = cut_off and not reasoned
        self._read()
        if in_mid_thought and self._hold:  # before the tag that would have ended its reasoning
            self.calls.clear()
            return ""
        while self._opener:  # a tag that never closed was only mentioned, if a sentence holds it
            body = "".join(self._block) + self._pending
            in_sentence = self._position.line().strip() or re.match(r" [a-z(]|[,:.]", body)
            if in_mid_thought or not in_sentence:
                break
            self._mentioned.add(self._opener)  # no later one closes either
            self._reread(body)
            self._read()
        return self._release()

    def _read(self) -> None:
        """Read as much of the pending text as can be decided. A reader returns False to wait."""
        more = True
        while more:
            if self._call:
                more = self._read_call(self._call)
            else:
                more = self._read_reasoning() if self._opener else self._read_text()

    def _read_text(self) -> bool:
        text, kept = self._pending, 0
        for at in (found.start() for found in _MARKUP_START.finditer(text)):
            call = None if self._tools is None else call_markup.match_start(text, at)
            tag = _any_tag().match(text, at)
            undecided = (
                text[at : at + _LONGEST] in _UNDECIDED
                or (call and call.partial)
                or (tag and tag[0] in CONTROL_TOKENS and _ONLY_SPACE.match(text, tag.end()))
            )
            if not (call or tag or undecided):
                continue
            self._keep(text[kept:at])
            kept = at
            if undecided and not self._ended:
                self._pending = text[at:]
                return False
            if call and (start := self._call_start(call)):
                self._call, self._block = start, []
                self._pending = text[at + len(start.opener) :]
                return True
            if tag:
                self._pending = text[tag.end() :]
                self._handle_tag(tag[0])
                return True
        self._keep(text[kept:])
        self._pending = ""
        return False

    def _call_start(self, match: regex.Match[str]) -> CallStart | None:
        position = self._position
        if examples.is_example(position):
            return None
        start = call_markup.call_start(match, position.line(), position.blank, self._tools or ())
        if start and examples.may_be_example(position):
            return replace(start, must_be_last=True)
        return start

    def _read_call(self, start: CallStart) -> bool:
        if (start.must_be_last or start.to_last_closer) and not self._ended:
            return False
        markup, after = self._read_to(start.closer, last=start.to_last_closer)
        if after is None and not self._ended:
            return False
        self._call = None
        calls, rest = read_calls(markup)
        rest += after or ""
        is_example = start.must_be_last and examples.has_prose(rest)
        if after is None and not calls[0].name and (start.must_be_last or not start.opener):
            is_example = examples.is_prose(markup)
        if is_example:
            self._keep_example(start, markup, after)
            return True
        if after is not None and not (calls[0].name or start.to_last_closer):
            self._call, self._block = replace(start, to_last_closer=True), []
            self._pending = markup + start.closer + after
            return True
        if after is None and self._cut_off:  # the call may look whole, and lack an argument
            calls, rest = [unreadable(markup)], ""
        if after is None and len(self.calls) >= MAX_CALLS:
            calls, rest = [unreadable("")], ""
        self.calls += calls
        self._pending = rest
        self._skip_space = not self._position.line()[-1:].strip()
        return True

    def _keep_example(self, start: CallStart, markup: str, after: str | None) -> None:
        """Show an example whole, so that no part of it is taken for a call of its own."""
        if after is None:  # it runs to the end, where a control token may stand
            last = _LAST_TOKEN.search(markup)
            self._keep(start.opener + (markup[: last.start()] if last else markup))
        else:
            self._keep(start.opener + markup + start.closer)
        self._pending = after or ""

    def _read_reasoning(self) -> bool:
        closer = REASONING_CLOSERS[self._opener]
        body, after = self._read_to(closer)
        if after is None:
            return False
        if re.fullmatch(r" ?(and|or|/|,|\.\.\.|…) ?", body):  # "<think> and </think> are tags"
            self._reread(body + closer + after)
        else:
            self._pending = after
            self._end_reasoning()
        return True

    def _read_to(self, closer: str, last: bool = False) -> tuple[str, str | None]:
        """The block under way and the text after `closer`, which is None if that has not come."""
        if closer and closer in self._pending:
            inside, _, after = (str.rpartition if last else str.partition)(self._pending, closer)
            return "".join(self._block) + inside, after
        safe = max(len(self._pending) - len(closer), 0)
        self._block.append(self._pending[:safe])
        self._pending = self._pending[safe:]
        return "".join(self._block) + self._pending if self._ended else "", None

    def _handle_tag(self, tag: str) -> None:
        line = self._position.line()
        quoted = self._position.in_code() or tag in self._mentioned
        attached = re.search(r"(^ *|[\w.!?…。！？)])$", line[-80:]) is not None
        if tag in REASONING_CLOSERS:
            apart = line.endswith((". ", "! ", "? ")) or self._pending.startswith("\n")
            filled = self._pending[:1].isalnum() and not _INTRODUCED.search(line[-80:])
            opens = (attached or apart or filled) if self._pending else not line.strip()
            if opens and not quoted:
                self._opener, self._block = tag, []
                return
            self._mentioned.add(REASONING_CLOSERS[tag])
        elif tag in CONTROL_TOKENS:
            if not self._is_mention(tag, line, quoted):
                return
        elif tag in call_markup.CLOSERS:
            if self.calls and not quoted:  # the server took the opening tag, and left this one
                return
        elif not quoted and attached and not self._settled:
            self.began_inside = True
            self._ready, self._position, self.calls = [], MarkdownPosition(), []
            self._end_reasoning()
            return
        elif not quoted and not line.strip():  # a closer repeated
            self._end_reasoning()
            return
        self._keep(tag)

    def _is_mention(self, token: str, line: str, quoted: bool) -> bool:
        """Whether a control token is talked about. One that ends the response never is."""
        if token == "</s>" and "<s>" in line:  # HTML's strikethrough
            return True
        if not self._pending[: _SPACE_AT_END + 1].strip():
            return False
        in_sentence = line.endswith((" ", '"', "'", "(")) and self._pending[0] in " \"'),.:;?"
        return quoted or in_sentence

    def _reread(self, text: str) -> None:
        """Keep the opening tag as plain text after all, and read the `text` after it again."""
        self._keep(self._opener)
        self._mentioned.add(REASONING_CLOSERS[self._opener])
        self._opener, self._pending = "", text

    def _end_reasoning(self) -> None:
        self._opener, self._hold, self._settled = "", False, True
        self._skip_space = not self._position.line()[-1:].strip()
        if self._position.blank:
            self._ready, self._position = [], MarkdownPosition()

    def _keep(self, text: str) -> None:
        if self._skip_space:
            text = text.lstrip()
        if text:
            self._skip_space = False
            self._ready.append(text)
            self._position.add(text)

    def _release(self) -> str:
        text = "".join(self._ready)
        self._ready.clear()
        return text
