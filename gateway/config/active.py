"""The config, hooks and tools that /reload swaps as one. A turn keeps the set it began with."""

import dataclasses
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Self

import aiohttp
from msgspec.structs import asdict, replace

from adapters.settings import PlatformSettings
from adapters.types import Place
from agent.providers import Model
from agent.settings import ModelEntry, ModelSettings
from agent.tools.decorator import derive
from agent.tools.discovery import install_package
from agent.tools.toolbox import Toolbox
from gateway.config.chat import ChatSettings, chat_settings, profiles
from gateway.config.settings import Config, Settings
from gateway.handlers import commands
from gateway.handlers.tools.memory import memory
from gateway.handlers.tools.scheduling import schedule
from hooks.loading import load_pipeline
from hooks.pipeline import Pipeline

MODELS_KEPT = 64
_importing = threading.Lock()  # loading replaces modules, which the whole process shares


@dataclass(eq=False)
class ActiveConfig:
    config: Config
    pipeline: Pipeline
    toolbox: Toolbox
    _models: dict[str, Model] = field(default_factory=dict)

    @classmethod
    def load(cls, config: Config) -> Self:
        """Runs the operator's code, and raises `HookLoadError` if a vital part of it fails."""
        home, settings, secrets = config.home, config.settings, config.credentials
        with _importing:
            install_package(home)  # a plugin may import from it
            gates = settings.agent.post_response_hooks
            pipeline = load_pipeline(home, gates, settings.plugins, settings.filters, secrets)
            for name in sorted(commands.BUILT_IN.keys() & pipeline.commands.keys()):
                pipeline.commands.pop(name).hook.report(f"/{name} is one of Sluice's own commands")
            extra: list[Any] = [
                derive(memory, "memory"),
                derive(schedule, "schedule"),
                *pipeline.tools,
            ]
            toolbox = Toolbox.load(
                home, settings.tools, settings.mcp_servers, extra=extra, credentials=secrets
            )
        return cls(config, pipeline, toolbox)

    @property
    def settings(self) -> Settings:
        return self.config.settings

    def platform(self, name: str) -> PlatformSettings:
        return self.settings.platforms[name]

    def terms(self, platform: str, place: Place) -> ChatSettings:
        chat = chat_settings(self.settings, platform, place)
        # A misspelt name must not switch its hook off.
        return (
            chat
            if self._hook_names.issuperset(chat.hooks or ())
            else dataclasses.replace(chat, hooks=None)
        )

    def model(self, choice: str | ModelEntry | None, http: aiohttp.ClientSession) -> Model:
        """Kept between turns, since a `Model` learns its server's quirks and waits."""
        key = repr(choice)
        if key not in self._models:
            if len(self._models) >= MODELS_KEPT:
                self._models.clear()
            self._models[key] = Model(self.model_settings(choice), http)
        return self._models[key]

    def model_settings(self, choice: str | ModelEntry | None) -> ModelSettings:
        """A name means the fallback of that name, or else another model of the main provider."""
        main = self.settings.model
        if isinstance(choice, ModelEntry):
            return ModelSettings(**asdict(choice))
        if not choice or choice == main.name:
            return main
        entry = next((it for it in main.fallbacks if it.name == choice), main)
        others = [it for it in main.fallbacks if it is not entry]
        return replace(ModelSettings(**asdict(entry)), name=choice, fallbacks=others)

    def problems(self) -> list[str]:
        """What was asked for and does not work."""
        hooks = self.pipeline.hooks
        broken = [f"{hook.kind} {hook.name}: {hook.error}" for hook in hooks if hook.error]
        return [*broken, *self.toolbox.problems, *self._unknown_names()]

    def _unknown_names(self) -> Iterator[str]:
        chosen = profiles(self.settings)
        toolsets = {*self.settings.agent.toolsets, *self.settings.agent.guest_toolsets}
        toolsets.update(*(it.toolsets or () for it in chosen))
        toolsets.update(*(it.guest_toolsets or () for it in chosen))
        for name in sorted(toolsets - self.toolbox.toolsets):
            yield f"the config selects the toolset {name}, and there is none of that name"
        for name in sorted({name for it in chosen for name in it.hooks or ()} - self._hook_names):
            yield f"the config selects the hook {name}, which is not enabled, so all apply there"

    @property
    def _hook_names(self) -> set[str]:
        return {name for hook in self.pipeline.hooks for name in (hook.name, hook.key)}

    async def close(self) -> None:
        await self.pipeline.close()
        await self.toolbox.close()
