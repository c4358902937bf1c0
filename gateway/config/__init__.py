"""Reads a home folder's `config.yaml` and `.env`, and the environment, into a `Config`.

`environment` gathers the variables. `document` parses the file into a tree of text that remembers
its lines, and Sluice's own variables are written over that tree. `values` converts the tree into
the structs of `settings`, and of `platforms` for each platform's section. `credentials` picks out
the secrets for the filters, and `chat` resolves what holds in one chat.

These must always hold:

- A config that an earlier release accepted reads the same.
- An error says where the mistake is and how to mend it, and never quotes a value, which may be a
  secret.
- A load that fails changes nothing, not even the process's environment.
- A variable's value is text, and is never parsed as YAML.
"""

import os
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import TypeVar

import msgspec

from adapters.settings import PlatformSettings
from agent import vendors
from agent.settings import ModelEntry
from gateway.config.addresses import address_fault
from gateway.config.credentials import PLACEHOLDERS, likely_secrets, named_secrets
from gateway.config.document import ConfigNode, read_document
from gateway.config.environment import ConfigError, Environment, read_text
from gateway.config.platforms import bot_variables, find_platforms, variable_name
from gateway.config.plugin_entries import build_entry
from gateway.config.settings import Config, Settings
from gateway.config.values import build, mapping_entries

__all__ = ["ConfigError", "default_home", "load_config"]

T = TypeVar("T")

API_KEY = "SLUICE_API_KEY"
# Sluice's own variables win over the file. Each bot platform adds its own.
OVERRIDES = {
    "SLUICE_MODEL": "model.name",
    "SLUICE_CONSOLE_TOKEN": "http.console_token",
    "SLUICE_HTTP_HOST": "http.host",
    "SLUICE_STORAGE_URL": "storage.url",
    "SLUICE_LOG_LEVEL": "log_level",
}


def default_home() -> Path:
    """Return `$SLUICE_HOME`, or else `~/.sluice`."""
    return Path(os.environ.get("SLUICE_HOME", "").strip() or "~/.sluice").expanduser().absolute()


def load_config(home: Path | None = None, *, unfinished: bool = False) -> Config:
    """Read and check the config, and export `.env` to the process.

    It raises `ConfigError`, and then leaves the environment as it was. An `unfinished` config,
    which setup and doctor take, may leave its model without a name and a trigger's platform
    unconnected, and has every platform that is installed.
    """
    home = home or default_home()
    path = home / "config.yaml"
    env = Environment(home / ".env")
    platforms, broken = find_platforms(lambda name: unfinished or _is_named(name, path, env))
    overrides = OVERRIDES | bot_variables(platforms)
    # A file may name all of the usual variables, however few of them this machine sets.
    optional = {API_KEY, *overrides, *vendors.VARIABLES}
    root = read_document(path, partial(env.expand, optional=optional))
    if root.value is None and (home / "config.yml").exists():
        raise ConfigError(f"{home / 'config.yml'}: rename it to config.yaml")
    _apply_overrides(root, overrides, env)
    settings = _build_settings(root, platforms, broken)
    _complete_models(settings, root, env, unfinished)
    _check_addresses(settings, root, unfinished)
    secrets = {s for s in _credentials(settings, root, env) if s.lower() not in PLACEHOLDERS}
    env.export()
    return Config(home, settings, frozenset(secrets), broken)


def _is_named(platform: str, path: Path, env: Environment) -> bool:
    start = variable_name(platform, "")
    has_variable = any(name.startswith(start) for name in (*env.real, *env.dotenv))
    return has_variable or platform in read_text(path)


def _apply_overrides(root: ConfigNode, overrides: dict[str, str], env: Environment) -> None:
    for name, setting in overrides.items():
        if value := env.get(name):
            node = root.at(setting)
            node.value, node.where = value, env.where(name)
    if key := env.get(API_KEY):
        keys, where = root.at("platforms.api.keys"), env.where(API_KEY)
        entry = ConfigNode(
            {"key": ConfigNode(key, where), "role": ConfigNode("owner", where)}, where
        )
        if isinstance(keys.value, list | None):
            keys.value = [*(keys.value or ()), entry]


def _build_settings(
    root: ConfigNode, platforms: dict[str, type[PlatformSettings]], broken: Iterable[str]
) -> Settings:
    # Each platform's section and each plugin's entry has keys of its own, unknown to `Settings`.
    later = ConfigNode(None, root.where)
    rest = mapping_entries(root, "") | {"platforms": later}
    plugins = mapping_entries(root.at("plugins"), "plugins") | {"entries": later}
    rest["plugins"] = ConfigNode(plugins, root.at("plugins").where)
    settings: Settings = build(ConfigNode(rest, root.where), Settings)
    for name, node in mapping_entries(root.at("plugins.entries"), "plugins.entries").items():
        settings.plugins.entries[name] = build_entry(node, f"plugins.entries.{name}")
    mapping_entries(root.at("platforms"), "platforms", [*platforms, *broken])
    for name, kind in platforms.items():
        settings.platforms[name] = build(root.at(f"platforms.{name}"), kind, f"platforms.{name}")
    _build_gate_options(settings, root)
    return settings


def _build_gate_options(settings: Settings, root: ConfigNode) -> None:
    """Read a built-in gate's options by their own types, so that a word such as `no` stays text."""
    for key in ("post_response_hooks", "gates"):
        for entry, node in _with_nodes(getattr(settings.agent, key), root.at(f"agent.{key}")):
            if entry.builtin:
                from hooks.builtin import options_type

                path = f"agent.{key}.options"
                options = build(node.at("options"), options_type(entry.builtin), path)
                entry.options = msgspec.structs.asdict(options)


def _check_addresses(settings: Settings, root: ConfigNode, unfinished: bool) -> None:
    for name, node in mapping_entries(root.at("triggers"), "triggers").items():
        to = settings.triggers[name.strip()].to
        if fault := address_fault(settings, to, may_be_unconnected=unfinished):
            raise node.at("to").error(f"triggers.{name}.to {fault}")
    # While the review chat's platform is not connected, a review is a block, as doctor says.
    chat = settings.review.chat
    if chat is not None and (fault := address_fault(settings, chat, may_be_unconnected=True)):
        raise root.at("review.chat").error(f"review.chat {fault}")


def _with_nodes(entries: list[T], listed: ConfigNode) -> Iterator[tuple[T, ConfigNode]]:
    """Pair the entries of a list with the nodes that they were built from."""
    if isinstance(listed.value, list):
        yield from zip(entries, (it for it in listed.value if it.value is not None), strict=True)


def _other_models(settings: Settings, root: ConfigNode) -> Iterator[tuple[ModelEntry, ConfigNode]]:
    """Yield the fallbacks and the judge, each with the node that its errors point to."""
    yield from _with_nodes(settings.model.fallbacks, root.at("model.fallbacks"))
    if isinstance(settings.goals.judge, ModelEntry):
        yield settings.goals.judge, root.at("goals.judge")


def _complete_models(
    settings: Settings, root: ConfigNode, env: Environment, unfinished: bool
) -> None:
    """Fill in each model's provider, address and key from the vendors' variables."""

    def variable(name: str) -> str:
        """Read a variable, and check it like the setting that it stands for."""
        setting = "model.base_url" if name == vendors.BASE_URL else "model.api_key"
        return str(build(ConfigNode(env.get(name), env.where(name)), str, setting))

    def complete(entry: ModelEntry, node: ConfigNode, may_be_unnamed: bool = False) -> None:
        at_fault = node.at("api_key")
        try:
            vendors.complete(entry, bool(node.at("provider").value), variable)
            at_fault = node.at("protocol")
            if entry.protocol and entry.provider != "openai":
                raise ValueError(f"'protocol' is for the provider openai, not {entry.provider}")
            at_fault = node
            if not may_be_unnamed:
                vendors.require_name(entry, variable)
        except ValueError as error:
            raise at_fault.error(str(error)) from None

    main = settings.model
    complete(main, root.at("model"), unfinished)
    for entry, node in _other_models(settings, root):
        if entry.name and not (entry.base_url or entry.api_key or node.at("provider").value):
            entry.provider, entry.base_url = main.provider, main.base_url
            entry.api_key, entry.protocol = main.api_key, entry.protocol or main.protocol
        else:
            complete(entry, node)
    if speech := settings.transcription:
        speech.api_key = speech.api_key or vendors.key_for(speech.base_url, "openai", variable)


def _credentials(settings: Settings, root: ConfigNode, env: Environment) -> Iterator[str]:
    """Yield every secret in the settings, the file and the environment."""
    yield from (settings.model.api_key, settings.http.console_token)
    yield from (entry.api_key for entry, _ in _other_models(settings, root))
    yield from (env.get(vendor.variable) for vendor in vendors.VENDORS)
    yield from (trigger.secret for trigger in settings.triggers.values())
    for platform in settings.platforms.values():
        yield from platform.credentials
    for name, value in (*root.texts(), *env.real.items()):
        yield from named_secrets(name, value)
    for name, value in (*root.at("mcp_servers").texts(), *env.dotenv.items(), *env.used.items()):
        yield from likely_secrets(name, value)
