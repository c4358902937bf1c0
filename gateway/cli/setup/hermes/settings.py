"""Carries Hermes's config, its keys and its `SOUL.md`."""

import hashlib
import os
import re
from pathlib import Path
from typing import Any

from ruamel.yaml.scalarstring import LiteralScalarString

from agent import vendors
from agent.local_time import known_zone
from agent.tools.settings import OAuthSettings
from gateway.cli.setup.editing import is_written
from gateway.cli.setup.hermes import bots
from gateway.cli.setup.hermes.model import carry_model
from gateway.cli.setup.hermes.move import OURS, UNUSED, Move, is_on, mapping
from gateway.config.environment import REFERENCE
from gateway.config.platforms import bot_variables, bots_of
from hooks.loading import find_plugins

# Hermes's setting, and Sluice's setting.
SETTINGS = {
    "agent.max_turns": "agent.max_steps",
    "goals.max_turns": "goals.max_turns",
    "display.busy_input_mode": "agent.busy",
}
_CONFINES = "`allowed_chats` would admit everyone there, not confine the bot"
_OPENS = "`public: true` under a platform makes everyone a guest"
_SELECTS = "Sluice's tools are others, so choose them anew with `agent.toolsets`"
_PROMPTS = "give each chat a `system_prompt` under its platform's `chats`"
_FALLBACKS = "list them under `model.fallbacks`"
# What stays behind although it matters, with what to do about it.
ADVICE = {
    "TELEGRAM_ALLOWED_CHATS": _CONFINES,
    "DISCORD_ALLOWED_CHANNELS": _CONFINES,
    "SLACK_ALLOWED_CHANNELS": _CONFINES,
    "MATRIX_ALLOWED_ROOMS": _CONFINES,
    "telegram.allowed_chats": _CONFINES,
    "discord.allowed_channels": _CONFINES,
    "slack.allowed_channels": _CONFINES,
    "matrix.allowed_rooms": _CONFINES,
    "GATEWAY_ALLOWED_USERS": "put each id in the `allowed_users` of its own platform",
    "GATEWAY_ALLOW_ALL_USERS": _OPENS,
    "MATRIX_PASSWORD": "Sluice takes an access token, which `sluice setup matrix` asks for",
    "agent.disabled_toolsets": _SELECTS,
    "platform_toolsets": _SELECTS,
    "hooks": "shell hooks do not run here, so tool calls go on without their checks",
    "approvals.deny": "each command needs approval here, and a gate on `call` can refuse some",
    "security.website_blocklist.domains": "`web_fetch` reaches them, unless a gate refuses it",
    "telegram.channel_prompts": _PROMPTS,
    "discord.channel_prompts": _PROMPTS,
    "slack.channel_prompts": _PROMPTS,
    "memory.provider": "what that service remembers stays there, and Sluice keeps notes itself",
    "fallback_model": _FALLBACKS,
    "fallback_providers": _FALLBACKS,
    "skills.external_dirs": "put a link to each of those folders in skills/",
}
RENAMED = {"MATRIX_ACCESS_TOKEN": "MATRIX_BOT_TOKEN"}
KEYS = {
    *("TELEGRAM_BOT_TOKEN", "DISCORD_BOT_TOKEN", "SLACK_BOT_TOKEN", "SLACK_APP_TOKEN"),
    *RENAMED,
    *(it.variable for it in vendors.VENDORS),
}
# Hermes ignores OPENAI_BASE_URL, and here it would send the model's calls elsewhere.
NOT_KEYS = {"HERMES_HOME", "HERMES_TIMEZONE", vendors.BASE_URL}.union(*bots.SETTINGS.values())
CODE = (".py", ".yaml", ".yml")
# A server works without these. One with any other unknown key, such as a list of the tools that it
# may offer, is not imported, since it would have more rights here than it had there.
SERVER_TUNING = (
    "connect_timeout",
    "keepalive_interval",
    "skip_preflight",
    "supports_parallel_tool_calls",
)
# The digest of the text that Hermes writes to a new SOUL.md, where the agent is Hermes.
STOCK_SOUL = "2765a846e1bb371d78d3b93b403dfb0f8d1ba1a9895edb5f608367abfe81194d"


def carry_keys(move: Move) -> None:
    """Carry the variables that Sluice uses, and those that a plugin or a setting mentions."""
    text = " ".join(it.read_text("latin-1") for it in _plugin_code(move))
    wanted = {*re.findall(r"[A-Z][A-Z0-9_]+", f"{text} {[*move.theirs.values()]}"), *KEYS}
    sections = bots_of(move.config.settings.platforms)
    overridden = bot_variables({name: type(it) for name, it in sections.items()})
    for name in sorted(wanted.intersection(move.theirs) - NOT_KEYS):
        ours, value = RENAMED.get(name, name), move.theirs.pop(name)
        _, platform, key = overridden.get(ours, "..").split(".")
        if platform and getattr(sections[platform], key):  # the variable would overrule the file
            move.left.append(f"{name}: {OURS}")
        elif value:
            move.carry(name, {}, {ours: str(value)})


def _plugin_code(move: Move) -> list[Path]:
    """List the code and manifests in `plugins/`, where a plugin is often a link to a checkout."""
    folders = move.source / "plugins", *(it.path for it in find_plugins(move.source))
    paths = {it for folder in folders for it in folder.rglob("*") if it.suffix in CODE}
    return [it for it in paths if it.is_file() and os.access(it, os.R_OK)]


def carry_settings(move: Move) -> None:
    carry_model(move)
    bots.carry_bots(move)
    _prompt(move)
    _zone(move)
    for old, new in SETTINGS.items():
        if (value := move.take(old)) not in (None, ""):
            move.carry(old, {new: value}, {})
    for name, server in mapping(move.theirs.pop("mcp_servers", None)).items():
        _server(move, name, mapping(server))
    for name, advice in ADVICE.items():
        if is_on(move.take(name)):
            move.left.append(f"{name}: {advice}")


def _prompt(move: Move) -> None:
    """Carry `SOUL.md` and then `agent.system_prompt` as one prompt, in Hermes's order."""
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


def _server(move: Move, name: str, server: dict[str, Any]) -> None:
    """Carry an MCP server. Its variables and headers are mostly secrets, so they go to `.env`."""
    setting = f"mcp_servers.{name}"
    if "." in str(name):
        move.left.append(f"{setting}: its name has a dot; rename it and import again")
        return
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
            move.left.append(f"{setting} ({', '.join(unused)}): {UNUSED}")
        if signs_in:
            move.left.append(f"the sign-in to {name}: run `sluice mcp login {name}`")


def _oauth(theirs: dict[str, Any]) -> dict[str, Any]:
    """Translate an `oauth` section. Sluice's has the redirect's host and port in its URI."""
    keys = OAuthSettings.__struct_fields__
    ours = {key: str(theirs[key]) for key in keys if theirs.get(key)}
    host, port = theirs.get("redirect_host"), theirs.get("redirect_port")
    if host or port:
        ours.setdefault("redirect_uri", f"http://{host or '127.0.0.1'}:{port or 0}/callback")
    return ours
