"""`sluice doctor`, whose checks `sluice setup` uses too."""

import asyncio
import contextlib
import copy
import os
import time
from collections.abc import AsyncIterator, Callable, Mapping
from functools import partial

import click
import structlog

import adapters
from adapters.base import Abilities, Adapter
from adapters.errors import Misconfigured, PlatformError
from adapters.settings import BotSettings
from adapters.terminal.view import escape_controls
from adapters.types import Finding, Place
from agent.settings import ModelEntry
from agent.tools.builtin import sandbox
from gateway.cli.common import set_up_logging
from gateway.cli.group_check import check_group_context
from gateway.cli.hook_check import check_hooks
from gateway.cli.model_check import NETWORK_FIX, SampleTurn, check_model
from gateway.cli.price_check import check_prices
from gateway.cli.public_check import check_public
from gateway.cli.store_check import check_store
from gateway.cli.trigger_check import check_triggers
from gateway.config import ConfigError, default_home, load_config
from gateway.config.active import ActiveConfig
from gateway.config.platforms import bots_of, half_connected
from gateway.config.settings import Config, Settings, StartError
from gateway.handlers.review_request import review_chat
from gateway.runtime import home
from gateway.runtime.http_client import client_session
from gateway.runtime.loading import activate
from gateway.store.database import StoreError
from gateway.store.opening import FILE, as_it_is
from gateway.work import access
from hooks.filters import Filters
from hooks.settings import FilterSettings

log = structlog.get_logger()
Examination = Callable[[Config], AsyncIterator[Finding]]
ok, warning, error = (partial(Finding, level) for level in ("ok", "warning", "error"))

SECONDS = 20.0
# Times as long, since a model on a CPU has to load, and then to read every tool's schema.
MODEL_PATIENCE, EMBEDDED_PATIENCE = 6, 30
COLOURS = {"ok": "green", "warning": "yellow", "error": "red"}
SCREEN = Abilities(edits=True, deletes=True, live="edit")  # of `sluice chat` in a terminal
PREVIEW_FIX = (
    "If you want one, give a gate `stream: sentence`, a cosmetic transform `stream: ahead`, "
    "or a pattern a greatest length, as in {1,64}."
)


@click.command()
@click.option("--live", is_flag=True, help="Instead, prove each bot in its owner's chat.")
def doctor(live: bool) -> None:
    """Check the config, store, model, bots, hooks and tools, and say how to fix what fails."""
    try:
        config = load_config(unfinished=True)
    except ConfigError as broken:
        config = Config(default_home(), Settings(), frozenset())
        fix = "Correct it and run this again: the other checks need the config."
        _show(config, error(str(broken), fix))
        if os.path.exists(config.home / FILE):  # noqa: PTH110 - Path.exists may raise
            examine(config, {"The store": check_store})
        raise SystemExit(1) from None
    checks: dict[str, Examination] = {"The config": check_config, "The store": check_store}
    for name, bot in bots(config).items():
        if bot.configured:
            checks[name.title()] = partial(check_bot, name)
    if live:
        from gateway.cli import live_check

        until = time.time() + live_check.SECONDS
        well = examine(config, checks)
        well &= asyncio.run(live_check.check_live(config, until, partial(_show, config)))
        raise SystemExit(int(not well))
    if config.settings.review.chat:
        checks["The review chat"] = check_review_chat
    if config.settings.triggers:
        checks["A trigger"] = partial(check_triggers, adapter_for)
    checks["The prices"] = check_prices
    # Apart, since importing the operator's code would use up the time of the others.
    samples = [SampleTurn()]
    well = examine(config, checks)
    well &= examine(
        config, {"A hook or tool": partial(check_hooks_and_tools, sampled=samples.append)}
    )
    main, judge = config.settings.model, config.settings.goals.judge
    models = {
        f"Model {number}, {entry.name},": (entry, samples[-1])
        for number, entry in enumerate((main, *main.fallbacks), 1)
    }
    if isinstance(judge, ModelEntry):
        models["The judge"] = judge, SampleTurn()
    if not examine_models(config, models) & well:
        raise SystemExit(1)


def examine_models(config: Config, models: Mapping[str, tuple[ModelEntry, SampleTurn]]) -> bool:
    def check(entry: ModelEntry, sample: SampleTurn) -> Examination:
        return lambda _: check_model(entry, sample)

    embedded = any(entry.provider == "local" for entry, _ in models.values())
    patience = EMBEDDED_PATIENCE if embedded else MODEL_PATIENCE
    return examine(config, {subject: check(*it) for subject, it in models.items()}, patience)


def examine(config: Config, checks: Mapping[str, Examination], patience: float = 1) -> bool:
    """Run the checks together, print what they find in order, and tell whether all is well."""

    async def every() -> bool:
        well = True
        findings = (_findings(config, *it, SECONDS * patience) for it in checks.items())
        for task in [*map(asyncio.create_task, findings)]:
            for finding in await task:
                _show(config, finding)
                well &= finding.level != "error"
        return well

    set_up_logging(config, "critical")
    return asyncio.run(every())


async def _findings(
    config: Config, subject: str, check: Examination, seconds: float
) -> list[Finding]:
    found = []
    try:
        async with asyncio.timeout(seconds) as limit:
            async for finding in check(config):
                found.append(finding)
                limit.reschedule(asyncio.get_running_loop().time() + seconds)
    except TimeoutError:
        found.append(error(f"{subject} gave no answer in {seconds:g} seconds", NETWORK_FIX))
    except Misconfigured as refusal:
        found.append(error(f"{subject} cannot be used", str(refusal)))
    except Exception as failure:
        log.debug("a check failed", exc_info=True)
        fix = "Correct that, or set `log_level: debug` to see more."
        found.append(error(f"{subject} cannot be checked: {failure}", fix))
    return found


def _show(config: Config, finding: Finding) -> None:
    text = finding.what + (f"\nFix: {finding.fix}" if finding.fix else "")
    text = escape_controls(Filters(FilterSettings(), config.credentials).redact(text))
    level = click.style(f"{finding.level:8}", fg=COLOURS[finding.level])
    click.echo(level + text.replace("\n", "\n" + " " * 8))


def bots(config: Config) -> dict[str, BotSettings]:
    return bots_of(config.settings.platforms)


@contextlib.asynccontextmanager
async def adapter_for(name: str, config: Config) -> AsyncIterator[Adapter]:
    async with client_session() as http:
        adapter = adapters.create(name, config.settings.platforms[name], http, config.home)
        try:
            yield adapter
        finally:
            await adapter.close()


async def check_config(config: Config) -> AsyncIterator[Finding]:
    yield ok(f"The config in {config.home} is valid")
    if (dotenv := config.home / ".env").exists() and dotenv.stat().st_mode & 0o077:
        yield warning("Other users can read or change .env", f"Run `chmod 600 {dotenv}`.")
    if not any(it.configured for it in config.settings.platforms.values()):
        yield warning("No bot is connected, so only `sluice chat` works", "Run `sluice setup`.")
    for lack in half_connected(config.settings.platforms):
        yield warning(lack, "Set that, or run `sluice setup`.")
    for name, why in config.broken_platforms.items():
        yield error(f"{name.title()} cannot be used", why)
    for name, bot in bots(config).items():
        if bot.configured and not bot.allowed_users:
            yield warning(f"{name.title()} has no allowed_users", "Run `sluice setup`.")
        for finding in check_public(config.settings, name) if bot.configured else ():
            yield finding
    if config.home.exists():
        try:
            home.prepare(config.home)
        except StartError as refusal:
            yield error("The home folder cannot be written", str(refusal))


async def check_bot(name: str, config: Config) -> AsyncIterator[Finding]:
    async with adapter_for(name, config) as adapter:
        for finding in await adapter.check():
            yield finding
    for finding in check_group_context(config.settings, name):
        yield finding


async def check_review_chat(config: Config) -> AsyncIterator[Finding]:
    """It shows the typing indicator there, which a platform refuses where it would a message."""
    named, url = config.settings.review.chat, config.settings.storage.url
    owners = access.listed_owners(config.settings)
    if url or (config.home / FILE).exists():
        with contextlib.suppress(StoreError):  # which the store's own check reports
            async with as_it_is(config.home, url) as db:
                owners = await db.read(access.owners, config.settings)
    if (chat := review_chat(config.settings, "", owners)) is None:
        what = f"The review chat {named} is on no connected platform, so every review is a block"
        yield error(what, "Correct review.chat, or connect that platform with `sluice setup`.")
        return
    async with adapter_for(chat.platform, config) as adapter:
        try:
            place = (
                await adapter.direct_chat(chat.id)
                if chat.is_owner
                else Place(chat.id, private=False)
            )
            if adapter.abilities.typing_seconds:
                await adapter.typing(place)
        except PlatformError as refusal:
            fix = "Name an owner who has written to the bot, or a group that the bot is in."
            yield error(f"The bot cannot write to the review chat {named}: {refusal}", fix)
            return
    yield ok(f"Reviews go to {named}")


def activate_despite_faults(config: Config) -> ActiveConfig:
    """Leaves out what would refuse the start, so that one fault does not hide the rest."""
    settings = (config := copy.deepcopy(config)).settings
    for entry in (*settings.agent.all_gates, *settings.plugins.entries.values()):
        entry.on_error = "skip"
    settings.filters.patterns = [it for it in settings.filters.patterns if not _fault(it)]
    return activate(config)


def _fault(pattern: str) -> str | None:
    try:
        Filters(FilterSettings(secrets=False, patterns=[pattern]))
    except ValueError as fault:
        return str(fault)
    return None


async def check_hooks_and_tools(
    config: Config, sampled: Callable[[SampleTurn], None] = lambda _: None
) -> AsyncIterator[Finding]:
    """`sampled` is handed what a turn would send, so that the tools need be loaded only once."""
    for fault in filter(None, map(_fault, config.settings.filters.patterns)):
        yield error(fault, "Correct it under filters.patterns.")
    active = activate_despite_faults(config)
    try:
        async for finding in _hooks(active, config):
            yield finding
        async for finding in _tools(active):
            yield finding
        sampled(await SampleTurn.of(active))
    finally:
        await active.close()


async def _hooks(active: ActiveConfig, as_written: Config) -> AsyncIterator[Finding]:
    for finding in check_hooks(active.pipeline.hooks, as_written.settings):
        yield finding
    holders: dict[str, None] = {}
    connected = [name for name, it in bots(active.config).items() if it.configured]
    for name in connected or ["terminal"]:
        chat = active.chat(name, Place(""))
        with contextlib.suppress(Misconfigured):  # which the bot's own check reports
            abilities = await _abilities(name, active.config) if connected else SCREEN
            if (origin := active.origin(name, chat, abilities)).live != "none":
                holders |= dict.fromkeys(active.pipeline.stream_blockers(origin))
    if holders:
        yield warning(f"The live preview is held by {', '.join(holders)}", PREVIEW_FIX)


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
            yield error(problem, "Correct that, or remove it from the config or the home folder.")
    tools = await active.toolbox.list_tools()
    ready = sum(not tool.unavailable for tool in tools)
    yield ok(f"{ready} of {len(tools)} tools are ready; see `sluice tools list`")
    for tool in (it for it in tools if it.unavailable):
        what = f"The tool {tool.name} is off: {tool.unavailable}"
        if missing := [f"{it.name} {it.url}".strip() for it in tool.needs if it.missing]:
            yield warning(what, f"Run `sluice setup`, or add to .env: {', '.join(missing)}")
        elif tool.name.startswith("mcp_"):
            yield error(what, "Do as that says, or disable the server under mcp_servers.")
