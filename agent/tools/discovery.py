"""Imports the files in a home's `tools/` folder."""

import importlib
import sys
import traceback
from functools import partial
from pathlib import Path
from types import ModuleType

import structlog

import agent.tools
from agent.tools.registry import Tool, registry
from agent.tools.results import describe
from hooks.importing import import_file
from hooks.threads import wait_for_foreign

log = structlog.get_logger()

IMPORT_SECONDS = 30


def install_package(home: Path) -> None:
    """Make the folder the package `tools`, with the `tools.registry` that Hermes tools import.

    Tools loaded earlier keep their own copies of the modules.
    """
    for name in list(sys.modules):
        if name.startswith("tools.") and name != "tools.registry":
            del sys.modules[name]
    package = ModuleType("tools")
    vars(package).update(__path__=[str(home.absolute() / "tools")], registry=agent.tools)
    sys.modules.update({"tools": package, "tools.registry": agent.tools})
    importlib.invalidate_caches()


def discover(home: Path) -> tuple[list[Tool], list[str]]:
    """Import the tool files, and return their tools and a sentence for each that failed."""
    install_package(home)
    paths = sorted(home.absolute().glob("tools/[!_.]*.py"))
    with registry.collecting() as tools:
        problems = [f"tools/{path.name}: {problem}" for path in paths if (problem := _run(path))]
    return tools, problems


def _run(path: Path) -> str | None:
    """Import one tool file, and return why it failed, or None."""
    if path.stem == "registry" or "." in path.stem:
        return "a tool file cannot have this name"
    name = f"tools.{path.stem}"
    try:
        if name not in sys.modules:  # an earlier file may have imported it
            wait_for_foreign(partial(import_file, name, path), IMPORT_SECONDS)
    except Exception as error:  # noqa: BLE001 - the user's code
        log.debug("tool file failed to load", file=path.name, trace=traceback.format_exc())
        sys.modules.pop(name, None)
        if isinstance(error, SyntaxError):  # on one line, and without the source
            return f"SyntaxError: {error}"
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        return f"line {lines[-1]}: {describe(error)}" if lines else describe(error)
    return None
