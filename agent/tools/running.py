"""Runs a tool's check and handler, so that each ends in a value or an ordinary exception."""

import asyncio
import importlib
import inspect
import time
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import structlog

from agent.decoding import decode_text
from agent.messages import parse_arguments
from agent.tools import children
from agent.tools.registry import Arguments, Tool
from agent.tools.results import ToolError, ToolOutput, describe, to_tool_output, tool_error
from agent.tools.settings import ToolSettings
from hooks.schemas import find_mismatch, validator_for
from hooks.surrogates import repair_surrogates
from hooks.threads import call_foreign

log = structlog.get_logger()

CHECK_SECONDS = 2.0
REMEMBER_SECONDS = 30.0
VALIDATE_SECONDS = 20

_preloaded: set[str] = set()


async def _call_contained(
    function: Callable[..., Any], seconds: float, *args: Any, on_loop: bool = False, **keywords: Any
) -> Any:
    """Call `function`, on a thread unless it is async, and abandon it after `seconds`."""
    watched = children.WatchedCall(function)

    async def contained() -> Any:
        try:
            if on_loop or inspect.iscoroutinefunction(function):
                value = function(*args, **keywords)
            else:
                # The wait below ends first, so that sync and async code time out alike.
                value = await call_foreign(watched, *args, timeout=seconds + 1, **keywords)
            return await value if inspect.isawaitable(value) else value
        except (SystemExit, KeyboardInterrupt) as error:
            # Either would stop the event loop on its way out of a task.
            raise ToolError(describe(error)) from None

    # A task of its own, so that code which ignores cancellation holds nobody up.
    task = asyncio.create_task(contained())
    try:
        done, _ = await asyncio.wait([task], timeout=seconds)
    finally:
        started = watched.processes()
        task.cancel()
        # Once the thread has been interrupted, or it would go on to its next command.
        asyncio.get_running_loop().call_soon(children.kill, started)
    if not done:
        raise ToolError(f"timed out after {seconds:g} s")
    if task.cancelled():
        raise ToolError("the tool cancelled itself")
    return task.result()


async def preload(module: str) -> None:
    """Import a module off the event loop.

    Unlike foreign code, the import is never interrupted, which would leave half a package.
    """
    if module not in _preloaded:  # `sys.modules` also has one that is still being imported
        await asyncio.to_thread(importlib.import_module, module)
        _preloaded.add(module)


async def validate(tool: Tool, arguments: str) -> Arguments:
    """Parse a call's arguments and check them against the schema. Raises `ToolError`."""
    args = parse_arguments(arguments.strip() or "{}")
    if args is None:
        raise ToolError("the arguments are not a JSON object")
    await preload("jsonschema")
    await _call_contained(partial(_validate, tool.schema["parameters"], args), VALIDATE_SECONDS)
    return args


def _validate(parameters: dict[str, Any], args: Arguments) -> None:
    validator = validator_for(parameters)
    try:
        mismatch = find_mismatch(validator, args)
    except Exception as fault:  # the schema is the user's, and fails in many ways
        raise ToolError(f"the tool's schema is broken: {describe(fault)[:200]}") from fault
    if mismatch:
        raise ToolError(f"invalid arguments{mismatch}")


async def run(
    tool: Tool, args: Arguments, supplied: Arguments, settings: ToolSettings
) -> ToolOutput:
    """Call the handler with those of the `supplied` keywords that it accepts."""
    parameters = inspect.signature(tool.handler).parameters
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        supplied = {key: value for key, value in supplied.items() if key in parameters}
    seconds = tool.timeout or settings.timeout
    returned = await _call_contained(tool.handler, seconds, args, on_loop=tool.is_async, **supplied)
    output = to_tool_output(returned)
    if settings.send_binary_files:
        return output
    files = output.files.items()
    binary = [name for name, data in files if not await asyncio.to_thread(decode_text, data)]
    if not binary:
        return output
    refusal = (
        f"nothing was sent: {', '.join(binary)} is not text, so no filter can check it. "
        "The operator can allow such files with tools.send_binary_files"
    )
    return ToolOutput(tool_error(refusal, result=output.text), output.images)


class Availability:
    """Asks tools whether they can work just now, and remembers the answers briefly."""

    def __init__(self) -> None:
        self._checks: dict[Tool, tuple[float, asyncio.Task[Tool]]] = {}

    async def checked(self, tools: Iterable[Tool]) -> list[Tool]:
        """Return each tool as it stands now: marked `unavailable`, or with its present schema."""
        started = [(tool, self._started(tool)) for tool in tools]
        if pending := [check for _, check in started if check and not check.done()]:
            # Sessions share a check, and `wait` leaves it running when one of them is stopped.
            await asyncio.wait(pending)
        return [check.result() if check else tool for tool, check in started]

    def _started(self, tool: Tool) -> asyncio.Task[Tool] | None:
        if tool.unavailable or not (tool.check_fn or tool.needs or tool.dynamic_schema_overrides):
            return None
        expiry, check = self._checks.get(tool, (0.0, None))
        if check is None or check.cancelled() or time.monotonic() >= expiry:
            check = asyncio.create_task(_check(tool))
            self._checks[tool] = (time.monotonic() + REMEMBER_SECONDS, check)
        return check


async def _check(tool: Tool) -> Tool:
    missing = ", ".join(variable.name for variable in tool.needs if variable.missing)
    try:
        # Where there is a check_fn it has the last word, since a variable may be optional.
        if not (
            await _call_contained(tool.check_fn, CHECK_SECONDS) if tool.check_fn else not missing
        ):
            reason = f"needs {missing}" if missing else "its check returned false"
            return replace(tool, unavailable=reason)
        if not tool.dynamic_schema_overrides:
            return tool
        overrides = await _call_contained(tool.dynamic_schema_overrides, CHECK_SECONDS)
        return replace(tool, schema=tool.schema | repair_surrogates(overrides or {}))
    except Exception as error:  # noqa: BLE001 - the user's code
        log.debug("tool check failed", tool=tool.name, error=describe(error))
        return replace(tool, unavailable=f"its check failed: {describe(error)}")
