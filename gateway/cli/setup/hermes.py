"""Copies what a Hermes Agent home has and Sluice's lacks, and names the rest."""

import io
import os
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

import click
import yaml
from dotenv.parser import parse_stream

from adapters.terminal.view import escape_controls
from agent import vendors
from agent.tools.settings import OAuthSettings
from gateway.cli.setup.editing import MODEL_KEY, Edit
from gateway.config.document import read_document
from gateway.config.environment import ConfigError, Environment, read_text
from gateway.config.settings import Config
from hooks.loading import PluginFolder, find_plugins

# Hermes's setting or variable, and Sluice's setting.
SETTINGS = {
    "agent.system_prompt": "agent.system_prompt",
    "agent.max_turns": "agent.max_steps",
    "goals.max_turns": "goals.max_turns",
    "display.busy_input_mode": "agent.busy",
    "display.platforms.telegram.streaming": "platforms.telegram.streaming",
    "display.platforms.discord.streaming": "platforms.discord.streaming",
    "TELEGRAM_ALLOWED_USERS": "platforms.telegram.allowed_users",
    "TELEGRAM_GROUP_ALLOWED_CHATS": "platforms.telegram.allowed_chats",
    "DISCORD_ALLOWED_USERS": "platforms.discord.allowed_users",
    "DISCORD_ALLOWED_ROLES": "platforms.discord.allowed_roles",
}
KEYS = {"TELEGRAM_BOT_TOKEN", "DISCORD_BOT_TOKEN", *(it.variable for it in vendors.VENDORS)}
CODE = (".py", ".yaml", ".yml")
# A server works without these. One with any other unknown key, such as a list of the tools that it
# may offer, is not imported, since it would have more rights here than it had there.
SERVER_TUNING = (
    "connect_timeout",
    "keepalive_interval",
    "skip_preflight",
    "supports_parallel_tool_calls",
)
PROTOCOLS = {"chat_completions": "openai", "anthropic_messages": "anthropic"}


class Import:
    """Each part is taken out of `_theirs` when it is dealt with, so the rest is what was left."""

    def __init__(self, source: Path, config: Config) -> None:
        self._source, self._home, self._config = source, config.home, config
        self._theirs: dict[str, Any] = {}
        self._done: list[str] = []
        self._left: list[str] = []

    def run(self) -> None:
        self._read()
        self._keys()
        self._plugins()
        self._model()
        for old, new in SETTINGS.items():
            if (value := _take(self._theirs, old)) not in (None, ""):
                self._carry(old, {new: value}, {})
        for name, server in _mapping(self._theirs.pop("mcp_servers", None)).items():
            self._server(name, _mapping(server))
        for name, value in self._theirs.items():
            if value not in (None, "", [], {}):
                inner = ", ".join(map(str, _mapping(value)))
                self._left.append(f"{name} ({inner})" if inner else str(name))
        rest = {path.name for path in self._source.glob("[!.]*")} - {"config.yaml", "plugins"}
        self._left += [f"files: {', '.join(sorted(rest))}"] if rest else []
        for title, items in (("Imported", self._done), ("Not carried over", self._left)):
            click.echo(escape_controls("\n  ".join([f"{title}:", *(items or ["nothing"])])))
        click.echo("Stop Hermes before you go on, since two programs cannot share a bot.")

    def _read(self) -> None:
        for name in ("config.yaml", ".env"):
            try:
                text = read_text(self._source / name)
                lines = ((it.key, it.value) for it in parse_stream(io.StringIO(text)) if it.key)
                self._theirs |= _mapping(dict(lines) if name == ".env" else yaml.safe_load(text))
            except (ConfigError, ValueError, yaml.YAMLError):
                self._left.append(f"{name}: it cannot be read")

    def _carry(self, what: str, settings: dict[str, Any], variables: dict[str, str]) -> bool:
        """Whether it was saved. Either way, the report names `what`."""
        env = Environment(self._home / ".env")
        ours = read_document(self._home / "config.yaml", lambda text, _: text)
        if any(ours.at(it).value for it in settings) or any(map(env.get, variables)):
            self._left.append(f"{what}: Sluice has its own")
            return False
        try:
            Edit(self._home, settings, variables).save()
        except ConfigError as error:
            self._left.append(f"{what}: {error}")
            return False
        self._done.append(what)
        return True

    def _keys(self) -> None:
        """Those that Sluice uses, and those that a plugin or a setting mentions."""
        code = (it for it in self._source.glob("plugins/**/*") if it.suffix in CODE)
        text = " ".join(it.read_text("latin-1") for it in code if os.access(it, os.R_OK))
        wanted = {*re.findall(r"[A-Z][A-Z0-9_]+", f"{text} {[*self._theirs.values()]}"), *KEYS}
        # Hermes ignores OPENAI_BASE_URL, and here it would send the model's calls elsewhere.
        for name in sorted(wanted.intersection(self._theirs) - {vendors.BASE_URL, *SETTINGS}):
            bot = self._config.settings.platforms.get(name.removesuffix("_BOT_TOKEN").lower())
            if bot and bot.configured:  # perhaps in the file, which the variable would overrule
                self._left.append(f"{name}: Sluice has its own")
                del self._theirs[name]
            elif value := self._theirs.pop(name):
                self._carry(name, {}, {name: str(value)})

    def _plugins(self) -> None:
        enabled, disabled = (_take(self._theirs, f"plugins.{it}") for it in ("enabled", "disabled"))
        off = [*map(str, disabled)] if isinstance(disabled, list) else []
        on = [str(it) for it in enabled if it not in off] if isinstance(enabled, list) else []
        chosen = list(self._config.settings.plugins.enabled)
        for plugin in find_plugins(self._source):
            names = {plugin.key, plugin.name}
            wanted, on = names.intersection(on), [it for it in on if it not in names]
            if not self._copy(plugin):
                continue
            for setting in (f"plugins.entries.{name}" for name in names):
                if entry := _take(self._theirs, setting):
                    self._carry(setting, {setting: entry}, {})
            if wanted and names.isdisjoint(off):
                chosen.append(plugin.key)
                Edit(self._home, {"plugins.enabled": chosen}, {}).save()
        self._left += [f"plugin {name}: it is not in {self._source / 'plugins'}" for name in on]

    def _copy(self, plugin: PluginFolder) -> bool:
        target = self._home / "plugins" / plugin.key
        if target.exists():
            self._left.append(f"plugin {plugin.key}: Sluice has its own")
            return False
        try:
            target.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(prefix=".sluice-", dir=self._home) as draft:
                shutil.copytree(plugin.path, Path(draft, "whole")).rename(target)
        except OSError:
            self._left.append(f"plugin {plugin.key}: it cannot be copied")
            return False
        self._done.append(f"plugin {plugin.key}")
        return True

    def _model(self) -> None:
        model = self._theirs.get("model")
        model = self._theirs["model"] = {"default": model} if isinstance(model, str) else model
        if not (name := _take(model, "default")):
            return
        keys = ("provider", "base_url", "api_key", "api_mode")
        provider, url, key, mode = (str(_take(model, it) or "") for it in keys)
        if provider == "openrouter" or (provider in ("", "auto") and "/" in str(name)):
            url = url or vendors.ROUTER.base_url
        protocol = (
            PROTOCOLS.get(mode) if mode else provider if provider == "anthropic" else "openai"
        )
        if self._config.settings.model.name:
            self._left.append("model: Sluice has its own")
        elif not protocol or not (url or provider in ("", "auto", "openai", "anthropic")):
            self._left.append(f"model: Sluice cannot use {provider} {mode}".strip())
        else:
            literal = {MODEL_KEY: key} if key and "${" not in key else {}
            entry = {"provider": protocol, "name": name, "base_url": url}
            entry["api_key"] = f"${{{MODEL_KEY}}}" if literal else key
            self._carry("model", {f"model.{k}": it for k, it in entry.items()}, literal)

    def _server(self, name: str, server: dict[str, Any]) -> None:
        """Its variables and headers are mostly secrets, so their values go to `.env`."""
        setting = f"mcp_servers.{name}"
        # Sluice asks the server which transport it speaks, and whether it wants OAuth.
        server.pop("transport", None)
        signs_in = str(server.pop("auth", "")).strip().lower() == "oauth"
        oauth = _oauth(_mapping(server.pop("oauth", None)))
        if signs_in and oauth:
            server["oauth"] = oauth
        unused = [key for key in SERVER_TUNING if server.pop(key, None) is not None]
        env, headers = _mapping(server.get("env")), _mapping(server.get("headers"))
        secrets = [(section, key) for section in (env, headers) for key in section]
        secrets += [(oauth, "client_secret")] if signs_in and "client_secret" in oauth else []
        variables = {}
        for section, key in secrets:
            if "${" not in str(section[key]):
                variable = re.sub(r"[^A-Z0-9]", "_", f"MCP_{name}_{key}".upper())
                variables[variable], section[key] = str(section[key]), f"${{{variable}}}"
        if self._carry(setting, {setting: server}, variables):
            if unused:
                self._left.append(f"{setting} ({', '.join(unused)})")
            if signs_in:
                self._left.append(f"the sign-in to {name}: run `sluice mcp login {name}`")


def _oauth(theirs: dict[str, Any]) -> dict[str, Any]:
    """Hermes's `oauth` section as Sluice's, which has the redirect's host and port in its URI."""
    keys = OAuthSettings.__struct_fields__
    ours = {key: str(theirs[key]) for key in keys if theirs.get(key)}
    host, port = theirs.get("redirect_host"), theirs.get("redirect_port")
    if host or port:
        ours.setdefault("redirect_uri", f"http://{host or '127.0.0.1'}:{port or 0}/callback")
    return ours


def _mapping(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def _take(tree: object, name: str) -> Any:
    key, _, rest = name.partition(".")
    section = _mapping(tree)
    value = _take(section.get(key), rest) if rest else section.pop(key, None)
    if section.get(key) == {}:
        del section[key]
    return value
