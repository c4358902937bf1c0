"""For queries and pipes: the answer on stdout as it was written, and all else on stderr."""

import asyncio
import json
import sys
import threading
from concurrent.futures import Future
from typing import TextIO

from adapters.base import Intake
from adapters.local import APPENDING, Transcript
from adapters.terminal.view import TerminalAdapter, escape_controls, format_choices, match_button
from adapters.types import SendRequest, TurnEnd


class PlainTerminal(TerminalAdapter):
    """Asks one line at a time, and only ever appends to its output."""

    abilities = APPENDING

    def __init__(self, chat: str, query: str | None, as_json: bool) -> None:
        super().__init__(chat)
        self._query, self._as_json = query, as_json
        self._stdout, self._stderr = Transcript(), Transcript()
        self._command = self._pipe_closed = False
        self._last_stderr = ""
        self._line: asyncio.Future[str] | None = None

    async def run(self, intake: Intake) -> None:
        if self._query is not None:
            await self._ask(intake, self._query)
            return
        while line := await self._next_line():
            self._line = None
            if text := line.strip():
                await self._ask(intake, text)

    async def _ask(self, intake: Intake, text: str) -> None:
        self._command = text.lstrip().startswith("/")
        await self.submit(intake, text)
        while self.pending:
            if self.prompts:
                await self._answer_prompt(intake, next(iter(self.prompts)))
            else:
                await self.wait_for_change()

    async def _answer_prompt(self, intake: Intake, message: str) -> None:
        buttons = self.prompts[message]
        button = None
        if sys.stdin and sys.stdin.isatty():
            self._write(sys.stderr, f"{format_choices(buttons)}: ")
            line = self._next_line()
            line.add_done_callback(lambda _: self.changed.set())
            while message in self.prompts and not line.done():
                await self.wait_for_change()
            if message not in self.prompts:
                return  # it timed out
            self._line = None
            button = match_button(buttons, line.result())
        else:
            self._write(sys.stderr, "Denied, since there is no terminal to ask on.\n")
        del self.prompts[message]
        await self.submit(intake, (button or buttons[-1]).command)

    def _next_line(self) -> asyncio.Future[str]:
        """Start reading a line of stdin. A read cannot be cancelled, so an open one is reused."""
        if self._line is None:
            line: Future[str] = Future()
            line.set_running_or_notify_cancel()
            threading.Thread(target=lambda: line.set_result(_read_line()), daemon=True).start()
            self._line = asyncio.wrap_future(line)
        return self._line

    def show(self, message: str, request: SendRequest) -> None:
        aside = request.surface == "progress" or (
            request.surface == "notice" and (self._as_json or not self._command)
        )
        if aside or request.buttons:
            self._write_stderr(self._stderr.grow(message, request.chunk.text))
        elif not self._as_json:
            piece = self._stdout.add(message, request)
            self._write(sys.stdout, piece + (self._stdout.end_line() if request.finished else ""))

    def finish(self, end: TurnEnd) -> None:
        error = escape_controls(end.error).strip()
        self.failed |= bool(error)
        if not self._as_json:
            self._write(sys.stdout, self._stdout.release(error) + self._stdout.end_line())
        elif end.result is not None:
            self._write(sys.stdout, f"{json.dumps(end.result)}\n")
        if error != self._last_stderr:
            self._write_stderr(error)
        self._last_stderr = ""

    def _write_stderr(self, text: str) -> None:
        if text := text.strip():
            self._last_stderr = text
            self._write(sys.stderr, f"{text}\n")

    def _write(self, stream: TextIO, text: str) -> None:
        if self._pipe_closed:
            return
        try:
            stream.write(text.encode(stream.encoding, "replace").decode(stream.encoding))
            stream.flush()
        except OSError:  # its reader has left, as `head` does
            self._pipe_closed = True
            self.interrupted.set()


def _read_line() -> str:
    # Unbuffered, since a daemon thread that holds the lock of sys.stdin aborts Python's exit.
    try:
        with open(0, "rb", buffering=0, closefd=False) as stdin:
            return stdin.readline().decode("utf-8-sig", "replace")
    except OSError:
        return ""
