"""Runs a gate or plugin offline, through the same pipeline that the gateway uses."""

import asyncio
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, get_args

from msgspec.structs import replace

from hooks.loading import HookLoadError, find_plugins, load_pipeline
from hooks.outcome import Origin, Outcome
from hooks.pipeline import Pipeline
from hooks.settings import (
    BuiltinKind,
    FilterSettings,
    GateEntry,
    PluginSettings,
    Surface,
    name_gates,
)
from hooks.trial import trial_text, try_text

__all__ = ["HookLoadError", "Origin", "check", "load_hook"]


def load_hook(
    home: Path | str,
    name: str,
    *,
    gates: Iterable[GateEntry] = (),
    plugins: PluginSettings | None = None,
    filters: FilterSettings | None = None,
    credentials: Iterable[str] = (),
    allow_limited: bool = False,
) -> Pipeline:
    """Build a pipeline of the filters and one hook, with its options from `gates` or `plugins`.

    The hook is enforced on every platform, even if they make it disabled, passive or a shadow.
    Raises `HookLoadError` if it is broken, and without `allow_limited` also if a part of it is.
    """
    home = Path(home)
    gate = next((entry for it, entry in name_gates([*gates]) if it == name), None)
    folder = next((found for found in find_plugins(home) if name in (found.name, found.key)), None)
    if folder and not gate:
        entry = replace(folder.entry(plugins or PluginSettings()), enabled=True)
        gates, plugins = [], PluginSettings(enabled=[folder.key], entries={folder.key: entry})
    else:
        gates = [replace(gate or _default_entry(home, name), enabled=True)]
        plugins = PluginSettings()
    pipeline = load_pipeline(home, gates, plugins, filters or FilterSettings(), credentials)
    hook = pipeline.hooks[0]
    if hook.error and not (allow_limited and hook.parts):
        raise HookLoadError(f"{name} is not ready: {hook.error}")
    if gate and gate.builtin:
        hook.name = hook.key = name  # its number comes from the entries that were left out
    # Only after loading, so that a gate written to be passive may still return nothing.
    hook.options = replace(hook.options, shadow=False, passive=False, platforms=None)
    return pipeline


def _default_entry(home: Path, name: str) -> GateEntry:
    """Return the entry for a gate that the config lacks. A user's file wins over a built-in."""
    own = (home / "hooks" / f"{name}.py").is_file() or (home / "hooks" / name).is_dir()
    kind = next((it for it in get_args(BuiltinKind) if it == name and not own), None)
    return GateEntry(builtin=kind) if kind else GateEntry(module=name)


def check(
    pipeline: Pipeline,
    text: str,
    surface: Surface = "final",
    origin: Origin | None = None,
    *,
    tool: str = "",
    arguments: Mapping[str, Any] | None = None,
) -> Outcome:
    """Clear a text as a turn's first response, or screen it as a message, a call or a result.

    A call's text is its arguments as JSON, and `arguments` is for a result. From async code, await
    `pipeline.clear` instead.
    """
    pending = trial_text(text, surface, origin or Origin(), tool, arguments)
    return asyncio.run(try_text(pipeline, pending))
