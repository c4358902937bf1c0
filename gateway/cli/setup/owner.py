"""Learns the owner's id from their first message, and leaves that message to be answered."""

import asyncio
import contextlib
import sys
import time
from collections.abc import Sequence
from functools import partial

import click

from adapters.errors import Misconfigured
from adapters.settings import NUMERIC_ID, IdForm
from adapters.terminal.view import escape_controls
from adapters.types import Inbound, MenuItem, Role
from gateway.cli.common import write
from gateway.cli.platforms import adapter_for, bots
from gateway.config.settings import Config
from gateway.handlers import commands
from gateway.runtime import home
from gateway.store import arrivals, inbox, sessions
from gateway.store.database import Tx
from gateway.store.work import Command, UserMessage


def find_owners(config: Config, name: str) -> list[str]:
    """Return the owners' ids, from a message that the operator confirms or else as typed."""
    bot = bots(config)[name]
    others: set[str] = set()
    # A second listener would take a running gateway's messages, and a webhook needs its server.
    with contextlib.suppress(home.SeatTaken), home.seated(config.home, "gateway"):
        can_listen = sys.stdin.isatty() and not bot.receives_by_http
        while can_listen and (first := asyncio.run(_listen(config, name, others))):
            person = escape_controls(" ".join(first.sender_name.split()))
            who = f"{person!r}, id {escape_controls(first.sender)}"
            if click.confirm(f"A message came from {who}. Is that you?", default=None):
                if first.cursor:  # such a platform sends nothing twice
                    write(config, _store_message, name, first)
                return [first.sender]
            others.add(first.sender)
    parse = partial(_parse_ids, bot.user_id)
    return click.prompt("Your user id (Enter skips)", "", show_default=False, value_proc=parse)


def _parse_ids(form: IdForm, typed: str) -> list[str]:
    words = typed.replace(",", " ").split()
    if not all(map(form.matches, words)):
        raise click.UsageError(f"this takes {form.description}")
    # The config takes these, as it always has, but no message from the operator would match one.
    if any(word.startswith("-") and NUMERIC_ID.matches(word) for word in words):
        raise click.UsageError("a negative number is a group's id; this takes a user's")
    return words


async def _listen(config: Config, name: str, others: set[str]) -> Inbound | None:
    """Return the first message from anyone but `others`.

    The result is None if the operator types a line instead, which is left for the next prompt to
    read.
    """
    intake, loop = _FirstMessageIntake(others), asyncio.get_running_loop()
    click.echo("Connecting, to learn your user id. You can type it instead; Enter alone skips.")
    loop.add_reader(sys.stdin, intake.done.set)
    try:
        async with adapter_for(name, config) as adapter, asyncio.TaskGroup() as tasks:
            listening = tasks.create_task(adapter.listen(intake))
            await intake.done.wait()
            listening.cancel()
    except* Misconfigured as refusals:
        click.echo(refusals.exceptions[0])
    return intake.first


class _FirstMessageIntake:
    """An `Intake` that never returns from the message it wants, so that it stays unconfirmed."""

    def __init__(self, others: set[str]) -> None:
        self.done = asyncio.Event()
        self.first: Inbound | None = None
        self._others = others
        self._said = ""

    async def accept(self, batch: Sequence[Inbound], cursor: tuple[str, str] | None = None) -> None:
        for inbound in batch:
            if inbound.addressed and inbound.sender not in self._others:
                self.first = self.first or inbound
                self.done.set()
                await asyncio.Future()

    async def cursors(self) -> dict[str, str]:
        return {}

    async def role_of(self, user: str) -> Role | None:
        """Anyone may be an owner until the operator says no, so their invitation is taken up."""
        return None if user in self._others else "owner"

    def report_connected(self) -> None:
        self._say("Send the bot a message now.")

    def report_trouble(self, reason: str) -> None:
        self._say(f"Still trying: {escape_controls(reason)}")

    def menu(self) -> Sequence[MenuItem]:
        return ()

    def _say(self, text: str) -> None:
        if text != self._said:
            click.echo(text)
        self._said = text


def _store_message(tx: Tx, route: str, inbound: Inbound) -> None:
    """Put the message in the inbox, so that the gateway answers it when it starts."""
    if arrivals.first_sight(tx, route, inbound, now := time.time()):
        session = sessions.enter(tx, route, inbound.place, inbound.sender, now)
        item = Command(inbound) if commands.parse(inbound.text) else UserMessage(inbound)
        inbox.add(tx, session, route, item, now)
