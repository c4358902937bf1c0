"""What the interactive and the plain terminal have in common."""

import asyncio
import contextlib
import time
import uuid
from abc import abstractmethod
from collections.abc import Sequence

from adapters.base import Intake, IntakeError
from adapters.local import LocalAdapter, PendingTurns
from adapters.types import Button, Chunk, Inbound, Place, SendRequest, TurnEnd

# Control characters become their pictures, so that no text can move the cursor, retitle the
# window, write to the clipboard or run backwards.
_VISIBLE_CONTROLS = {code: 0x2400 + code for code in range(0x20) if chr(code) not in "\n\t"}
_VISIBLE_CONTROLS |= dict.fromkeys([*range(0x7F, 0xA0), 0x202D, 0x202E], 0xFFFD)
_STOP_SECONDS = 3


def escape_controls(text: str) -> str:
    """Replace control characters with visible ones, so that text cannot drive the terminal."""
    return text.replace("\r\n", "\n").removesuffix("\r").translate(_VISIBLE_CONTROLS)


def format_choices(buttons: Sequence[Button]) -> str:
    return "  ".join(f"[{n}] {escape_controls(b.label)}" for n, b in enumerate(buttons, 1))


def match_button(buttons: Sequence[Button], answer: str) -> Button | None:
    """Find the button with this number or label. "yes" is the first and "no" the last."""
    named = {"y": buttons[0], "yes": buttons[0], "n": buttons[-1], "no": buttons[-1]}
    for number, button in enumerate(buttons, 1):
        named[str(number)] = named[button.label.lower()] = button
    return named.get(answer.strip().lower())


class TerminalAdapter(LocalAdapter):
    """Tracks running turns and open prompts. A subclass reads input and draws output."""

    def __init__(self, chat: str) -> None:
        self.failed = False  # a query, or a line from a pipe, ended in an error
        self.interrupted = asyncio.Event()  # set it to stop the running turn and leave
        self.prompts: dict[str, Sequence[Button]] = {}  # by message, oldest first
        self.changed = asyncio.Event()
        self.pending = PendingTurns()
        self._place = Place(chat)

    @abstractmethod
    async def run(self, intake: Intake) -> None:
        """Read and submit input, and return when the user leaves."""

    @abstractmethod
    def show(self, message: str, request: SendRequest) -> None:
        """Display a new message, or the whole of a newer version of one."""

    @abstractmethod
    def finish(self, end: TurnEnd) -> None:
        """Show what a turn's end adds."""

    async def listen(self, intake: Intake) -> None:
        intake.report_connected()
        tasks = [asyncio.create_task(it) for it in (self.run(intake), self.interrupted.wait())]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
        done.pop().result()
        # A turn that was left running would resume at the next start.
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_STOP_SECONDS):
                if self.pending:
                    await self.submit(intake, "/stop")
                while self.pending:
                    await self.wait_for_change()

    def render(self, markdown: str) -> list[Chunk]:
        return super().render(escape_controls(markdown))

    async def edit(self, place: Place, message: str, request: SendRequest) -> None:
        if request.buttons:
            self.prompts[message] = request.buttons
        else:
            self.prompts.pop(message, None)
        self.changed.set()
        self.show(message, request)

    async def delete(self, place: Place, message: str) -> None:
        self.prompts.pop(message, None)
        self.changed.set()

    async def end_turn(self, place: Place, end: TurnEnd) -> None:
        self.pending.turn_ended(end)
        if not self.pending:
            self.prompts.clear()
        self.changed.set()
        self.finish(end)

    async def submit(self, intake: Intake, text: str) -> None:
        """Hand a line to the gateway as a message from the owner."""
        self.pending.message_sent()
        inbound = Inbound(
            id=uuid.uuid4().hex,
            place=self._place,
            sender="local",
            role="owner",
            text=text,
            at=time.time(),
        )
        try:
            await intake.accept([inbound])
        except IntakeError as error:
            end = TurnEnd(error=f"The message could not be stored: {error}")
            await self.end_turn(self._place, end)

    async def wait_for_change(self) -> None:
        self.changed.clear()
        await self.changed.wait()
