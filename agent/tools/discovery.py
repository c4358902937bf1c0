"""Imports the files in a home's `tools/` folder."""

from __future__ import annotations

import importlib
import sys
import traceback
from functools import partial
from pathlib import Path

import structlog

from agent.tools import hermes
from agent.tools.registry import Tool, registry
from agent.tools.results import describe
from hooks.importing import import_file
from hooks.threads import wait_for_foreign

log = structlog.get_logger()

IMPORT_SECONDS = 30


def discover(folder: Path) -> tuple[list[Tool], list[str]]:
    """The tools that the files register, and what went wrong.

    The folder is the package `tools`, so its files can import each other. Tools loaded earlier
    keep their own copies of the modules.
    """
    _forget_modules()
    hermes.install().__path__ = [str(folder)]
    importlib.invalidate_caches()
    paths = [path for path in sorted(folder.glob("*.py")) if not path.name.startswith(("_", "."))]
    with registry.collecting() as tools:
        problems = [f"tools/{path.name}: {problem}" for path in paths if (problem := _run(path))]
    return tools, problems


def _forget_modules() -> None:
    package = hermes.install()
    for name in [n for n in list(sys.modules) if n.startswith("tools.") and n != "tools.registry"]:
        del sys.modules[name]
        vars(package).pop(name.removeprefix("tools."), None)


def _run(path: Path) -> str | None:
    if path.stem == "registry" or "." in path.stem:
        return "a tool file cannot have this name"
    name = f"tools.{path.stem}"
    try:
        if name not in sys.modules:  # an earlier file may have imported it
            wait_for_foreign(partial(import_file, name, path), IMPORT_SECONDS)
    except Exception as error:  # noqa: BLE001 - the user's code
        log.debug("tool file failed to load", file=path.name, trace=traceback.format_exc())
        sys.modules.pop(name, None)
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        return f"line {lines[-1]}: {describe(error)}" if lines else describe(error)
    return None
