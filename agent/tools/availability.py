"""Asks tools whether they can work just now, and remembers the answers briefly."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Iterable
from dataclasses import replace
from weakref import WeakKeyDictionary

import structlog

from agent.tools.registry import Tool, function_object
from agent.tools.results import describe
from agent.tools.running import run_foreign

log = structlog.get_logger()

CHECK_SECONDS = 2.0
REMEMBER_SECONDS = 30.0


class Availability:
    def __init__(self) -> None:
        self._checks: WeakKeyDictionary[Tool, tuple[float, asyncio.Task[Tool]]] = (
            WeakKeyDictionary()
        )

    async def checked(self, tools: Iterable[Tool]) -> list[Tool]:
        """Each tool as it stands now: with `off` set, or with its present schema."""
        started = [(tool, self._started(tool)) for tool in tools]
        if pending := [check for _, check in started if check and not check.done()]:
            # Sessions share a check, and `wait` leaves it running when one of them is stopped.
            await asyncio.wait(pending)
        return [check.result() if check else tool for tool, check in started]

    def _started(self, tool: Tool) -> asyncio.Task[Tool] | None:
        if tool.off or not (tool.check_fn or tool.needs or tool.dynamic_schema_overrides):
            return None
        expiry, check = self._checks.get(tool, (0.0, None))
        if check is None or check.cancelled() or time.monotonic() >= expiry:
            check = asyncio.create_task(_check(tool))
            self._checks[tool] = (time.monotonic() + REMEMBER_SECONDS, check)
        return check


async def _check(tool: Tool) -> Tool:
    missing = ", ".join(variable.name for variable in tool.needs if variable.missing)
    schema = tool.schema
    try:
        # Where there is a check_fn it has the last word, since a variable may be optional.
        usable = await run_foreign(tool.check_fn, CHECK_SECONDS) if tool.check_fn else not missing
        if not usable:
            return replace(tool, off=f"needs {missing}" if missing else "its check returned false")
        if tool.dynamic_schema_overrides:
            overrides = await run_foreign(tool.dynamic_schema_overrides, CHECK_SECONDS)
            schema = function_object(tool.name, schema | (overrides or {}))
    except Exception as error:  # noqa: BLE001 - the user's code
        log.debug("tool check failed", tool=tool.name, error=describe(error))
        return replace(tool, off=f"its check failed: {describe(error)}")
    return replace(tool, schema=schema)
