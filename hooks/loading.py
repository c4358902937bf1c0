"""Builds a pipeline from the configuration and the home folder."""

from __future__ import annotations

import hashlib
import inspect
import os
import re
import sys
import traceback
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec
import structlog
import yaml
from msgspec import Struct

from hooks.filters import Filters
from hooks.gates import GateAdapter, instantiate_gate
from hooks.importing import GATE_PACKAGE, PLUGIN_PACKAGE, find_gate, import_file, reset_hook_modules
from hooks.pipeline import Pipeline
from hooks.plugins import PluginCommand, PluginContext, PluginSkill, Registrations, absent_guard
from hooks.settings import FilterSettings, GateEntry, PluginEntry, PluginSettings, name_gates
from hooks.step import HookInfo
from hooks.surrogates import repair_surrogates
from hooks.threads import describe_error, wait_for_foreign

if TYPE_CHECKING:
    from hooks.hermes.host import HermesHost
    from hooks.hermes.tool_names import ToolView

log = structlog.get_logger()
T = TypeVar("T")

IMPORT_TIMEOUT = 10.0  # at least; a library can take far longer to import than to answer


class HookLoadError(Exception):
    """The pipeline cannot give the protection that the configuration asks for."""


@dataclass(frozen=True, slots=True)
class PluginFolder:
    """A plugin as found on disk, before any of its code has run."""

    path: Path
    key: str  # `folder` or `category/folder`
    manifest: dict[str, Any]
    error: str | None = None

    @property
    def name(self) -> str:
        return str(self.manifest.get("name") or self.path.name)

    def entry(self, settings: PluginSettings) -> PluginEntry:
        """Return the plugin's options, which the config may list under its folder or its name."""
        return settings.entries.get(self.key) or settings.entries.get(self.name) or PluginEntry()


class LoadedHooks(Struct, frozen=True):
    """A pipeline, and what its plugins offer besides hooks."""

    pipeline: Pipeline
    tools: list[dict[str, Any]]  # each as the keywords of `registry.register`
    commands: dict[str, PluginCommand]
    skills: list[PluginSkill]
    views: dict[HookInfo, ToolView]  # of the plugins that watch tool calls

    def meet_tools(self, exists: Callable[[str], bool], mcp_servers: Collection[str]) -> None:
        """Say which tools there are, so that a guard of others is reported."""
        for hook, view in self.views.items():
            view.servers = mcp_servers
            for remark in view.remarks(exists):
                hook.add_remark(remark)


def load_pipeline(
    home: Path,
    gates: list[GateEntry],
    plugins: PluginSettings,
    filters: FilterSettings,
    credentials: Iterable[str] = (),
) -> Pipeline:
    """Do what `load_hooks` does, for a program that wants only the pipeline."""
    pipeline = load_hooks(home, gates, plugins, filters, credentials).pipeline
    log_faults(pipeline.hooks)
    return pipeline


def log_faults(hooks: Iterable[HookInfo]) -> None:
    for hook in hooks:
        if hook.fault == "broken":
            log.error("hook is broken", hook=hook.name, error=hook.reasons())
        elif hook.fault:
            log.warning("hook is limited", hook=hook.name, error=hook.reasons())


def load_hooks(
    home: Path,
    gates: list[GateEntry],
    plugins: PluginSettings,
    filters: FilterSettings,
    credentials: Iterable[str] = (),
    general: Mapping[str, Any] | None = None,
) -> LoadedHooks:
    """Import every enabled hook anew.

    A hook that fails to load is listed with its error, and the rest work. Raises `HookLoadError` if
    that hook has `on_error: block`, or if a pattern does not compile. `general` is the rest of the
    config, as Hermes's plugins read it.
    """
    try:
        loader = _Loader(home, Filters(filters, credentials), plugins, general or {})
    except ValueError as error:
        raise HookLoadError(str(error)) from error
    reset_hook_modules(home)
    for folder in filter(_mentions_hermes, (home / "hooks", home / "tools")):
        loader.hermes.prepare(folder)
    for name, entry in name_gates(gates):
        if entry.enabled:
            loader.add_gate(name, entry)
    loader.add_plugins()
    loader.digest.update(msgspec.json.encode(filters))
    pipeline = Pipeline(loader.filters, loader.loaded, loader.digest.hexdigest()[:16])
    loaded = loader.loaded
    return LoadedHooks(pipeline, loaded.tools, loaded.commands, loaded.skills, loader.views)


def _mentions_hermes(folder: Path) -> bool:
    readable = (it for it in folder.glob("*.py") if it.is_file() and os.access(it, os.R_OK))
    return any(re.search(rb"hermes_c|HERMES_HOME", it.read_bytes()) for it in readable)


def find_plugins(home: Path) -> list[PluginFolder]:
    """List every plugin in the home folder, enabled or not, in the order in which they run."""
    root = home / "plugins"
    manifests = {path.parent: path for path in sorted(root.glob("*/plugin.y*ml"), reverse=True)}
    for path in sorted(root.glob("*/*/plugin.y*ml"), reverse=True):
        if path.parent.parent not in manifests:
            manifests[path.parent] = path
    return [_read_manifest(root, manifests[folder]) for folder in sorted(manifests)]


def _read_manifest(root: Path, path: Path) -> PluginFolder:
    folder = partial(PluginFolder, path.parent, path.parent.relative_to(root).as_posix())
    try:
        manifest = repair_surrogates(yaml.safe_load(path.read_bytes())) or {}
    except (OSError, ValueError, RecursionError, yaml.YAMLError) as error:
        return folder({}, f"{path.name} cannot be read: {error}")
    if not isinstance(manifest, dict):
        return folder({}, f"{path.name} must hold keys and values")
    return folder({str(key): value for key, value in manifest.items()})


class _Loader:
    """Collects what hooks register, and a digest of their sources and options."""

    def __init__(
        self, home: Path, filters: Filters, plugins: PluginSettings, general: Mapping[str, Any]
    ) -> None:
        self.home = home
        self.filters = filters
        self.loaded = Registrations()
        self.digest = hashlib.sha256()
        self.views: dict[HookInfo, ToolView] = {}
        self._plugins, self._general = plugins, general

    @cached_property
    def hermes(self) -> HermesHost:
        from hooks.hermes.host import HermesHost

        return HermesHost(self.home, self._plugins, self._general)

    def add_gate(self, name: str, entry: GateEntry) -> None:
        hook = HookInfo(name, "gate", entry, name)
        before = self.loaded.count()
        if entry.builtin:
            from hooks import builtin

            builtin.register(hook, entry.builtin, entry.options, self.loaded)
        elif gate := self._try_loading(hook, partial(self._import_gate, entry)):
            gate.register(hook, self.loaded)
        hook.parts = self.loaded.count() - before
        if entry.stream == "ahead":
            hook.add_problem("stream: ahead is for transforms, so this gate holds the stream")
        self._record(hook)

    def add_plugins(self) -> None:
        folders, settings = find_plugins(self.home), self._plugins
        for folder in folders:
            names, entry = {folder.name, folder.key}, folder.entry(settings)
            if entry.enabled and names & {*settings.enabled} and not names & {*settings.disabled}:
                self._add_plugin(folder, entry)
        known = {name for folder in folders for name in (folder.name, folder.key)}
        for name in settings.enabled:
            entry = settings.entries.get(name) or PluginEntry()
            if entry.enabled and name not in known and name not in settings.disabled:
                error = f"there is no {self.home / 'plugins' / name / 'plugin.yaml'}"
                self._record(HookInfo(name, "plugin", entry, name, [error]))

    def _add_plugin(self, folder: PluginFolder, entry: PluginEntry) -> None:
        hook = HookInfo(folder.name, "plugin", entry, folder.key)
        source = self.hermes.prepare_plugin(folder.path, hook, folder.manifest)
        before = self.loaded.count()
        found = {"path": str(folder.path.absolute()), "key": folder.key, "source": "user"}
        context, module = PluginContext(hook, entry, found | folder.manifest, self.loaded), None
        if folder.error:
            hook.add_problem(folder.error)
        else:
            module = self._try_loading(hook, partial(self._import_plugin, folder, context))
        hook.parts = self.loaded.count() - before
        if not hook.error and not hook.parts:
            hook.add_problem("it registers nothing")
        own = [it for it in self.loaded.callbacks if it.hook is hook]
        if view := self.hermes.review(hook, entry, source, own):
            self._show_calls(hook, view)
        if hook.error and source.means_to_guard and all(it.event != "pre_tool_call" for it in own):
            hook.add_remark("tool calls run without its check")
            if not (module and hook.parts):  # one that did load may have left its guard off
                context.register_hook("pre_tool_call", absent_guard)
        if entry.stream == "sentence":
            hook.add_problem("stream: sentence is for gates, so this plugin holds the stream")
        self._record(hook)

    def _show_calls(self, hook: HookInfo, view: ToolView) -> None:
        self.views[hook] = view
        self.loaded.callbacks = [
            replace(it, show_call=view.show) if it.hook is hook else it
            for it in self.loaded.callbacks
        ]

    def _import_gate(self, entry: GateEntry) -> GateAdapter:
        name, path = find_gate(self.home, entry.module)
        module = import_file(name, path)
        names = sorted(it for it in list(sys.modules) if it.startswith(f"{GATE_PACKAGE}."))
        beside = [sys.modules[it] for it in names]
        self._add_to_digest([path, *(Path(m.__file__) for m in beside if m.__file__)])
        return instantiate_gate(module, entry)

    def _import_plugin(self, folder: PluginFolder, ctx: PluginContext) -> ModuleType:
        self._add_to_digest(sorted(folder.path.rglob("*.py")))
        slug = folder.key.replace("-", "_").replace("/", "__")
        module = import_file(f"{PLUGIN_PACKAGE}.{slug}", folder.path / "__init__.py")
        register = getattr(module, "register", None)
        if not callable(register) or inspect.iscoroutinefunction(register):
            raise TypeError("__init__.py needs a plain function register(ctx)")
        register(ctx)
        return module

    def _add_to_digest(self, paths: list[Path]) -> None:
        self.digest.update(b"\n".join(path.read_bytes() for path in paths))

    def _try_loading(self, hook: HookInfo, load: Callable[[], T]) -> T | None:
        """Run a hook's import under a timeout. A failure goes into `hook.error`."""
        try:
            return wait_for_foreign(load, max(hook.options.timeout, IMPORT_TIMEOUT))
        except Exception as error:  # noqa: BLE001 - foreign code
            hook.add_problem(describe_error(error))
            if isinstance(error, ModuleNotFoundError) and hook.kind == "gate":
                name = str(error.name).removeprefix("hooks.")
                if (self.home / "hooks" / f"{name}.py").is_file():
                    hook.add_problem(f"write `from . import {name}` for a file beside the gate")
            trace = self.filters.redact("".join(traceback.format_exception(error)))
            log.error("hook failed while loading", hook=hook.name, exception=trace)
            return None

    def _record(self, hook: HookInfo) -> None:
        """List a hook as loaded. Raises `HookLoadError` if it is broken and must fail closed."""
        self.loaded.hooks.append(hook)
        self.digest.update(f"{hook.key} {hook.options!r}".encode())
        for said in (hook.problems, hook.remarks):  # which may quote a plugin's words, or a path
            said[:] = (self.filters.redact(repair_surrogates(it)) for it in said)
        if hook.error and hook.fails_closed:
            raise HookLoadError(f"{hook.name} has on_error: block and is not ready: {hook.error}")
