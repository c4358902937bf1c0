"""For queries and pipes: the answer on stdout as it was written, and all else on stderr."""

import asyncio
import json
import sys
import threading
from concurrent.futures import Future
from typing import TextIO

from adapters.base import Abilities, Intake
from adapters.terminal.view import View, choices, choose, harmless
from adapters.transcript import Transcript
from adapters.types import SendRequest, TurnEnd


class Plain(View):
    abilities = Abilities(local=True, live="append", delivers_later=False)

    def __init__(self, chat: str, query: str | None, as_json: bool) -> None:
        super().__init__(chat)
        self._query, self._as_json = query, as_json
        self._answer, self._asides = Transcript(), Transcript()
        self._command = self._unread = False
        self._last_aside = ""
        self._line: asyncio.Future[bytes] | None = None

    async def run(self, intake: Intake) -> None:
        if self._query is not None:
            await self._converse(intake, self._query)
            return
        while line := await self._reading():
            self._line = None
            if text := line.decode("utf-8-sig", "replace").strip():
                await self._converse(intake, text)

    async def _converse(self, intake: Intake, text: str) -> None:
        self._command = text.lstrip().startswith("/")
        await self.say(intake, text)
        while self.waiting:
            if self.questions:
                await self._decide(intake, next(iter(self.questions)))
            else:
                await self.change()

    async def _decide(self, intake: Intake, message: str) -> None:
        buttons = self.questions[message]
        button = None
        if sys.stdin and sys.stdin.isatty():
            self._write(sys.stderr, f"{choices(buttons)}: ")
            line = self._reading()
            line.add_done_callback(lambda _: self.changed.set())
            while message in self.questions and not line.done():
                await self.change()
            if message not in self.questions:
                return  # it timed out
            self._line = None
            button = choose(buttons, line.result().decode(errors="replace"))
        else:
            self._write(sys.stderr, "Denied, since there is no terminal to ask on.\n")
        del self.questions[message]
        await self.say(intake, (button or buttons[-1]).command)

    def _reading(self) -> asyncio.Future[bytes]:
        """The next line of stdin. A read cannot be cancelled, so an abandoned one is reused."""
        if self._line is None:
            line: Future[bytes] = Future()
            line.set_running_or_notify_cancel()
            threading.Thread(target=lambda: line.set_result(_read_line()), daemon=True).start()
            self._line = asyncio.wrap_future(line)
        return self._line

    def show(self, message: str, parcel: SendRequest) -> None:
        aside = parcel.surface == "progress" or (
            parcel.surface == "notice" and (self._as_json or not self._command)
        )
        if aside or parcel.buttons:
            self._aside(self._asides.grow(message, parcel.chunk.text))
        elif not self._as_json:
            piece = self._answer.add(message, parcel)
            self._write(sys.stdout, piece + (self._answer.end_line() if parcel.finished else ""))

    def finish(self, end: TurnEnd) -> None:
        error = harmless(end.error).strip()
        self.failed |= bool(error)
        if not self._as_json:
            self._write(sys.stdout, self._answer.release(error) + self._answer.end_line())
        elif end.result is not None:
            self._write(sys.stdout, f"{json.dumps(end.result)}\n")
        if error != self._last_aside:
            self._aside(error)
        self._last_aside = ""

    def _aside(self, text: str) -> None:
        if text := text.strip():
            self._last_aside = text
            self._write(sys.stderr, f"{text}\n")

    def _write(self, stream: TextIO, text: str) -> None:
        if self._unread:
            return
        try:
            stream.write(text.encode(stream.encoding, "replace").decode(stream.encoding))
            stream.flush()
        except OSError:  # its reader has left, as `head` does
            self._unread = True
            self.interrupted.set()


def _read_line() -> bytes:
    # Unbuffered, since a daemon thread that holds the lock of sys.stdin aborts Python's exit.
    try:
        with open(0, "rb", buffering=0, closefd=False) as stdin:
            return stdin.readline()
    except OSError:
        return b""
