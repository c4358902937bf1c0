"""What the interactive and the plain terminal have in common."""

import asyncio
import contextlib
import time
import uuid
from abc import abstractmethod
from collections.abc import Sequence

from adapters.base import Intake, IntakeError
from adapters.transcript import Local, Waiting
from adapters.types import Button, Chunk, Inbound, Place, SendRequest, TurnEnd

# Control characters become their pictures, so that no text can move the cursor, retitle the
# window, write to the clipboard or run backwards.
_HARMLESS = {code: 0x2400 + code for code in range(0x20) if chr(code) not in "\n\t"}
_HARMLESS |= dict.fromkeys([*range(0x7F, 0xA0), 0x202D, 0x202E], 0xFFFD)
_STOP_SECONDS = 3


def harmless(text: str) -> str:
    return text.replace("\r\n", "\n").removesuffix("\r").translate(_HARMLESS)


def choices(buttons: Sequence[Button]) -> str:
    return "  ".join(f"[{n}] {harmless(b.label)}" for n, b in enumerate(buttons, 1))


def choose(buttons: Sequence[Button], answer: str) -> Button | None:
    """By its number or label. The first button is a yes and the last a no."""
    named = {"y": buttons[0], "yes": buttons[0], "n": buttons[-1], "no": buttons[-1]}
    for number, button in enumerate(buttons, 1):
        named[str(number)] = named[button.label.lower()] = button
    return named.get(answer.strip().lower())


class View(Local):
    def __init__(self, chat: str) -> None:
        self.failed = False  # a query, or a line from a pipe, ended in an error
        self.interrupted = asyncio.Event()  # set it to stop the running turn and leave
        self.questions: dict[str, Sequence[Button]] = {}  # by message, oldest first
        self.changed = asyncio.Event()
        self.waiting = Waiting()
        self._place = Place(chat)

    @abstractmethod
    async def run(self, intake: Intake) -> None:
        """Return when the user leaves."""

    @abstractmethod
    def show(self, message: str, parcel: SendRequest) -> None:
        """A new message, or all of an earlier one so far."""

    @abstractmethod
    def finish(self, end: TurnEnd) -> None:
        """Show what a turn's end adds."""

    async def listen(self, intake: Intake) -> None:
        intake.heard()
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
                if self.waiting:
                    await self.say(intake, "/stop")
                while self.waiting:
                    await self.change()

    def render(self, markdown: str) -> list[Chunk]:
        return super().render(harmless(markdown))

    async def edit(self, place: Place, message: str, parcel: SendRequest) -> None:
        if parcel.buttons:
            self.questions[message] = parcel.buttons
        else:
            self.questions.pop(message, None)
        self.changed.set()
        self.show(message, parcel)

    async def delete(self, place: Place, message: str) -> None:
        self.questions.pop(message, None)
        self.changed.set()

    async def end_turn(self, place: Place, end: TurnEnd) -> None:
        self.waiting.ended(end)
        if not self.waiting:
            self.questions.clear()
        self.changed.set()
        self.finish(end)

    async def say(self, intake: Intake, text: str) -> None:
        self.waiting.asked()
        inbound = Inbound(
            id=uuid.uuid4().hex,
            place=self._place,
            sender="local",
            role="owner",
            # Bytes that are not UTF-8 reach Python as lone surrogates, which nothing can store.
            text=text.encode(errors="replace").decode(),
            at=time.time(),
        )
        try:
            await intake.accept([inbound])
        except IntakeError as error:
            end = TurnEnd(error=f"The message could not be stored: {error}")
            await self.end_turn(self._place, end)

    async def change(self) -> None:
        self.changed.clear()
        await self.changed.wait()
