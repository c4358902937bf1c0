"""`sluice run` and `sluice chat`."""

import asyncio
import contextlib
import gc
import itertools
import os
import signal
import socket
import sys
import threading
from collections.abc import Coroutine
from functools import partial
from typing import Any, NoReturn

import click
import structlog

from agent.providers import local
from gateway import app
from gateway.cli.common import configured, set_up_logging
from gateway.config.platforms import half_connected, how_to_connect
from gateway.config.settings import Config, StartError
from gateway.runtime import home
from gateway.store.sessions import new_id

log = structlog.get_logger()
STOP_SECONDS = 7.5


def has_platform(config: Config) -> bool:
    """Tell whether there is one to run. A broken one counts, so that `run` says what is wrong."""
    configured = (it.configured for it in config.settings.platforms.values())
    return any(configured) or bool(config.broken_platforms)


def no_bot_notice(config: Config) -> str:
    how = f"To connect one, {_advice(config)}"
    return f"No bot is connected, so this is a chat in the terminal.\n{how}"


def _advice(config: Config) -> str:
    platforms = config.settings.platforms
    return ". ".join([how_to_connect(platforms), *half_connected(platforms)]) + "."


@click.command()
def run() -> None:
    """Run the gateway until SIGTERM. SIGHUP reloads the config, hooks and tools."""
    config = configured(None)
    if not has_platform(config):
        raise StartError(f"no platform is configured: {_advice(config)} `sluice chat` needs none.")
    for reason in half_connected(config.settings.platforms):
        log.warning("something is not ready", reason=reason)
    local.send_progress_to(log.info)
    _run_and_exit(_serve(config))


@click.command()
@click.option("-q", "--query", metavar="TEXT", help="Ask once, print all of the answer and exit.")
@click.option("--json", "as_json", is_flag=True, help="Print each turn's whole result as JSON.")
def chat(query: str | None, as_json: bool) -> None:
    """Talk to the agent in this terminal."""
    if query is not None and not query.strip():
        raise click.BadParameter("it is empty", param_hint="--query")
    config = configured()
    with contextlib.ExitStack() as locks:
        # A query starts afresh. A chat goes on where it was left, in the first seat that is free.
        seat = f"query-{new_id()}" if query else _free_seat(config, locks)
        _run_and_exit(_talk(config, seat, query, as_json))


def _free_seat(config: Config, locks: contextlib.ExitStack) -> str:
    for number in itertools.count(1):
        with contextlib.suppress(home.SeatTaken):
            locks.enter_context(home.seated(config.home, f"chat-{number}"))
            break
    host = f"{socket.gethostname()}-" if config.settings.storage.url else ""
    return f"{host}chat-{number}"


async def _serve(config: Config) -> int:
    stop, loop = asyncio.Event(), asyncio.get_running_loop()

    def stopping(*_: object) -> None:
        # Not a handler of the loop's, which an import or an async tool may be blocking.
        deadline = threading.Timer(STOP_SECONDS, os._exit, [1])
        deadline.daemon = True
        deadline.start()
        loop.call_soon_threadsafe(stop.set)

    for each in (signal.SIGTERM, signal.SIGINT):
        signal.signal(each, stopping)
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # until there is something to reload
    async with app.gateway(config) as running:
        running.on_config = set_up_logging
        loop.add_signal_handler(signal.SIGHUP, running.reload_soon)
        tune_collector()
        log.info("started", home=str(config.home), node=running.services.node.name)
        await _first(stop, running.leaving)
        log.info("stopping")
    return int(running.broken)


async def _talk(config: Config, seat: str, query: str | None, as_json: bool) -> int:
    from adapters.terminal import open_chat

    terminal = open_chat(seat, query, as_json)
    for each in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(each, terminal.interrupted.set)
    async with app.attached(config, f"terminal@{seat}", terminal) as running:
        running.on_config = partial(set_up_logging, level="error")
        tune_collector()
        await running.leaving.wait()
    return 130 if terminal.interrupted.is_set() else int(terminal.failed or running.broken)


def tune_collector() -> None:
    """Collect less often: what start-up built lasts, and a turn's objects are freed by counting."""
    gc.freeze()
    gc.set_threshold(20_000)


async def _first(*events: asyncio.Event) -> None:
    waits = [asyncio.create_task(event.wait()) for event in events]
    await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)


def _run_and_exit(main: Coroutine[Any, Any, int]) -> NoReturn:
    """Run `main`, and end the process at once with the status that it returns.

    All is committed by then, and Python's own exit would wait for what a user's tool left running.
    """
    status = asyncio.new_event_loop().run_until_complete(main)
    local.unload()
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError):
            stream.flush()
    os._exit(status)
