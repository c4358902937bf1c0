"""`sluice setup`, which asks for what a home lacks, tries each answer, and saves it.

The steps are an import from Hermes Agent (`hermes`), the model (`model`), each bot with its owner
(`connection` and `owner`), the variables that hooks and tools need, and the time zone (`zone`). The
answer for a model or a bot is an `Edit`, whose config is put to doctor's checks before it is saved.

What must always hold:

- Each step is saved as it ends, so a run can be interrupted, and the next offers what is there.
- The files are changed through `editing`, which keeps their other settings and their comments, and
  refuses a change that would make the config invalid.
"""

import asyncio
import contextlib
from collections.abc import Callable
from functools import partial

import click
from msgspec.structs import replace

from adapters.settings import NUMERIC_ID
from adapters.terminal.view import escape_controls
from agent.tools.registry import Variable, declared_variables
from gateway.cli import doctor
from gateway.cli.common import set_up_logging
from gateway.cli.doctor import SampleTurn
from gateway.cli.platforms import bots
from gateway.cli.setup.connection import ask_connection, is_worth_asking
from gateway.cli.setup.editing import Edit, is_written
from gateway.cli.setup.hermes import finish_import, offer_import
from gateway.cli.setup.model import ask_model
from gateway.cli.setup.owner import find_owners
from gateway.cli.setup.prompts import ask, choose
from gateway.cli.setup.zone import ask_zone
from gateway.config import ConfigError, load_config
from gateway.config.settings import Config, Settings
from gateway.runtime import home
from hooks.loading import find_plugins

AFTER_A_FAILURE = ("change", "retry", "keep", "skip")
GUARD_MODES = {
    "ask": "After a web page or a file is read, tools ask before they send anything out.",
    "watch": "The guard on tools only watches. `tools.guard: ask` makes it ask an owner.",
    "off": "The guard on tools is off.",
}


@click.command()
@click.argument("platform", required=False)
def setup(platform: str | None) -> None:
    """Connect a model and a bot, or only PLATFORM. Running it again keeps what is there."""
    try:
        config = load_config(unfinished=True)
    except ConfigError as error:
        raise ConfigError(f"{error}\nNothing was changed. Correct that and run it again.") from None
    if platform and platform not in bots(config):
        unknown = f"there is no platform {platform!r}; choose from {', '.join(bots(config))}"
        raise ConfigError(config.broken_platforms.get(platform, unknown))
    set_up_logging(config, "critical")
    home.prepare(config.home)
    click.echo(f"Setting up {config.home}. Each step is saved as it ends, so Ctrl+C is safe.")
    if platform:
        config = _turn_on_guard(_connect(config, platform), config.settings)
    else:
        config = _set_up_everything(config)

    click.secho("\nDone.", bold=True)
    if any(it.configured for it in config.settings.platforms.values()):
        click.echo("Start the bot with `sluice run`, or restart it if it is running.")
    if others := [name for name, bot in bots(config).items() if not bot.configured]:
        click.echo(f"`sluice setup PLATFORM` connects another: {', '.join(others)}.")
    click.echo("`sluice chat` talks to the agent here, and `sluice doctor` checks everything.")


def _set_up_everything(config: Config) -> Config:
    before = config.settings
    waiting = offer_import(config)
    config = load_config(config.home, unfinished=True)

    click.secho("\nModel", bold=True)
    model_works = partial(_model_works, asyncio.run(_sample(config)))
    config = _settle(config, bool(config.settings.model.name), ask_model, model_works)
    config = _turn_on_guard(config, before)
    for name in bots(config):
        if is_worth_asking(name, bots(config)):
            config = _turn_on_guard(_connect(config, name), before)
    if waiting:
        finish_import(waiting, config)
    click.secho("\nHooks and tools", bold=True)
    config = _ask_for_variables(config)
    doctor.examine(config, {"A hook or tool": doctor.check_hooks_and_tools})
    click.echo(GUARD_MODES[config.settings.tools.guard])
    click.secho("\nTime", bold=True)
    return ask_zone(config)


def _settle(
    config: Config,
    present: bool,
    question: Callable[[Config], Edit | None],
    works: Callable[[Config], bool],
) -> Config:
    """Ask until the answer works, or the user keeps it as it is or gives up."""
    if present and click.confirm("Keep this?", works(config)):
        return config
    while True:
        try:
            if not (edit := question(config)):
                break
        except ConfigError as error:
            click.echo(f"That cannot be used: {error}")
            continue
        config, choice = edit.config, "retry"
        while choice == "retry":
            choice = "keep" if works(config) else choose("Now what?", *AFTER_A_FAILURE)
        if choice == "keep":
            edit.save()
        if choice != "change":
            break
    return load_config(config.home, unfinished=True)


async def _sample(config: Config) -> SampleTurn:
    active = doctor.activate_despite_faults(config)
    try:
        await active.toolbox.connected()
        return await SampleTurn.of(active)
    finally:
        await active.close()


def _model_works(sample: SampleTurn, config: Config) -> bool:
    return doctor.examine_models(config, {"It": (config.settings.model, sample)})


def _connect(config: Config, name: str) -> Config:
    click.secho(f"\n{name.title()}", bold=True)
    present = bots(config)[name].configured
    works = partial(doctor.examine, checks={"It": partial(doctor.check_bot, name)})
    config = _settle(config, present, partial(ask_connection, name), works)
    bot = bots(config)[name]
    if not bot.configured or bot.allowed_users:
        return config
    if ids := find_owners(config, name):
        # YAML would quote an id of digits, which is not how anybody writes one.
        owners = [int(it) if NUMERIC_ID.matches(it) else it for it in ids]
        return Edit(config.home, {f"platforms.{name}.allowed_users": owners}, {}).save()
    click.echo("The bot has no owner yet. Run this again, or see `sluice pairing --help`.")
    return config


def _turn_on_guard(config: Config, before: Settings) -> Config:
    """Write `tools.guard: ask` once a new home has something saved. A working one is left alone."""
    worked = before.model.name and any(it.configured for it in before.platforms.values())
    if worked or config.settings == before or is_written(config.home, "tools", "guard"):
        return config
    return Edit(config.home, {"tools.guard": "ask"}, {}).save()


def _ask_for_variables(config: Config) -> Config:
    for variable in {it.name: it for it in asyncio.run(_needs(config)) if it.missing}.values():
        click.echo(
            escape_controls(f"{variable.name} is missing. {variable.description} {variable.url}")
        )
        if value := ask(f"{variable.name} (Enter skips)", secret=variable.secret):
            config = Edit(config.home, {}, {variable.name: value}).save()
    return config


async def _needs(config: Config) -> list[Variable]:
    settings = replace(config.settings, mcp_servers={})  # none need be started for this
    active = doctor.activate_despite_faults(replace(config, settings=settings))
    needs = [it for tool in await active.toolbox.list_tools() for it in tool.needs]
    await active.close()
    enabled = {hook.key for hook in active.pipeline.hooks}
    for plugin in find_plugins(config.home):
        if plugin.key in enabled:
            with contextlib.suppress(TypeError, ValueError):  # which doctor reports
                needs += declared_variables(plugin.manifest.get("requires_env") or ())
    return needs
