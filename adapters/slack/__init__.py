"""Slack, through slack-sdk's Web API client and Socket Mode.

`connection` holds the socket and passes each envelope to `feed`, which stores each channel's
messages in order and reads back from `history` what may be missing. `events` and `content` turn
them into `Inbound` values. Calls go through `api`, and `render` and `blocks` write what they carry.

These must always hold:

- An envelope is confirmed only after its message is stored, and a channel's cursors never pass a
  gap that has not been read.
- A message's id is its channel and `ts`, whichever event or page of history brought it.
- Outgoing text is rich text, in which Slack reads no markup, so none of it can mention anyone.
- Each message carries its key as metadata, by which a doubtful send is found.
- The bot token goes only to `base_url` and to Slack's own hosts.
"""

from __future__ import annotations

import logging
from typing import TYPE_CHECKING

from adapters.settings import BOT_TOKEN, BotSettings, ConnectionSetting, IdForm
from adapters.slack.manifest import MANIFEST

if TYPE_CHECKING:
    import aiohttp

    from adapters.base import Adapter


class Settings(BotSettings, kw_only=True):
    user_id = IdForm(r"[UW][A-Z0-9]+", "member ids such as U012AB3CD, not names")
    chat_id = IdForm(r"[CDG][A-Z0-9]+", "channel ids such as C012AB3CD, not names")
    connection = (BOT_TOKEN, ConnectionSetting("app_token", "app-level token", "APP_TOKEN"))
    setup_help = (
        "At https://api.slack.com/apps, choose Create New App, then From a manifest, and paste "
        f"this as YAML:\n\n{MANIFEST}\n"
        "Install App gives the bot token (xoxb-). Under Basic Information, generate an app-level "
        "token (xapp-) with the scope connections:write."
    )

    app_token: str = ""  # opens the socket
    base_url: str = "https://slack.com/api"
    auto_thread: bool = False  # a conversation that starts in a channel moves to a thread


def create(settings: Settings, http: aiohttp.ClientSession) -> Adapter:
    from adapters.slack.adapter import Slack

    logging.getLogger("slack_sdk").setLevel(logging.WARNING)  # below that it logs whole messages
    return Slack(settings, http)
