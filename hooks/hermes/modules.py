"""Stands in for Hermes's `hermes_constants` and `hermes_cli.config`, and names other imports."""

import copy
import os
import re
import sys
from collections.abc import Iterator, Mapping
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import module_from_spec
from pathlib import Path
from typing import Any

from hooks.hermes.source import Source
from hooks.hermes.state import SETTINGS_FILE, read_settings, write_settings
from hooks.importing import set_hermes_home
from hooks.settings import PluginSettings

# The first three are also Sluice's, with other modules in them.
_PACKAGES = re.compile(
    r"agent|gateway|tools|cron|plugins|providers|utils|cli|run_agent|model_tools|toolsets"
    r"|acp_adapter|tui_gateway|hermes_(bootstrap|cli|constants|state|time|logging)"
)


class HermesConfig:
    """The config as a plugin sees it: its own sections, beneath Sluice's in Hermes's shape."""

    def __init__(self, home: Path, plugins: PluginSettings, general: Mapping[str, Any]) -> None:
        self._home = home
        entries = {
            key: {"settings": it.settings} | it.written for key, it in plugins.entries.items()
        }
        chosen = {"enabled": plugins.enabled, "disabled": plugins.disabled, "entries": entries}
        self._ours = {**general, "plugins": chosen}

    def raw(self) -> dict[str, Any]:
        own = read_settings(self._home / SETTINGS_FILE)
        return dict(copy.deepcopy(_merged(own, self._ours)))

    def load(self) -> dict[str, Any]:
        own = _expanded(read_settings(self._home / SETTINGS_FILE))
        return dict(copy.deepcopy(_merged(own, self._ours)))

    def save(self, config: Mapping[str, Any], **_: object) -> None:
        """Keep what the plugin has added or changed. Raises `ValueError` if that is Sluice's."""
        own = read_settings(self._home / SETTINGS_FILE)
        write_settings(self._home, _beyond(config, self._ours, own))


def install(home: Path, config: HermesConfig) -> None:
    """Make Sluice's home the one that `HERMES_HOME` and both modules name."""
    set_hermes_home(home)
    paths = {
        "get_hermes_home": lambda: home,
        "get_config_path": lambda: home / "config.yaml",
        "get_env_path": lambda: home / ".env",
    }

    def get_hermes_dir(new_subpath: str, old_name: str) -> Path:
        old = home / old_name
        return old if old.is_file() or any(old.glob("*")) else home / new_subpath

    constants = paths | {
        "get_process_hermes_home": lambda: home,
        "get_default_hermes_root": lambda: home,
        "get_hermes_home_override": lambda: None,
        "display_hermes_home": lambda: str(home),
        "get_skills_dir": lambda: home / "skills",
        "get_hermes_dir": get_hermes_dir,
    }
    settings = paths | {
        "load_config": config.load,
        "load_config_readonly": config.load,
        "read_raw_config": config.raw,
        "save_config": config.save,
        "cfg_get": _cfg_get,
        "ensure_hermes_home": lambda: None,
        "is_managed": lambda: False,
        "load_env": lambda: dict(os.environ),
        "get_env_value": lambda key: os.environ.get(key),
    }
    _define("hermes_constants", constants)
    _define("hermes_cli.config", settings)
    _define("hermes_cli", {"config": sys.modules["hermes_cli.config"], "__path__": []})


def missing_imports(source: Source) -> Iterator[str]:
    """Name each of Hermes's modules and functions that the code imports and Sluice lacks.

    Plugins often import inside a callback and swallow the error, so it would never be seen.
    """
    for module, name in sorted(source.imports):
        package = module.partition(".")[0]
        if not _PACKAGES.fullmatch(package) or package in source.own_modules:
            continue
        if not _exists(module):
            yield module
        elif name.isidentifier() and module in sys.modules:
            is_there = hasattr(sys.modules[module], name) or _exists(f"{module}.{name}")
            yield from () if is_there else [f"{module}.{name}"]


def _exists(module: str) -> bool:
    """Tell whether a module can be imported, without importing it or its packages."""
    path, parts = None, module.split(".")
    for name in (".".join(parts[: n + 1]) for n in range(len(parts))):
        if name in sys.modules:
            path = getattr(sys.modules[name], "__path__", [])
        elif spec := PathFinder.find_spec(name, path):
            path = spec.submodule_search_locations or []
        else:
            return False
    return True


def _define(name: str, members: Mapping[str, object]) -> None:
    module = sys.modules[name] = module_from_spec(ModuleSpec(name, None))
    vars(module).update(members)


def _cfg_get(cfg: Any, *keys: str, default: Any = None) -> Any:
    for key in keys:
        if not isinstance(cfg, dict) or key not in cfg:
            return default
        cfg = cfg[key]
    return cfg if keys or isinstance(cfg, dict) else default


def _merged(under: Any, over: Any) -> Any:
    if not (isinstance(under, dict) and isinstance(over, dict)):
        return over
    return under | {key: _merged(under.get(key), value) for key, value in over.items()}


def _expanded(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _expanded(it) for key, it in value.items()}
    if isinstance(value, list):
        return [_expanded(it) for it in value]
    if isinstance(value, str):
        return re.sub(r"\$\{(\w+)\}", lambda it: os.environ.get(it[1], it[0]), value)
    return value


def _beyond(config: Mapping[str, Any], ours: Mapping[str, Any], own: Any) -> dict[str, Any]:
    """Return the part of `config` that is not Sluice's, with `${NAME}` kept where it stood."""
    rest = {}
    for key, value in config.items():
        before = _cfg_get(own, key)
        if isinstance(value, dict) and isinstance(ours.get(key, {}), dict):
            if (inner := _beyond(value, ours.get(key, {}), before)) or key not in ours:
                rest[key] = inner
        elif key not in ours:
            rest[key] = before if _expanded(before) == value else value
        elif value != ours[key]:
            raise ValueError(f"{key} is set in Sluice's config.yaml, which no plugin may change")
    return rest
