"""Prepares the process for Hermes's code, and says what each plugin will miss."""

import difflib
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import structlog

from hooks.hermes import modules, state
from hooks.hermes.source import Source, data_values, strings_in
from hooks.hermes.tool_names import ToolView
from hooks.plugins import Callback
from hooks.settings import PluginEntry, PluginSettings
from hooks.step import HookInfo

log = structlog.get_logger()

# Plugins use these inside callbacks, where their absence would show only in the middle of a turn.
_MISSING_FROM_CTX = {"llm", "dispatch_tool", "inject_message"}


class HermesHost:
    """Hermes Agent as one home's plugins, gates and tool files find it."""

    def __init__(self, home: Path, plugins: PluginSettings, general: Mapping[str, Any]) -> None:
        self._home = home.absolute()
        modules.install(self._home, modules.HermesConfig(self._home, plugins, general))

    def prepare(self, folder: Path, hook: HookInfo | None = None) -> Source:
        """Read a folder's code before it runs, and fetch its state from Hermes's home."""
        source, old = Source.read(folder.absolute()), state.hermes_home()
        try:
            files, sections = state.copy_state(old, self._home, source, _names(hook, folder))
            if copied := files + sections:
                log.info("copied state from Hermes's home", code=folder.name, copied=copied)
        except OSError as error:
            problem = f"its state in {old} cannot be copied: {error}"
            if hook:
                hook.add_remark(problem)
            else:
                log.warning("something is not ready", reason=f"{folder.name}/: {problem}")
        if source.spells_out_home and not source.asks_for_home:
            log.info("this code names ~/.hermes itself, so its files stay there", code=folder.name)
        return source

    def prepare_plugin(self, folder: Path, hook: HookInfo, manifest: Mapping[str, Any]) -> Source:
        """Prepare a plugin's folder, and report what it needs and will not find."""
        source = self.prepare(folder, hook)
        for problem in _unmet_needs(manifest, source):
            hook.add_problem(problem)
        return source

    def review(
        self, hook: HookInfo, entry: PluginEntry, source: Source, callbacks: Sequence[Callback]
    ) -> ToolView | None:
        """Remark on what a loaded plugin lacks. Return its view, if it watches tools."""
        watching = [it for it in callbacks if "tool_name" in it.keywords]
        for callback in watching:
            source.add_library_of(callback.function)
        if missing := list(_unsaid(hook, modules.missing_imports(source))):
            hook.add_remark(f"Sluice has no {', '.join(missing)}")
        guards = [it.function for it in watching if it.event == "pre_tool_call"]
        if any(getattr(it, "__name__", "") in source.editors for it in guards):
            hook.add_remark("it changes a call's arguments, and the tool gets the original ones")
        sections = self._own_sections(hook, source)
        if sections and not source.calls_load_config:
            names = ", ".join(sections)
            hook.add_remark(f"it opens config.yaml itself, which cannot hold its section {names}")
        for remark in _slips(entry, source):
            hook.add_remark(remark)
        if not watching or entry.tool_names == "sluice":
            return None
        # A guard's list of tools is as often in its settings, a variable or a file as in its code.
        texts = {*source.texts, *strings_in([entry.settings, entry.written, sections])}
        texts.update(os.environ[it] for it in source.strings & os.environ.keys())
        texts.update(self._rules(hook, source, texts))
        return ToolView(texts, source, entry.tool_names == "hermes", bool(guards))

    def _own_sections(self, hook: HookInfo, source: Source) -> dict[str, Any]:
        if not source.asks_for_config:
            return {}
        try:
            sections = state.read_settings(self._home / state.SETTINGS_FILE)
        except OSError as error:
            hook.add_remark(str(error))
            return {}
        return {key: it for key, it in sections.items() if key in source.strings}

    def _rules(self, hook: HookInfo, source: Source, texts: set[str]) -> list[str]:
        """Read the files of settings that it names, by their whole path or in the home."""
        named = [Path(os.path.expanduser(it)) for it in texts if it.startswith(("/", "~/"))]  # noqa: PTH111
        if source.asks_for_home:
            entries = state.mentioned_in(self._home, source, _names(hook, source.folder))
            named += [*entries, *(it for entry in entries for it in entry.glob("*"))]
        return [value for path in named[:200] for value in data_values(path)]


def _unmet_needs(manifest: Mapping[str, Any], source: Source) -> Iterator[str]:
    """Yield a sentence for each thing that a plugin needs and does not have here."""
    if (kind := manifest.get("kind") or "standalone") != "standalone":
        yield f"Sluice has no plugins of the kind {kind}"
    variables = manifest.get("requires_env") or []
    for variable in variables if isinstance(variables, list) else [variables]:
        name = str(variable.get("name") if isinstance(variable, dict) else variable)
        if not os.environ.get(name):
            yield f"the environment variable {name} is not set"
    for member in sorted(source.ctx_members & _MISSING_FROM_CTX):
        yield f"Sluice has no ctx.{member}"


def _unsaid(hook: HookInfo, imports: Iterable[str]) -> Iterator[str]:
    """Leave out the import that the plugin failed on, which its error has named."""
    for name in dict.fromkeys(imports):
        if not any(f"'{it}'" in (hook.error or "") for it in (name, name.rpartition(".")[2])):
            yield name


def _names(hook: HookInfo | None, folder: Path) -> set[str]:
    return {hook.name, folder.name} if hook else set()


def _slips(entry: PluginEntry, source: Source) -> Iterator[str]:
    """Point out keys that look like options, and that neither Sluice nor the plugin reads."""
    options = [it for it in entry.__struct_fields__ if it not in entry.derived]
    for key in sorted(entry.written.keys() - source.strings):
        if key in entry.unfit:
            yield f"its entry's {key} has no value that Sluice takes, so the default holds"
        elif key not in options and (near := difflib.get_close_matches(key, options, 1, 0.85)):
            yield f"its entry has {key}, which is no option; did you mean {near[0]}?"
