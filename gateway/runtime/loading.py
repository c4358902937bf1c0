"""Loads the hooks and tools that a config names, beside Sluice's own."""

import threading
from typing import Any

from agent.tools.delegation import DELEGATE
from agent.tools.discovery import install_package
from agent.tools.toolbox import Toolbox
from gateway.config.active import ActiveConfig
from gateway.config.settings import Config
from gateway.handlers import commands
from gateway.handlers.tools.documents import DOCUMENTS
from gateway.handlers.tools.memory import MEMORY
from gateway.handlers.tools.scheduling import SCHEDULE
from hooks.loading import load_hooks

_importing = threading.Lock()  # loading replaces modules, which the whole process shares


def activate(config: Config) -> ActiveConfig:
    """Runs the operator's code, and raises `HookLoadError` if a vital part of it fails."""
    home, settings, secrets = config.home, config.settings, config.credentials
    with _importing:
        install_package(home)  # a plugin may import from it
        gates = settings.agent.all_gates
        loaded = load_hooks(home, gates, settings.plugins, settings.filters, secrets)
        for name in sorted(commands.RESERVED & loaded.commands.keys()):
            loaded.commands.pop(name).hook.add_problem(f"/{name} is one of Sluice's own commands")
        extra: list[Any] = [MEMORY, SCHEDULE, *loaded.tools]
        toolbox = Toolbox.load(
            home,
            settings.tools,
            settings.mcp_servers,
            extra=extra,
            yielding=[DELEGATE, DOCUMENTS],
            credentials=secrets,
        )
    return ActiveConfig(config, loaded.pipeline, toolbox, loaded.commands)
