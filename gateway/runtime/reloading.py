"""Swaps in a new config with its hooks and tools, or keeps the old set."""

import asyncio
from collections.abc import Callable, Iterator

import structlog

from adapters.settings import BotSettings
from gateway.config import ConfigError, load_config
from gateway.config.active import ActiveConfig
from gateway.config.profile import Profile
from gateway.config.settings import Settings
from gateway.runtime.loading import activate
from gateway.services import Services
from gateway.tasks import Tasks
from hooks.command_names import SLASH, spell_commands
from hooks.importing import restore_modules_on_failure
from hooks.loading import HookLoadError
from hooks.surrogates import repair_surrogates
from hooks.threads import call_foreign

log = structlog.get_logger()
LOAD_SECONDS = 120
# The gateway reads these for every message. An adapter was built from the rest.
_READ_LIVE = {*BotSettings.__struct_fields__, *Profile.__struct_fields__}
_READ_LIVE -= {"token", "link_previews"}


class Reloader:
    def __init__(
        self,
        adopt: Callable[[ActiveConfig], None],
        in_use: Callable[[ActiveConfig], bool],
        at_start: Settings,
    ) -> None:
        self._adopt, self._in_use, self._at_start = adopt, in_use, at_start
        self._one_at_a_time = asyncio.Lock()
        self._retiring = Tasks()

    async def reload(self, services: Services) -> str:
        """Load the home again, and return a report for the owner."""
        async with self._one_at_a_time:
            old = services.node.config
            try:
                with restore_modules_on_failure():
                    new: ActiveConfig = await call_foreign(
                        lambda: activate(load_config(old.config.home)),
                        timeout=LOAD_SECONDS,
                    )
                    await _keep_working_hooks(old, new)
            except (ConfigError, HookLoadError, TimeoutError) as error:
                log.error("the reload failed, so nothing changed", reason=str(error))
                reason = repair_surrogates(str(error))  # it may quote a path
                return f"The reload failed, so nothing changed: {reason}"
            self._adopt(new)
            self._retiring.start(self._retire(old))
        lines = [f"⚠ {problem}" for problem in new.problems(SLASH)]
        if fixed := ", ".join(_needing_restart(self._at_start, new.settings)):
            lines.append(f"⚠ These take a restart: {fixed}")
        log.info("reloaded", warnings=[spell_commands(it) for it in lines])
        return "\n".join(["Reloaded the config, hooks and tools.", *lines])

    async def close(self) -> None:
        await self._retiring.finish(0)

    async def _retire(self, active: ActiveConfig) -> None:
        try:
            while self._in_use(active):  # noqa: ASYNC110 - rare, and in no hurry
                await asyncio.sleep(0.5)
        finally:
            await active.close()


async def _keep_working_hooks(old: ActiveConfig, new: ActiveConfig) -> None:
    """Raise `HookLoadError` if a hook got worse, so that a slip in an edit cannot turn it off."""
    earlier = {(hook.kind, hook.key): hook for hook in old.pipeline.hooks}
    for hook in new.pipeline.hooks:
        if not (hook.error and (was := earlier.get((hook.kind, hook.key)))):
            continue
        has_lost_parts = new.pipeline.count_registered(hook) < old.pipeline.count_registered(was)
        if has_lost_parts or not was.error:
            await new.close()
            raise HookLoadError(f"{hook.kind} {hook.name}: {hook.error}")


def _needing_restart(old: Settings, new: Settings) -> Iterator[str]:
    if old.storage.url != new.storage.url:
        yield "storage.url"
    if (old.http.host, old.http.port) != (new.http.host, new.http.port):
        yield "http"
    for name, reloaded in new.platforms.items():
        if (section := old.platforms.get(name)) is None:  # it was not even imported at the start
            if reloaded.configured:
                yield f"platforms.{name}"
            continue
        running = set(section.reloadable if section.configured else ())
        for key in sorted(set(section.__struct_fields__) - _READ_LIVE - running):
            if getattr(section, key) != getattr(reloaded, key):
                yield f"platforms.{name}.{key}"
