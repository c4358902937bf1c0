"""The terminal as a platform."""

from __future__ import annotations

import asyncio
import itertools
import os
import sys

from adapters.base import Abilities, Adapter, Intake
from adapters.terminal.plain import Plain
from adapters.terminal.view import View, harmless
from adapters.types import Chunk, Parcel, Place, TurnEnd


class Terminal(Adapter):
    """Asks `query` and leaves, or else chats until the input ends."""

    def __init__(self, chat: str, query: str | None = None, as_json: bool = False) -> None:
        self._view: View
        self._ids = itertools.count(1)
        if query is None and not as_json and _is_screen():
            from adapters.terminal.screen import Screen

            self._view, self.abilities = Screen(chat), Abilities(local=True)
        else:
            self._view = Plain(chat, query, as_json)
            self.abilities = Abilities(local=True, live="append")
        self.interrupted = self._view.interrupted

    @property
    def failed(self) -> bool:
        """Whether a query, or a line from a pipe, ended in an error."""
        return self._view.failed

    async def listen(self, intake: Intake) -> None:
        """Returns when the user leaves."""
        intake.heard()
        tasks = [
            asyncio.create_task(it) for it in (self._view.run(intake), self.interrupted.wait())
        ]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
        done.pop().result()
        await self._view.stop(intake)

    def render(self, markdown: str) -> list[Chunk]:
        return [Chunk(harmless(markdown))] if markdown.strip() else []

    async def send(self, place: Place, parcel: Parcel) -> str:
        message = str(next(self._ids))
        await self.edit(place, message, parcel)
        return message

    async def edit(self, place: Place, message: str, parcel: Parcel) -> None:
        self._view.ask(message, parcel.buttons)
        self._view.show(message, parcel)

    async def delete(self, place: Place, message: str) -> None:
        self._view.remove(message)

    async def end_turn(self, place: Place, end: TurnEnd) -> None:
        self._view.end(end)


def _is_screen() -> bool:
    streams = (sys.stdin, sys.stdout)
    return all(s and s.isatty() for s in streams) and os.environ.get("TERM") != "dumb"
