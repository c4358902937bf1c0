"""`sluice send`."""

import asyncio
import contextlib
import sys
import time

import click

from gateway.cli.common import configured, with_store, write
from gateway.config.addresses import address_fault
from gateway.runtime.waking import wake_gateway
from gateway.store import leases, posts
from gateway.store.database import Database, StoreError, Tx
from gateway.store.sessions import parse_address
from gateway.store.work import IncomingPost

BYTES_PER_CHARACTER = 4  # at most, in UTF-8
WAIT_SECONDS, POLL_SECONDS = 3, 0.05


@click.command(context_settings={"ignore_unknown_options": True})  # a text may begin with a dash
@click.argument("to")
@click.argument("text", nargs=-1)
def send(to: str, text: tuple[str, ...]) -> None:
    """Post TEXT to the person or chat TO, which is written PLATFORM:ID.

    Without TEXT, or with a single dash, it is read from standard input.
    """
    config = configured()
    if fault := address_fault(config.settings, to):
        raise click.ClickException(f"TO {fault}")
    limits, route = config.settings.limits, parse_address(to).platform
    if not text and sys.stdin.isatty():
        raise click.UsageError("give TEXT, or pipe it in")
    whole = _piped(limits.message_chars) if text in ((), ("-",)) else " ".join(text)
    if not whole.strip():
        raise click.ClickException("the text is empty, so nothing was sent")
    if len(whole) > limits.message_chars:
        raise _too_long(limits.message_chars)

    def queue(tx: Tx) -> tuple[str, bool]:
        """Return its turn, and whether a node holds the platform, as a shared store can tell."""
        now = time.time()
        post = IncomingPost(posts.message(posts.SCRIPT, to, whole, now))
        if posts.count_waiting(tx, route, post.creator.sender) >= limits.queued_messages:
            waiting = f"{limits.queued_messages:,} posts are waiting, which is the limit"
            raise click.ClickException(f"{waiting}, so nothing was sent")
        return posts.accept(tx, route, post, now), leases.is_held(tx, route)

    turn, is_held = write(config, queue)
    if not (is_held if config.settings.storage.url else wake_gateway(config.home)):
        click.echo(f"Queued for {to}. No gateway is running, so it is posted once one starts.")
    elif cause := with_store(config, lambda db: _failure(db, turn)):
        raise click.ClickException(f"could not post to {to}: {cause}")
    else:
        click.echo(f"Queued for {to}. The gateway is running, and posts it now.")


async def _failure(db: Database, turn: str) -> str:
    """Wait a little for the post to go out, and return the cause if it was given up."""
    until = time.monotonic() + WAIT_SECONDS
    with contextlib.suppress(StoreError):  # it is committed, and must not be sent again
        while time.monotonic() < until:
            if not await db.read(posts.is_on_its_way, turn):
                return await db.read(posts.failure, turn)
            await asyncio.sleep(POLL_SECONDS)
    return ""


def _piped(limit: int) -> str:
    data = sys.stdin.buffer.read(limit * BYTES_PER_CHARACTER + 1)
    if len(data) > limit * BYTES_PER_CHARACTER:
        raise _too_long(limit)
    if b"\0" in data:
        raise click.ClickException("the input is not text, so nothing was sent")
    return data.decode("utf-8-sig", "replace").rstrip("\r\n")


def _too_long(limit: int) -> click.ClickException:
    return click.ClickException(
        f"the text is over the limit of {limit:,} characters, so nothing was sent"
    )
