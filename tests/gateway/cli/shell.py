"""Runs `sluice` in this process, which saves each command a second of imports."""

import asyncio
import contextlib
import json
import logging
import secrets
import sys
import threading
from unittest.mock import patch

import structlog
from click.testing import CliRunner

from gateway.cli import main

KEY = "zq" + secrets.token_hex(12)
TOOL = """\
from agent.tools import registry
registry.register("weather", "weather", {"description": "d", "parameters": {"type": "object"}},
    lambda args, **_: "{}", requires_env=[
        {"name": "WEATHER_KEY", "description": "For forecasts", "url": "https://weather.example"}])
"""


async def sluice(world, *arguments, stdin="", status=0):
    with _logging_restored():
        result = await asyncio.to_thread(
            CliRunner().invoke, main, arguments, stdin, {"SLUICE_HOME": str(world.home)}, False
        )
    assert result.exit_code == status, result.output
    return result


async def printed(world, *arguments, **how):
    return (await sluice(world, *arguments, **how)).stdout


async def data(world, *arguments, **how):
    return json.loads(await printed(world, *arguments, "--json", **how))


async def refusal(world, *arguments):
    """The one line that wrong input gets."""
    result = await sluice(world, *arguments, status=1)
    [line] = result.stderr.splitlines()
    assert result.stdout == ""
    return line


def files(world):
    return {it.name: it.read_bytes() for it in world.home.iterdir() if it.is_file()}


def gate(body, style="def"):
    return (
        "import asyncio, sys, time\nfrom hooks import HookResult\nclass Gate:\n"
        f"    {style} check(self, response, context):\n"
        + "".join(f"        {line}\n" for line in body.splitlines())
    )


def plugin(name, expression):
    return {
        f"plugins/{name}/plugin.yaml": f"name: {name}",
        f"plugins/{name}/__init__.py": "def register(ctx):\n"
        f"    ctx.register_hook('transform_llm_output', lambda response_text: {expression})\n",
    }


@contextlib.contextmanager
def _logging_restored():
    config, level = structlog.get_config(), logging.root.level
    with (
        patch.multiple(sys, excepthook=sys.excepthook, unraisablehook=sys.unraisablehook),
        patch.object(threading, "excepthook", threading.excepthook),
        patch.object(logging.root, "handlers", []),
    ):
        try:
            yield
        finally:
            structlog.configure(**config)
            logging.root.setLevel(level)
            logging.captureWarnings(False)
