"""The config, hooks and tools that /reload swaps as one. A turn keeps the set it began with."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import aiohttp
from msgspec.structs import asdict

from adapters.base import Abilities
from adapters.settings import PlatformSettings
from adapters.types import Place
from agent.providers import Model
from agent.settings import ModelEntry, ModelSettings
from agent.tools.toolbox import Toolbox
from gateway.config.chat import ChatSettings, chat_settings, profiles
from gateway.config.settings import Config, Settings
from hooks.outcome import Origin
from hooks.pipeline import Pipeline
from hooks.plugins import PluginCommand

MODELS_KEPT = 64


@dataclass(eq=False)
class ActiveConfig:
    """A config with its hooks and tools loaded. `gateway.runtime.loading` makes one."""

    config: Config
    pipeline: Pipeline
    toolbox: Toolbox
    plugin_commands: dict[str, PluginCommand]
    _models: dict[str, Model] = field(default_factory=dict)

    @property
    def settings(self) -> Settings:
        return self.config.settings

    def platform(self, name: str) -> PlatformSettings:
        return self.settings.platforms[name]

    def chat(self, platform: str, place: Place) -> ChatSettings:
        chat = chat_settings(self.settings, platform, place)
        # A misspelt name must not switch its hook off.
        if chat.hooks and not self._hook_names.issuperset(chat.hooks):
            return dataclasses.replace(chat, hooks=None)
        return chat

    def origin(
        self, platform: str, chat: ChatSettings, abilities: Abilities, /, **ids: Any
    ) -> Origin:
        """Return what hooks are told of a text that is bound for this chat."""
        # Live text cannot be told from commentary, so without commentary there is none.
        live = abilities.live if chat.streaming and chat.commentary else "none"
        hooks = None if chat.hooks is None else frozenset(chat.hooks)
        ids |= {"in_chat": abilities.read_by_person, "command_prefix": abilities.command_prefix}
        return Origin(platform=platform, live=live, hooks=hooks, **ids)

    def model(self, choice: str | ModelEntry | None, http: aiohttp.ClientSession) -> Model:
        """Return the chosen model. It is kept, since it learns its server's quirks and waits."""
        key = repr(choice)
        if key not in self._models:
            if len(self._models) >= MODELS_KEPT:
                self._models.clear()
            self._models[key] = Model(self.model_settings(choice), http, self.pipeline.filters)
        return self._models[key]

    def model_settings(self, choice: str | ModelEntry | None) -> ModelSettings:
        if isinstance(choice, ModelEntry):
            return ModelSettings(**asdict(choice))
        return self.settings.model.named(choice)

    def problems(self, command_prefix: str = "/") -> list[str]:
        """Describe what the config asks for and does not work."""
        hooks = (it.describe_fault(command_prefix) for it in self.pipeline.hooks if it.fault)
        return [*hooks, *self.problems_beside_hooks()]

    def problems_beside_hooks(self) -> list[str]:
        return [*self.toolbox.problems, *self._unknown_names()]

    def _unknown_names(self) -> Iterator[str]:
        chosen = profiles(self.settings)
        toolsets = {*self.settings.agent.toolsets, *self.settings.agent.guest_toolsets}
        toolsets.update(*(it.toolsets or () for it in chosen))
        toolsets.update(*(it.guest_toolsets or () for it in chosen))
        toolsets.update(*(it.toolsets for it in self.settings.triggers.values()))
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
