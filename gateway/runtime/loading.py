"""Loads the hooks and tools that a config names, beside Sluice's own."""

import threading
from typing import Any

from agent.tools.delegation import DELEGATE
from agent.tools.discovery import install_package
from agent.tools.toolbox import Toolbox
from gateway.config.active import ActiveConfig
from gateway.config.settings import Config, Settings
from gateway.handlers import commands
from gateway.handlers.tools.documents import DOCUMENTS
from gateway.handlers.tools.memory import MEMORY
from gateway.handlers.tools.scheduling import SCHEDULE
from hooks.command_names import SLASH
from hooks.loading import load_hooks, log_faults

_importing = threading.Lock()  # loading replaces modules, which the whole process shares


def activate(config: Config) -> ActiveConfig:
    """Import the operator's hooks and tools, and raise `HookLoadError` if a vital one fails."""
    home, settings, secrets = config.home, config.settings, config.credentials
    with _importing:
        install_package(home)  # a plugin may import from it
        gates, general = settings.agent.all_gates, _in_hermes_shape(settings)
        loaded = load_hooks(home, gates, settings.plugins, settings.filters, secrets, general)
        for name in sorted(commands.RESERVED & loaded.commands.keys()):
            hook = loaded.commands.pop(name).hook
            hook.parts -= 1
            hook.add_problem(f"{SLASH}{name} is one of Sluice's own commands")
        extra: list[Any] = [MEMORY, SCHEDULE, *loaded.tools]
        toolbox = Toolbox.load(
            home,
            settings.tools,
            settings.mcp_servers,
            extra=extra,
            yielding=[DELEGATE, DOCUMENTS],
            credentials=secrets,
            plugin_skills=loaded.skills,
        )
    loaded.meet_tools(toolbox.knows, settings.mcp_servers)
    log_faults(loaded.pipeline.hooks)
    return ActiveConfig(config, loaded.pipeline, toolbox, loaded.commands)


def _in_hermes_shape(settings: Settings) -> dict[str, Any]:
    """Return the settings that plugins ask `hermes_cli.config` for, under Hermes's names."""
    model, agent = settings.model, settings.agent
    return {
        "model": {"default": model.name, "provider": model.provider, "base_url": model.base_url},
        "agent": {"system_prompt": agent.system_prompt, "max_turns": agent.max_steps},
        "timezone": settings.schedules.timezone,
    }
