"""Asks for the time zone of everyone who has not set their own."""

import sys
import time

import click

from agent.local_time import full_time, known_zone
from gateway.cli.setup.editing import Edit, is_written
from gateway.config.settings import Config
from gateway.schedule.zones import find_zone


def ask_zone(config: Config) -> Config:
    """Offer the zone that the config names, or else the machine's, and save the answer.

    Piped input that has run out changes nothing, since a script may be older than this question.
    It has to stay the last question for the same reason.
    """
    present = config.settings.schedules.timezone
    offered = present if is_written(config.home, "schedules", "timezone") else machine_zone()

    def read(typed: str) -> str:
        try:
            return typed if typed == offered else find_zone(typed, time.time())
        except ValueError as unknown:
            raise click.UsageError(str(unknown)) from None

    try:
        zone = click.prompt("Your time zone, or a city in it", offered, value_proc=read)
    except click.Abort:
        if sys.stdin.isatty():
            raise
        click.echo(f"\nThe time zone stays {present}.")
        return config
    click.echo(f"It is {full_time(time.time(), zone)}.")
    if zone == present == offered:
        return config
    return Edit(config.home, {"schedules.timezone": zone}, {}).save()


def machine_zone() -> str:
    from tzlocal import get_localzone_name

    try:
        zone = known_zone(get_localzone_name() or "UTC")
    except (LookupError, ValueError, OSError):  # its settings conflict, or name no zone
        return "UTC"
    return "UTC" if zone == "Etc/UTC" else zone
