"""Carries the settings of Hermes's bots: who may use them, and how they answer."""

import re

from adapters.settings import NUMERIC_ID, IdForm
from gateway.cli.setup.hermes.move import Move, is_on, listed
from gateway.config.platforms import bots_of

# Sluice's setting under `platforms`, and the places where Hermes looks for it, in its order.
SETTINGS = {
    "telegram.allowed_users": ["TELEGRAM_ALLOWED_USERS", "telegram.allow_from"],
    "telegram.allowed_chats": ["TELEGRAM_GROUP_ALLOWED_CHATS", "telegram.group_allowed_chats"],
    "telegram.free_chats": ["TELEGRAM_FREE_RESPONSE_CHATS", "telegram.free_response_chats"],
    "telegram.streaming": ["display.platforms.telegram.streaming"],
    "discord.allowed_users": ["DISCORD_ALLOWED_USERS", "discord.allow_from"],
    "discord.allowed_roles": ["DISCORD_ALLOWED_ROLES"],
    "discord.auto_thread": ["DISCORD_AUTO_THREAD", "discord.auto_thread"],
    "discord.free_chats": ["DISCORD_FREE_RESPONSE_CHANNELS", "discord.free_response_channels"],
    "discord.streaming": ["display.platforms.discord.streaming"],
    "slack.allowed_users": ["SLACK_ALLOWED_USERS"],
    "slack.free_chats": ["SLACK_FREE_RESPONSE_CHANNELS", "slack.free_response_channels"],
    "slack.streaming": ["display.platforms.slack.streaming"],
    "matrix.allowed_users": ["MATRIX_ALLOWED_USERS", "matrix.allowed_users"],
    "matrix.base_url": ["MATRIX_HOMESERVER"],
    "matrix.auto_thread": ["MATRIX_AUTO_THREAD", "matrix.auto_thread"],
    "matrix.free_chats": ["MATRIX_FREE_RESPONSE_ROOMS", "matrix.free_response_rooms"],
    "matrix.streaming": ["display.platforms.matrix.streaming"],
}
_PASTED_ID = re.compile(r"<@[!&]?(\d+)>|user:(\d+)")  # as Discord's apps copy one


def carry_bots(move: Move) -> None:
    bots = bots_of(move.config.settings.platforms)
    for ours, places in SETTINGS.items():
        found = [(it, value) for it in places if (value := move.take(it)) not in (None, "", [])]
        if not found:
            continue
        (theirs, value), (platform, key) = found[0], ours.split(".")
        move.left += [f"{it}: {theirs} overrules it" for it, _ in found[1:]]
        bot = bots[platform]
        forms = {"users": bot.user_id, "chats": bot.chat_id, "roles": NUMERIC_ID}
        if form := forms.get(key.rpartition("_")[2]):
            value = _ids(move, theirs, value, form)
        if value != []:
            move.carry(theirs, {f"platforms.{ours}": value}, {})
    mode, older = move.take("MATRIX_E2EE_MODE"), move.take("MATRIX_ENCRYPTION")
    if is_on(mode or older):
        move.left.append("Matrix's encryption keys: log the bot in again, for a token of its own")


def _ids(move: Move, name: str, value: object, form: IdForm) -> list[int | str]:
    """Return the ids of a list. Hermes also takes names and `*` there, which are reported."""
    entries = [_PASTED_ID.sub(r"\1\2", it) for it in listed(value)]
    for entry in (it for it in entries if not form.matches(it)):
        why = f"Sluice takes {form.description}"
        if entry == "*":
            why = "Sluice takes each id by itself, and `public: true` makes everyone a guest"
        move.left.append(f"{entry[:60]!r} in {name}: {why}")
    return [int(it) if NUMERIC_ID.matches(it) else it for it in entries if form.matches(it)]
