"""Runs a gate or plugin offline, through the same pipeline that the gateway uses."""

import asyncio
from collections.abc import Iterable
from pathlib import Path

from msgspec.structs import replace

from hooks.loading import HookLoadError, find_plugins, load_pipeline
from hooks.outcome import Origin, Outcome
from hooks.pipeline import Pipeline
from hooks.settings import FilterSettings, GateEntry, PluginSettings, Surface

__all__ = ["HookLoadError", "Origin", "check", "load_hook"]


def load_hook(
    home: Path | str,
    name: str,
    *,
    gates: Iterable[GateEntry] = (),
    plugins: PluginSettings | None = None,
    filters: FilterSettings | None = None,
    credentials: Iterable[str] = (),
) -> Pipeline:
    """Build a pipeline of the filters and one hook, with its options from `gates` or `plugins`.

    The hook is enforced on every platform, even if they make it disabled, passive or a shadow.
    Raises `HookLoadError` if it, or any part of it, is not ready.
    """
    home = Path(home)
    gate = next((entry for entry in gates if entry.module == name), None)
    folder = next((found for found in find_plugins(home) if name in (found.name, found.key)), None)
    if folder and not gate:
        entry = replace(folder.entry(plugins or PluginSettings()), enabled=True)
        gates, plugins = [], PluginSettings(enabled=[folder.key], entries={folder.key: entry})
    else:
        gates, plugins = [replace(gate or GateEntry(module=name), enabled=True)], PluginSettings()
    pipeline = load_pipeline(home, gates, plugins, filters or FilterSettings(), credentials)
    hook = pipeline.hooks[0]
    if hook.error:
        raise HookLoadError(f"{name} is not ready: {hook.error}")
    # Only after loading, so that a gate written to be passive may still return nothing.
    hook.options = replace(hook.options, shadow=False, passive=False, platforms=None)
    return pipeline


def check(
    pipeline: Pipeline, text: str, surface: Surface = "final", origin: Origin | None = None
) -> Outcome:
    """Clear a text as a turn's first response. From async code, await `pipeline.clear` instead."""
    return asyncio.run(pipeline.clear(text, surface, origin or Origin(), may_nudge=True))
