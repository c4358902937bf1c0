"""Takes reasoning out of streamed text, with the same result however the text is cut.

A tag opens reasoning where a model would put one: outside code, at the start of a line or at
its end, after a sentence, or hard against a word. Anywhere else the text is talking about the tag.
"""

import re

_NAMES = (
    "think",
    "thinking",
    "reasoning",
    "thought",
    "reasoning_scratchpad",
    "seed:think",
    "mm:think",
)
_CLOSERS = {
    **{f"<{name}>": f"</{name}>" for n in _NAMES for name in (n, n.upper(), n.title())},
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|channel>thought": "<channel|>",
    "<|channel|>analysis<|message|>": "<|end|>",
}
# The framing of the Harmony format around what is meant for the user.
_FRAMING = {
    "<|start|>assistant",
    "<|channel|>final<|message|>",
    "<|channel|>commentary<|message|>",
    "<|end|>",
    "<|return|>",
}
_TAGS = sorted({*_CLOSERS, *_CLOSERS.values(), *_FRAMING})
# What follows an opener helps to tell what it is, so a whole one waits for a character too.
_UNDECIDED = {tag[:length] for tag in _TAGS for length in range(1, len(tag))} | {*_CLOSERS}
_LONGEST = max(map(len, _TAGS)) + 1
_TAG_START = re.compile(r"[<\[◁]")
_INTRODUCED = re.compile(r"(?i)(\b(in|inside|within|as|like|use|with|write):? |[(\"'“‘])$")
_FENCE = re.compile(r"[\s>]*(?:(?:[-*+]|\d+[.)])\s+)?(`{3,}(?=[^`]*$)|~{3,})(.*)")


class ReasoningFilter:
    def __init__(self, hold: bool = False) -> None:
        """With `hold`, nothing is released before a lone closing tag or the end."""
        self.began_inside = False  # a closing tag had no opening: what came before it is void
        self._hold = hold
        self._pending = ""  # may be the start of a tag
        self._ready: list[str] = []
        self._position = _Position()
        self._mentioned: set[str] = set()  # tags that are known to be only talked about
        self._opener = ""
        self._block: list[str] = []
        self._settled = False  # a block has ended, so the text did not begin inside another
        self._skip_space = False

    def feed(self, delta: str) -> str:
        self._pending += delta
        self._read()
        return "" if self._hold or self._position.blank else self._release()

    def finish(self, cut_off: bool = False) -> str:
        """The rest. A tag that never closed was only mentioned, if it is part of a sentence."""
        if cut_off and self._hold:  # before the tag that would have ended its reasoning
            return ""
        while self._opener:
            body = "".join(self._block) + self._pending
            if cut_off or not (self._position.line().strip() or re.match(r" [a-z(]|[,:.]", body)):
                return self._release()
            self._mentioned.add(self._opener)  # no later one closes either
            self._reread(body)
            self._read()
        if (
            self._pending not in _CLOSERS
            or self._position.line().strip()
            or self._position.in_code()
        ):
            self._keep(self._pending)
        return self._release()

    def _read(self) -> None:
        while self._read_block() if self._opener else self._read_text():
            pass

    def _read_text(self) -> bool:
        """Read up to and including the next tag. False if that needs more text."""
        text, done = self._pending, len(self._pending)
        for match in _TAG_START.finditer(text):
            ahead = text[match.start() : match.start() + _LONGEST]
            if ahead in _UNDECIDED:
                done = match.start()
                break
            if tag := next(filter(ahead.startswith, _TAGS), None):
                self._keep(text[: match.start()])
                self._pending = text[match.start() + len(tag) :]
                self._meet(tag)
                return True
        self._keep(text[:done])
        self._pending = text[done:]
        return False

    def _meet(self, tag: str) -> None:
        line = self._position.line()
        quoted = self._position.in_code() or tag in self._mentioned
        attached = re.search(r"(^ *|[\w.!?…。！？)])$", line[-80:]) is not None
        if tag in _CLOSERS:
            apart = line.endswith((". ", "! ", "? ")) or self._pending.startswith("\n")
            filled = self._pending[:1].isalnum() and not _INTRODUCED.search(line[-80:])
            if not quoted and (attached or apart or filled):
                self._opener, self._block = tag, []
                return
            self._mentioned.add(_CLOSERS[tag])
        elif not quoted and tag in _FRAMING and not line.endswith((" ", '"', "'")):
            return
        elif not quoted and attached and not self._settled:
            self.began_inside = True
            self._ready, self._position = [], _Position()
            self._end_block()
            return
        elif not quoted and not line.strip():  # a closer repeated
            self._end_block()
            return
        self._keep(tag)

    def _read_block(self) -> bool:
        closer = _CLOSERS[self._opener]
        inside, found, after = self._pending.partition(closer)
        if not found:
            self._block.append(inside[: -len(closer)])
            self._pending = inside[-len(closer) :]
            return False
        body = "".join(self._block) + inside
        if re.fullmatch(r" ?(and|or|/|,|\.\.\.|…) ?", body):  # "<think> and </think> are tags"
            self._reread(body + closer + after)
        else:
            self._pending = after
            self._end_block()
        return True

    def _reread(self, text: str) -> None:
        """The opener was only mentioned after all, and `text` follows it."""
        self._keep(self._opener)
        self._mentioned.add(_CLOSERS[self._opener])
        self._opener, self._pending = "", text

    def _end_block(self) -> None:
        self._opener, self._hold, self._settled = "", False, True
        self._skip_space = not self._position.line()[-1:].strip()
        if self._position.blank:
            self._ready, self._position = [], _Position()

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


class _Position:
    """Where in its Markdown the text has got to. Worked out only when a tag turns up."""

    def __init__(self) -> None:
        self.blank = True
        self._unread: list[str] = []
        self._fence = ""

    def add(self, text: str) -> None:
        self._unread.append(text)
        self.blank = self.blank and text.isspace()

    def line(self) -> str:
        whole, _, line = "".join(self._unread).rpartition("\n")
        self._unread = [line]
        for fence in filter(None, map(_FENCE.match, whole.split("\n"))):
            if not self._fence:
                self._fence = fence[1]
            elif fence[1].startswith(self._fence) and not fence[2].strip():
                self._fence = ""
        return line

    def in_code(self) -> bool:
        line = self.line()
        indented = line.startswith(("    ", "\t")) and not self.blank
        in_span = "`" in line and line.replace("``", "`").count("`") % 2 == 1
        return bool(self._fence) or indented or in_span
