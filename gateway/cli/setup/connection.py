"""Asks for the settings that a platform declares it needs to connect."""

import sys
from collections.abc import Mapping

import click

from adapters.settings import BotSettings
from gateway.cli.setup.editing import Edit
from gateway.cli.setup.prompts import ask
from gateway.config.platforms import bots_of, variable_name
from gateway.config.settings import Config


def is_worth_asking(name: str, bots: Mapping[str, BotSettings]) -> bool:
    """Spare whoever has a bot the long instructions of a platform that takes several settings."""
    has_a_bot = any(it.configured for it in bots.values())
    return len(bots[name].connection) == 1 or bots[name].configured or not has_a_bot


def ask_connection(name: str, config: Config) -> Edit | None:
    """Return the answers as an edit, or None if the platform is skipped."""
    bot, settings, variables = bots_of(config.settings.platforms)[name], {}, {}
    click.echo(bot.setup_help)
    for setting in bot.connection:
        is_first = setting is bot.connection[0]
        keeps = not is_first and setting not in bot.missing
        question = f"{name.title()} {setting.label} (Enter {'keeps it' if keeps else 'skips'})"
        try:
            answer = ask(question, secret=setting.secret)
        except click.Abort:
            if sys.stdin.isatty() or not is_first:
                raise
            click.echo()
            return None  # piped input has run out, as a script may be older than this platform
        if not answer and keeps:
            continue
        if not answer:
            if not is_first:
                click.echo(f"{name.title()} needs its {setting.label}, so none of it was saved.")
            return None
        if setting.secret:
            variable = variable_name(name, setting.suffix)
            variables[variable], answer = answer, f"${{{variable}}}"
        settings[f"platforms.{name}.{setting.key}"] = answer
    return Edit(config.home, settings, variables)
