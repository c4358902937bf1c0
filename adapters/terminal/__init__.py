"""The chat of `sluice chat`.

`screen` is the interactive form, and `plain` serves queries and pipes. Both build on `view`. No
text reaches the terminal with its control characters, and leaving stops a running turn, which would
otherwise resume at the next start.
"""

from __future__ import annotations

import os
import sys
from typing import TYPE_CHECKING

from adapters.settings import PlatformSettings

if TYPE_CHECKING:
    import aiohttp

    from adapters.terminal.view import TerminalAdapter


class Settings(PlatformSettings, kw_only=True):
    """Never `configured`: a terminal is opened by its command, not by `sluice run`."""


def create(settings: Settings, http: aiohttp.ClientSession) -> TerminalAdapter:
    """Build a terminal for the console's playground, which only renders."""
    return open_chat("", query="")


def open_chat(chat: str, query: str | None = None, as_json: bool = False) -> TerminalAdapter:
    """Return a terminal that asks `query` and leaves, or else chats until the input ends."""
    on_screen = all(it and it.isatty() for it in (sys.stdin, sys.stdout))
    if query is None and not as_json and on_screen and os.environ.get("TERM") != "dumb":
        from adapters.terminal.screen import InteractiveTerminal

        return InteractiveTerminal(chat)
    from adapters.terminal.plain import PlainTerminal

    return PlainTerminal(chat, query, as_json)
