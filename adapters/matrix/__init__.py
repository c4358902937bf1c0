"""Matrix, with matrix-nio for its encryption.

`feed` polls `/sync` and hands each answer to the gateway together with the token for the next one,
so the stored token never passes a message that is not stored. `events` and `content` turn events
into `Inbound` values, and `invitations` decides which rooms the bot is in. Calls go through `api`.
nio's own client is not used, since it retries calls and saves the token before it handles a batch.

These must always hold:

- Every event that has content leaves through `Rooms.send`, which encrypts it unless the server has
  just said that the room is not encrypted.
- The keys in an answer to `/sync` are on disk before the next token is used, which makes the server
  forget them. Our own keys are on disk before the server hears of them.
- A message's transaction id is its key, so a repeat posts nothing.
"""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING

from adapters.settings import BOT_TOKEN, BotSettings, ConnectionSetting, IdForm

if TYPE_CHECKING:
    import aiohttp

    from adapters.base import Adapter

HOW_TO_LOG_IN = (
    "curl HOMESERVER/_matrix/client/v3/login --json "
    """'{"type": "m.login.password", "identifier": {"type": "m.id.user", "user": "NAME"}, """
    """"password": "PASSWORD"}'"""
)


class Settings(BotSettings, kw_only=True):
    user_id = IdForm(r"@[^\s:]+:\S+", "whole user ids in quotes, such as '@ann:example.org'")
    chat_id = IdForm(r"!\S+", "room ids in quotes, such as '!abc:example.org', not #addresses")
    connection = (
        ConnectionSetting("base_url", "homeserver URL", "BASE_URL", secret=False),
        BOT_TOKEN,
    )
    setup_help = (
        "Register an account for the bot, and log it in for an access_token that no app uses:\n"
        + HOW_TO_LOG_IN
    )

    base_url: str = ""  # no default, which would send the token to a server that did not issue it
    auto_thread: bool = False  # a conversation that starts in a group moves to a thread

    @property
    def groups(self) -> list[str]:
        """The rooms that the operator has admitted, which are groups however few are in them."""
        return self.allowed_chats + self.free_chats


def create(settings: Settings, http: aiohttp.ClientSession) -> Adapter:
    from importlib.util import find_spec

    from adapters.matrix.adapter import Matrix

    for library in ("nio", "vodozemac"):  # which are imported later, off the event loop
        if not find_spec(library):
            raise ModuleNotFoundError(f"No module named {library!r}")
    for logger in ("nio", "peewee"):  # which log keys, and complain of whatever others send
        logging.getLogger(logger).setLevel(logging.CRITICAL)
    return Matrix(settings, http)
