"""Runs one tool's code, so that whatever it does is a value or an ordinary exception."""

from __future__ import annotations

import asyncio
import importlib
import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from agent.messages import parse_arguments
from agent.tools.registry import Arguments, Tool
from agent.tools.results import ToolError, describe
from hooks.threads import call_foreign

VALIDATE_SECONDS = 20

_preloaded: set[str] = set()


async def run_foreign(
    function: Callable[..., Any], seconds: float, *args: Any, on_loop: bool = False, **keywords: Any
) -> Any:
    """Call `function`, on a thread unless it is async, and abandon it after `seconds`."""

    async def contained() -> Any:
        try:
            if on_loop or inspect.iscoroutinefunction(function):
                value = function(*args, **keywords)
            else:
                # The wait below ends first, so that sync and async code time out alike.
                value = await call_foreign(function, *args, timeout=seconds + 1, **keywords)
            return await value if inspect.isawaitable(value) else value
        except (SystemExit, KeyboardInterrupt) as error:
            # Either would stop the event loop on its way out of a task.
            raise ToolError(describe(error)) from None

    # A task of its own, so that code which ignores cancellation holds nobody up.
    task = asyncio.create_task(contained())
    try:
        done, _ = await asyncio.wait([task], timeout=seconds)
    finally:
        task.cancel()
    if not done:
        raise ToolError(f"timed out after {seconds:g} s")
    if task.cancelled():
        raise ToolError("the tool cancelled itself")
    return task.result()


async def preload(module: str) -> None:
    """Import off the loop. A stopped turn must not interrupt that, and leave half a package."""
    if module not in _preloaded:  # `sys.modules` also has one that is still being imported
        await asyncio.to_thread(importlib.import_module, module)
        _preloaded.add(module)


async def validate(tool: Tool, arguments: str) -> Arguments:
    args = parse_arguments(arguments.strip() or "{}")
    if args is None:
        raise ToolError("the arguments are not a JSON object")
    await preload("jsonschema")
    await run_foreign(partial(_validate, tool.schema["parameters"], args), VALIDATE_SECONDS)
    return args


def _validate(parameters: dict[str, Any], args: Arguments) -> None:
    import jsonschema
    import referencing

    kind = jsonschema.validators.validator_for(parameters, jsonschema.Draft202012Validator)
    # An empty registry, or a `$ref` to a URL would be fetched.
    validator = kind(parameters, registry=referencing.Registry())
    try:
        error = jsonschema.exceptions.best_match(validator.iter_errors(args))
    except Exception as fault:  # the schema is the user's, and fails in many ways
        raise ToolError(f"the tool's schema is broken: {describe(fault)[:200]}") from fault
    if error:
        where = f" at {error.json_path.removeprefix('$.')}" if error.absolute_path else ""
        # The message quotes the value first, which may be long.
        raise ToolError(f"invalid arguments{where}: {error.message[-300:]}")


async def run_handler(tool: Tool, args: Arguments, offered: Arguments, seconds: float) -> object:
    """Call the handler with those of the `offered` keywords that it accepts."""
    parameters = inspect.signature(tool.handler).parameters
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        offered = {key: value for key, value in offered.items() if key in parameters}
    seconds = tool.timeout or seconds
    return await run_foreign(tool.handler, seconds, args, on_loop=tool.is_async, **offered)
