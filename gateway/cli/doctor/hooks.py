"""Loads the operator's hooks and tools, and reports on each."""

import contextlib
import copy
from collections.abc import AsyncIterator, Callable

from adapters.base import Abilities
from adapters.errors import Misconfigured
from adapters.types import Finding, Place
from agent.tools.builtin import sandbox
from gateway.cli.doctor.examining import error, ok, warning
from gateway.cli.doctor.model import SampleTurn
from gateway.cli.platforms import adapter_for
from gateway.config.active import ActiveConfig
from gateway.config.platforms import connected_bots
from gateway.config.settings import Config, Settings
from gateway.runtime.loading import activate
from hooks.filters import Filters
from hooks.settings import FilterSettings, HookOptions, name_gates
from hooks.step import HookInfo

REMOVE_FIX = "Correct that, or remove it from the config or the home folder."
SCREEN = Abilities(edits=True, deletes=True, live="edit")  # of `sluice chat` in a terminal
PREVIEW_FIX = (
    "If you want one, give a gate `stream: sentence`, a cosmetic transform `stream: ahead`, "
    "or a pattern a greatest length, as in {1,64}."
)


def activate_despite_faults(config: Config) -> ActiveConfig:
    """Load hooks and tools but for what would refuse the start, so that no fault hides another."""
    settings = (config := copy.deepcopy(config)).settings
    for entry in (*settings.agent.all_gates, *settings.plugins.entries.values()):
        entry.on_error = "skip"
    settings.filters.patterns = [it for it in settings.filters.patterns if not _pattern_fault(it)]
    return activate(config)


def _pattern_fault(pattern: str) -> str | None:
    try:
        Filters(FilterSettings(secrets=False, patterns=[pattern]))
    except ValueError as fault:
        return str(fault)
    return None


async def check_hooks_and_tools(
    config: Config, sampled: Callable[[SampleTurn], None] = lambda _: None
) -> AsyncIterator[Finding]:
    """Check both, and hand `sampled` what a turn would send, so that the tools load only once."""
    for fault in filter(None, map(_pattern_fault, config.settings.filters.patterns)):
        yield error(fault, "Correct it under filters.patterns.")
    active = activate_despite_faults(config)
    try:
        for hook in active.pipeline.hooks:
            yield _check_hook(hook, config.settings)
        if holders := await _preview_holders(active):
            yield warning(f"The live preview is held by {', '.join(holders)}", PREVIEW_FIX)
        async for finding in _tools(active):
            yield finding
        sampled(await SampleTurn.of(active))
    finally:
        await active.close()


def _check_hook(hook: HookInfo, as_written: Settings) -> Finding:
    """Report on a hook. It was loaded without its `on_error`, so that comes from the settings."""
    if hook.fault == "broken":
        return error(hook.describe_fault(), REMOVE_FIX)
    if hook.error and hook.enforced and _options(hook, as_written).on_error == "block":
        fix = "It has on_error: block, so Sluice will not start until all of it works."
        return error(hook.describe_fault(), fix)
    if hook.fault:
        return warning(hook.describe_fault(), "The rest of it works.")
    return ok(f"The {hook.kind} {hook.name} is loaded")


def _options(hook: HookInfo, settings: Settings) -> HookOptions:
    if hook.kind == "gate":
        return dict(name_gates(settings.agent.all_gates))[hook.key]
    entries = settings.plugins.entries
    return entries.get(hook.key) or entries.get(hook.name) or hook.options


async def _preview_holders(active: ActiveConfig) -> list[str]:
    """Name the hooks and patterns that keep an answer from streaming on some platform."""
    holders: dict[str, None] = {}
    connected = connected_bots(active.settings.platforms)
    for name in connected or ["terminal"]:
        chat = active.chat(name, Place(""))
        with contextlib.suppress(Misconfigured):  # which the bot's own check reports
            abilities = await _abilities(name, active.config) if connected else SCREEN
            if (origin := active.origin(name, chat, abilities)).live != "none":
                holders |= dict.fromkeys(active.pipeline.stream_blockers(origin))
    return list(holders)


async def _abilities(name: str, config: Config) -> Abilities:
    async with adapter_for(name, config) as adapter:
        return adapter.abilities


async def _tools(active: ActiveConfig) -> AsyncIterator[Finding]:
    trouble = sandbox.find_problem(active.settings.tools.terminal.network)
    if not trouble:
        yield ok("The terminal's commands are confined by bubblewrap")
    for problem in active.problems_beside_hooks():
        if trouble and problem.startswith(trouble):
            yield warning(problem, "Install bubblewrap, and let it create user namespaces.")
        else:
            yield error(problem, REMOVE_FIX)
    tools = await active.toolbox.list_tools()
    ready = sum(not tool.unavailable for tool in tools)
    yield ok(f"{ready} of {len(tools)} tools are ready; see `sluice tools list`")
    for tool in (it for it in tools if it.unavailable):
        what = f"The tool {tool.name} is off: {tool.unavailable}"
        if missing := [f"{it.name} {it.url}".strip() for it in tool.needs if it.missing]:
            yield warning(what, f"Run `sluice setup`, or add to .env: {', '.join(missing)}")
        elif tool.name.startswith("mcp_"):
            yield error(what, "Do as that says, or disable the server under mcp_servers.")
