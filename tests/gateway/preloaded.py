"""What the server of `forking.py` imports once, and what each of its children runs."""

import gc
import importlib
import os
import sys
import time

from gateway.cli import main

# isort: split
from adapters.telegram.importing import import_library

# Any other module is imported by the command that needs it, as in a process that starts cold.
MODULES = (
    *("gateway.cli.running", "aiohttp.web", "adapters.discord.adapter"),
    *("jsonschema", "httpcore2", "httpx2", "markdown_it", "mcp.client.oauth", "nio", "psycopg"),
    "slack_sdk.web.async_client",
)


def run(arguments, env, streams):
    """Become the `sluice` command, with this environment and these three standard streams."""
    os.setsid()
    os.environ.clear()
    os.environ.update(env)
    time.tzset()
    for number, stream in enumerate(streams):
        with stream:
            os.dup2(stream.fileno(), number)
    sys.stdin = sys.__stdin__ = os.fdopen(0, errors="surrogateescape", closefd=False)
    sys.stdout = sys.__stdout__ = os.fdopen(1, "w", errors="surrogateescape", closefd=False)
    sys.stderr = sys.__stderr__ = os.fdopen(2, "w", 1, errors="backslashreplace", closefd=False)
    sys.argv = ["sluice", *map(str, arguments)]
    main(prog_name="sluice")


gc.disable()
import_library()
for name in MODULES:
    importlib.import_module(name)
gc.freeze()
gc.enable()
