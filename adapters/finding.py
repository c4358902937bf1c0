"""Finds the platforms: the packages beside this module, and those of other distributions."""

import contextlib
import functools
import importlib
import os
import pkgutil
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType

import adapters
from adapters.errors import Misconfigured
from adapters.settings import PlatformSettings

GROUP = "sluice.platforms"  # of the entry points, each of which names a platform's module
_NOT_PLATFORMS = ("conformance", "render")


def built_in() -> list[str]:
    return [name for name in _packages(*adapters.__path__) if name not in _NOT_PLATFORMS]


def installed() -> dict[str, list[str]]:
    """Return the modules that other distributions offer, by the platform's name."""
    if not any(_may_offer_platforms(folder or ".") for folder in sys.path):
        return {}
    from importlib.metadata import entry_points

    offers: dict[str, list[str]] = {}
    for point in entry_points(group=GROUP):
        offers.setdefault(point.name, []).append(point.value)
    return offers


def load(name: str) -> ModuleType:
    """Import a platform's module, or raise `Misconfigured`. A built-in one wins its name."""
    if name in built_in():
        return importlib.import_module(f"adapters.{name}")
    modules = installed().get(name, [])
    if len(modules) != 1:
        offered = " and ".join(modules) or "no distribution"
        raise Misconfigured(f"the platform {name} is offered by {offered}; install exactly one")
    with blaming(name):
        # The name becomes a config key, a variable's first part and the PLATFORM in PLATFORM:ID.
        if not re.fullmatch(r"[a-z][a-z0-9_]*", name):
            raise ValueError("its entry point's name may hold only a-z, 0-9 and _")
        module = importlib.import_module(modules[0])
        if not (issubclass(module.Settings, PlatformSettings) and callable(module.create)):
            raise TypeError("it needs `Settings`, derived from `BotSettings`, and `create`")
        return module


@contextlib.contextmanager
def blaming(name: str) -> Iterator[None]:
    """Turn whatever a platform's own code raises into `Misconfigured`, with advice."""
    try:
        yield
    except Misconfigured:
        raise
    except (Exception, SystemExit) as error:
        if name not in built_in():
            raise Misconfigured(
                f"the platform {name} is broken ({type(error).__name__}: {error}): "
                "upgrade or uninstall its distribution"
            ) from error
        if isinstance(error, ImportError):  # a built-in platform's extra has the platform's name
            raise Misconfigured(
                f"{name.title()} needs an extra ({error}): install sluice-gateway[{name}]"
            ) from error
        raise


@functools.cache
def _packages(*folders: str) -> tuple[str, ...]:
    return tuple(it.name for it in pkgutil.iter_modules(folders) if it.ispkg)


def _may_offer_platforms(folder: str) -> bool:
    try:
        return _names_the_group(folder, Path(folder).stat().st_mtime_ns)
    except OSError:
        return False


@functools.cache
def _names_the_group(folder: str, _changed_at: int) -> bool:
    """Read entry points unparsed, as importlib.metadata costs more than a start should pay."""
    for name in os.listdir(folder):  # noqa: PTH208 - it makes no object for each name
        if name.endswith((".dist-info", ".egg-info")):
            with contextlib.suppress(OSError):
                if GROUP.encode() in Path(folder, name, "entry_points.txt").read_bytes():
                    return True
    return False
