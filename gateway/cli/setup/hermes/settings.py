"""Carries Hermes's config, its keys and its `SOUL.md`."""

import hashlib
import os
import re
from typing import Any

from ruamel.yaml.scalarstring import LiteralScalarString

from agent import vendors
from agent.local_time import known_zone
from agent.tools.settings import OAuthSettings
from gateway.cli.setup.editing import MODEL_KEY, is_written
from gateway.cli.setup.hermes.move import OURS, Move, listed, mapping, take
from gateway.config.environment import REFERENCE
from gateway.config.platforms import bot_variables, bots_of

# Hermes's setting or variable, and Sluice's setting.
SETTINGS = {
    "agent.max_turns": "agent.max_steps",
    "goals.max_turns": "goals.max_turns",
    "display.busy_input_mode": "agent.busy",
    "display.platforms.telegram.streaming": "platforms.telegram.streaming",
    "display.platforms.discord.streaming": "platforms.discord.streaming",
    "display.platforms.slack.streaming": "platforms.slack.streaming",
    "display.platforms.matrix.streaming": "platforms.matrix.streaming",
    "TELEGRAM_ALLOWED_USERS": "platforms.telegram.allowed_users",
    "TELEGRAM_GROUP_ALLOWED_CHATS": "platforms.telegram.allowed_chats",
    "DISCORD_ALLOWED_USERS": "platforms.discord.allowed_users",
    "DISCORD_ALLOWED_ROLES": "platforms.discord.allowed_roles",
    "SLACK_ALLOWED_USERS": "platforms.slack.allowed_users",
    "MATRIX_ALLOWED_USERS": "platforms.matrix.allowed_users",
    "matrix.allowed_users": "platforms.matrix.allowed_users",
    "MATRIX_HOMESERVER": "platforms.matrix.base_url",
    "MATRIX_AUTO_THREAD": "platforms.matrix.auto_thread",
    "matrix.auto_thread": "platforms.matrix.auto_thread",
    "TELEGRAM_FREE_RESPONSE_CHATS": "platforms.telegram.free_chats",
    "telegram.free_response_chats": "platforms.telegram.free_chats",
    "DISCORD_FREE_RESPONSE_CHANNELS": "platforms.discord.free_chats",
    "discord.free_response_channels": "platforms.discord.free_chats",
    "SLACK_FREE_RESPONSE_CHANNELS": "platforms.slack.free_chats",
    "slack.free_response_channels": "platforms.slack.free_chats",
    "MATRIX_FREE_RESPONSE_ROOMS": "platforms.matrix.free_chats",
    "matrix.free_response_rooms": "platforms.matrix.free_chats",
}
CONFINING = (
    *("DISCORD_ALLOWED_CHANNELS", "SLACK_ALLOWED_CHANNELS", "MATRIX_ALLOWED_ROOMS"),
    *("discord.allowed_channels", "slack.allowed_channels", "matrix.allowed_rooms"),
)
RENAMED = {"MATRIX_ACCESS_TOKEN": "MATRIX_BOT_TOKEN"}
KEYS = {
    *("TELEGRAM_BOT_TOKEN", "DISCORD_BOT_TOKEN", "SLACK_BOT_TOKEN", "SLACK_APP_TOKEN"),
    *RENAMED,
    *(it.variable for it in vendors.VENDORS),
}
NOT_KEYS = {"HERMES_HOME", "HERMES_TIMEZONE"}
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
# Of the text that Hermes writes to a new SOUL.md, in which the agent calls itself Hermes.
STOCK_SOUL = "2765a846e1bb371d78d3b93b403dfb0f8d1ba1a9895edb5f608367abfe81194d"


def carry_keys(move: Move) -> None:
    """Those that Sluice uses, and those that a plugin or a setting mentions."""
    code = (it for it in move.source.glob("plugins/**/*") if it.suffix in CODE and it.is_file())
    text = " ".join(it.read_text("latin-1") for it in code if os.access(it, os.R_OK))
    wanted = {*re.findall(r"[A-Z][A-Z0-9_]+", f"{text} {[*move.theirs.values()]}"), *KEYS}
    bots = bots_of(move.config.settings.platforms)
    overridden = bot_variables({name: type(it) for name, it in bots.items()})
    # Hermes ignores OPENAI_BASE_URL, and here it would send the model's calls elsewhere.
    for name in sorted(wanted.intersection(move.theirs) - {vendors.BASE_URL, *SETTINGS} - NOT_KEYS):
        ours, value = RENAMED.get(name, name), move.theirs.pop(name)
        _, platform, key = overridden.get(ours, "..").split(".")
        if platform and getattr(bots[platform], key):  # the variable would overrule the file
            move.left.append(f"{name}: {OURS}")
        elif value:
            move.carry(name, {}, {ours: str(value)})


def carry_settings(move: Move) -> None:
    _model(move)
    _prompt(move)
    _zone(move)
    for old, new in SETTINGS.items():
        if (value := move.take(old)) not in (None, "", []):
            is_ids = new.endswith(("_users", "_chats", "_roles"))
            move.carry(old, {new: _ids(value) if is_ids else value}, {})
    for name, server in mapping(move.theirs.pop("mcp_servers", None)).items():
        _server(move, name, mapping(server))
    for name in filter(move.take, CONFINING):
        move.left.append(f"{name}: `allowed_chats` would admit everyone there, not confine the bot")
    if str(move.take("MATRIX_ENCRYPTION")).lower() in ("true", "1", "yes"):
        move.left.append("Matrix's encryption keys: log the bot in again, for a token of its own")


def _ids(value: object) -> list[int | str]:
    return [int(it) if re.fullmatch(r"-?[1-9][0-9]*", it) else it for it in listed(value)]


def _prompt(move: Move) -> None:
    """Hermes puts `SOUL.md` first in the system prompt, and `agent.system_prompt` after it."""
    soul, more = move.text("SOUL.md").strip(), str(move.take("agent.system_prompt") or "").strip()
    is_template = not re.sub(r"(?s)<!--.*?-->|\A# Hermes Agent Persona", "", soul).strip()
    if is_template or hashlib.sha256(soul.encode()).hexdigest() == STOCK_SOUL:
        soul = ""
        if (move.source / "SOUL.md").exists():
            move.left.append("SOUL.md: it holds nothing of yours")
    parts = {"SOUL.md": REFERENCE.sub(r"$\g<0>", soul), "agent.system_prompt": more}
    if parts := {name: text for name, text in parts.items() if text}:
        prompt = {"agent.system_prompt": LiteralScalarString("\n\n".join(parts.values()))}
        # An earlier import may have brought the setting alone, and then nothing is lost.
        extends = soul and more == move.config.settings.agent.system_prompt
        (move.save if extends else move.carry)(" and ".join(parts), prompt, {})


def _zone(move: Move) -> None:
    named = (move.take("HERMES_TIMEZONE"), os.environ.get("HERMES_TIMEZONE"), move.take("timezone"))
    zone = str(next(filter(None, named), "")).strip()
    try:
        move.zone = known_zone(zone) if zone else move.zone
    except ValueError:
        move.left.append(f"timezone: there is none named {zone[:60]!r}")
        return
    if zone and is_written(move.home, "schedules", "timezone"):
        move.left.append(f"timezone: {OURS}")
    elif zone:
        move.save("timezone", {"schedules.timezone": move.zone}, {})


def _model(move: Move) -> None:
    model = move.theirs.get("model")
    model = move.theirs["model"] = {"default": model} if isinstance(model, str) else model
    if not (name := take(model, "default")):
        return
    keys = ("provider", "base_url", "api_key", "api_mode")
    provider, url, key, mode = (str(take(model, it) or "") for it in keys)
    if provider == "openrouter" or (provider in ("", "auto") and "/" in str(name)):
        url = url or vendors.ROUTER.base_url
    protocol = PROTOCOLS.get(mode) if mode else provider if provider == "anthropic" else "openai"
    if move.config.settings.model.name:
        move.left.append(f"model: {OURS}")
    elif not protocol or not (url or provider in ("", "auto", "openai", "anthropic")):
        move.left.append(f"model: Sluice cannot use {provider} {mode}".strip())
    else:
        literal = {MODEL_KEY: key} if key and "${" not in key else {}
        entry = {"provider": protocol, "name": name, "base_url": url}
        entry["api_key"] = f"${{{MODEL_KEY}}}" if literal else key
        move.carry("model", {f"model.{k}": it for k, it in entry.items()}, literal)


def _server(move: Move, name: str, server: dict[str, Any]) -> None:
    """Its variables and headers are mostly secrets, so their values go to `.env`."""
    setting = f"mcp_servers.{name}"
    # Sluice asks the server which transport it speaks, and whether it wants OAuth.
    server.pop("transport", None)
    signs_in = str(server.pop("auth", "")).strip().lower() == "oauth"
    oauth = _oauth(mapping(server.pop("oauth", None)))
    if signs_in and oauth:
        server["oauth"] = oauth
    unused = [key for key in SERVER_TUNING if server.pop(key, None) is not None]
    env, headers = mapping(server.get("env")), mapping(server.get("headers"))
    secrets = [(section, key) for section in (env, headers) for key in section]
    secrets += [(oauth, "client_secret")] if signs_in and "client_secret" in oauth else []
    variables = {}
    for section, key in secrets:
        if "${" not in str(section[key]):
            variable = re.sub(r"[^A-Z0-9]", "_", f"MCP_{name}_{key}".upper())
            variables[variable], section[key] = str(section[key]), f"${{{variable}}}"
    if move.carry(setting, {setting: server}, variables):
        if unused:
            move.left.append(f"{setting} ({', '.join(unused)}): Sluice has no use for it")
        if signs_in:
            move.left.append(f"the sign-in to {name}: run `sluice mcp login {name}`")


def _oauth(theirs: dict[str, Any]) -> dict[str, Any]:
    """Hermes's `oauth` section as Sluice's, which has the redirect's host and port in its URI."""
    keys = OAuthSettings.__struct_fields__
    ours = {key: str(theirs[key]) for key in keys if theirs.get(key)}
    host, port = theirs.get("redirect_host"), theirs.get("redirect_port")
    if host or port:
        ours.setdefault("redirect_uri", f"http://{host or '127.0.0.1'}:{port or 0}/callback")
    return ours
