"""The config, hooks and tools that /reload swaps as one. A turn keeps the set it began with."""

import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal, Self

import aiohttp
from msgspec.structs import asdict, replace

from adapters.settings import PlatformSettings, Profile
from adapters.types import Place
from agent.providers import Model
from agent.settings import ModelEntry, ModelSettings
from agent.tools.decorator import derive
from agent.tools.discovery import install_package
from agent.tools.toolbox import Toolbox
from gateway import commands
from gateway.settings import Config, Settings
from gateway.toolsets.memory import memory
from gateway.toolsets.scheduling import schedule
from hooks.loading import load_pipeline
from hooks.pipeline import Pipeline

MODELS_KEPT = 64
_importing = threading.Lock()  # loading replaces modules, which the whole process shares


@dataclass(frozen=True, slots=True, kw_only=True)
class Terms:
    """A chat's `Profile`, over its platform's, over the general settings."""

    system_prompt: str
    toolsets: list[str]
    guest_toolsets: list[str]
    busy: Literal["queue", "steer", "interrupt"]
    model: str | None = None
    hooks: list[str] | None = None
    shared_session: bool = False
    streaming: bool = True
    commentary: bool = True
    progress: Literal["off", "names", "arguments"] = "names"
    file_over: int | None = None


@dataclass(eq=False)
class Loadout:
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

    def terms(self, platform: str, place: Place) -> Terms:
        section, agent = self.platform(platform), self.settings.agent
        chats: dict[str, Profile] = getattr(section, "chats", {})
        general = ("system_prompt", "toolsets", "guest_toolsets", "busy")
        values: dict[str, Any] = {name: getattr(agent, name) for name in general}
        for profile in filter(None, (section, chats.get(place.chat))):
            given = ((name, getattr(profile, name)) for name in Profile.__struct_fields__)
            values |= {name: value for name, value in given if value is not None}
        if not self._hook_names.issuperset(values.get("hooks", ())):
            del values["hooks"]  # a misspelt name must not switch its hook off
        return Terms(**values)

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

    @property
    def profiles(self) -> list[Profile]:
        """Every platform's settings, and every chat's."""
        platforms = self.settings.platforms.values()
        chats = [chat for it in platforms for chat in getattr(it, "chats", {}).values()]
        return [*platforms, *chats]

    def _unknown_names(self) -> Iterator[str]:
        profiles = self.profiles
        toolsets = {*self.settings.agent.toolsets, *self.settings.agent.guest_toolsets}
        toolsets.update(*(it.toolsets or () for it in profiles))
        toolsets.update(*(it.guest_toolsets or () for it in profiles))
        for name in sorted(toolsets - self.toolbox.toolsets):
            yield f"the config selects the toolset {name}, and there is none of that name"
        for name in sorted({name for it in profiles for name in it.hooks or ()} - self._hook_names):
            yield f"the config selects the hook {name}, which is not enabled, so all apply there"

    @property
    def _hook_names(self) -> set[str]:
        return {name for hook in self.pipeline.hooks for name in (hook.name, hook.key)}

    async def close(self) -> None:
        await self.pipeline.close()
        await self.toolbox.close()
