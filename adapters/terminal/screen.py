"""The interactive chat.

One prompt stays open throughout. Growing text is drawn as part of it, and is printed above it once
finished, so a message looks the same whether it answers the user or arrives while they type.
"""

import asyncio
import contextlib
import sys
from dataclasses import replace

from prompt_toolkit import PromptSession
from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import WordCompleter
from prompt_toolkit.formatted_text import ANSI
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.patch_stdout import patch_stdout
from rich.console import Console

from adapters.base import Intake
from adapters.local import APPENDING, Transcript
from adapters.terminal.markdown import styled, tail
from adapters.terminal.view import TerminalAdapter, escape_controls, format_choices, match_button
from adapters.types import Place, SendRequest, TurnEnd

_PROMPT = "> "


class InteractiveTerminal(TerminalAdapter):
    """A prompt with completion, under rendered Markdown and a live preview."""

    abilities = replace(APPENDING, live="edit", read_by_person=True, delivers_later=True)

    def __init__(self, chat: str) -> None:
        super().__init__(chat)
        self._console = Console(file=sys.stdout)
        self._previews: dict[str, str] = {}
        self._drawn: str | None = None  # the previews, rendered
        self._printed = Transcript()
        self._last_printed = ""
        self._typed: asyncio.Queue[str] = asyncio.Queue(1000)
        keys = KeyBindings()
        keys.add("c-c")(self._interrupt)
        keys.add("<sigint>")(self._interrupt)
        keys.add("escape", "enter")(lambda event: event.current_buffer.newline())
        self._session: PromptSession[str] = PromptSession(
            self._prompt,
            key_bindings=keys,
            erase_when_done=True,
            complete_while_typing=False,
            reserve_space_for_menu=4,
        )
        self._session.default_buffer.accept_handler = self._enter
        self._session.app.min_redraw_interval = 0.03

    async def run(self, intake: Intake) -> None:
        commands = {f"/{item.name}": item.summary for item in intake.menu()}
        completer = WordCompleter(list(commands), meta_dict=commands, sentence=True)
        self._print("/help lists the commands. Ctrl+C stops an answer, Ctrl+D leaves.", "dim")
        async with asyncio.TaskGroup() as tasks:
            sender = tasks.create_task(self._send_typed(intake))
            with patch_stdout(raw=True), contextlib.suppress(EOFError):
                await self._session.prompt_async(completer=completer, set_exception_handler=False)
            await self._typed.join()
            sender.cancel()

    async def listen(self, intake: Intake) -> None:
        await super().listen(intake)
        self._print_previews()

    def _enter(self, buffer: Buffer) -> bool:
        """Queue the typed line, and return whether it has to stay in the editor."""
        if self._typed.full():
            return True
        if buffer.text.strip():
            self._typed.put_nowait(buffer.text.strip())
        return False

    def _interrupt(self, event: KeyPressEvent) -> None:
        if not (self.pending or self._previews or self.prompts):
            event.current_buffer.reset()
        elif not self._typed.full():
            self._typed.put_nowait("/stop")

    async def _send_typed(self, intake: Intake) -> None:
        while True:
            text = await self._typed.get()
            if text != "/stop":  # its echo would land above the answer that it cuts short
                self._erase_prompt()
                self._console.out(
                    f"{_PROMPT}{escape_controls(text)}\n", style="bold", highlight=False
                )
            if not self.prompts or text.startswith("/"):
                await self.submit(intake, text)
            else:
                await self._answer_prompt(intake, text)
            self._session.app.invalidate()
            self._typed.task_done()

    async def _answer_prompt(self, intake: Intake, answer: str) -> None:
        message, buttons = next(iter(self.prompts.items()))
        if button := match_button(buttons, answer):
            del self.prompts[message]
            await self.submit(intake, button.command)
        else:
            self._print(f"Answer with a number from 1 to {len(buttons)}.", "dim")

    def _prompt(self) -> ANSI:
        if self._drawn is None:
            text = "\n\n".join(self._previews.values())
            self._drawn = text and tail(self._console, text, max(1, self._console.height - 8))
        if self.prompts:
            return ANSI(
                f"{self._drawn}{format_choices(next(iter(self.prompts.values())))} {_PROMPT}"
            )
        dots = "…\n" if self.pending else ""
        return ANSI(f"{self._drawn or dots}{_PROMPT}")

    def show(self, message: str, request: SendRequest) -> None:
        progress = request.surface == "progress"
        if request.finished or progress:
            self._preview(message, "")
            style = "dim" if progress and not request.buttons else "none"
            self._print(self._printed.grow(message, request.chunk.text), style)
        else:
            self._preview(message, request.chunk.text)

    async def delete(self, place: Place, message: str) -> None:
        await super().delete(place, message)
        self._preview(message, "")

    def finish(self, end: TurnEnd) -> None:
        if not self.pending:
            self._print_previews()
        if (error := escape_controls(end.error).strip()) != self._last_printed:
            self._print(error, "red")
        self._last_printed = ""
        self._session.app.invalidate()

    def _preview(self, message: str, text: str) -> None:
        if text:
            self._previews[message] = text
        else:
            self._previews.pop(message, None)
        self._drawn = None
        self._session.app.invalidate()

    def _print_previews(self) -> None:
        for message, text in list(self._previews.items()):
            self._preview(message, "")
            self._print(self._printed.grow(message, text))

    def _print(self, text: str, style: str = "none") -> None:
        if text.strip():
            self._last_printed = text.strip()
            self._erase_prompt()
            print(styled(self._console, text, style), file=self._console.file, flush=True)

    def _erase_prompt(self) -> None:
        """Erase the prompt until its next redraw.

        prompt-toolkit's `in_terminal` would leave raw mode, and lose a Ctrl+D pressed meanwhile.
        """
        if self._session.app.is_running:
            self._session.app.renderer.erase()
            self._session.app.invalidate()
