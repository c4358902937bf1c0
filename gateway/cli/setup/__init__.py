"""`sluice setup`."""

import asyncio
import contextlib
import os
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path

import click
from msgspec.structs import replace

from adapters.terminal.view import harmless
from agent import vendors
from agent.providers import anthropic, openai
from agent.settings import ModelEntry
from agent.tools.registry import Variable, declared_variables
from gateway import home
from gateway.cli import doctor
from gateway.cli.common import set_up_logging
from gateway.cli.setup.editing import MODEL_KEY, Edit
from gateway.cli.setup.hermes import Import
from gateway.cli.setup.owner import find_owners
from gateway.config import ConfigError, load_config
from gateway.config.values import web_url
from gateway.settings import Config
from hooks.loading import find_plugins

URLS = {
    "openai": openai.BASE_URL,
    "anthropic": anthropic.BASE_URL,
    "openrouter": vendors.ROUTER.base_url,
}
TOKEN_SOURCES = {
    "telegram": "Send /newbot to https://t.me/BotFather for a token.",
    "discord": "At https://discord.com/developers/applications, create an application. Under Bot, "
    "switch on Message Content Intent and choose Reset Token.",
}


@click.command()
def setup() -> None:
    """Connect a model and a bot. Running it again keeps what is there."""
    try:
        config = load_config(unfinished=True)
    except ConfigError as error:
        raise ConfigError(f"{error}\nNothing was changed. Correct that and run it again.") from None
    set_up_logging(config, "critical")
    home.prepare(config.home)
    click.echo(f"Setting up {config.home}. Each step is saved as it ends, so Ctrl+C is safe.")
    config = _offer_import(config)

    click.secho("\nModel", bold=True)
    config = _settle(config, bool(config.settings.model.name), _ask_model, doctor.check_model)
    for name in doctor.bots(config):
        config = _connect(config, name)
    click.secho("\nHooks and tools", bold=True)
    config = _ask_for_variables(config)
    doctor.examine(config, {"A hook or tool": doctor.check_loadout})

    click.secho("\nDone.", bold=True)
    if any(it.configured for it in config.settings.platforms.values()):
        click.echo("Start the bot with `sluice run`, or restart it if it is running.")
    click.echo("`sluice chat` talks to the agent here, and `sluice doctor` checks everything.")


def _offer_import(config: Config) -> Config:
    source = Path(os.environ.get("HERMES_HOME") or "~/.hermes").expanduser().absolute()
    found = any(os.access(source / name, os.R_OK) for name in ("config.yaml", ".env", "plugins"))
    if not found or source.samefile(config.home):
        return config
    question = f"Import settings, keys and plugins from Hermes Agent in {source}?"
    if click.confirm(question, default=not (config.home / "config.yaml").exists()):
        Import(source, config).run()
    return load_config(config.home, unfinished=True)


def _settle(
    config: Config, present: bool, ask: Callable[[Config], Edit | None], check: doctor.Check
) -> Config:
    """Ask until the answer works, or the user keeps it as it is or gives up."""
    if present and click.confirm("Keep this?", doctor.examine(config, {"It": check})):
        return config
    while True:
        try:
            if not (edit := ask(config)):
                break
        except ConfigError as error:
            click.echo(f"That cannot be used: {error}")
            continue
        config, choice = edit.config, "retry"
        while choice == "retry":
            works = doctor.examine(config, {"It": check})
            choice = "keep" if works else _choose("Now what?", "change", "retry", "keep", "skip")
        if choice == "keep":
            edit.save()
        if choice != "change":
            break
    return load_config(config.home, unfinished=True)


def _ask_model(tried: Config) -> Edit | None:
    """The last try gives the defaults."""
    last, saved = tried.settings.model, load_config(tried.home, unfinished=True).settings.model
    click.echo("openai also means any compatible server. local runs a small model on the CPU.")
    usual = next((it for it, url in URLS.items() if url == _url(last)), last.provider)
    choice = _choose("Provider", *dict.fromkeys([usual, *URLS, "local", "skip"]))
    if choice == "skip":
        return None
    model, variables = {"provider": "local", "name": "", "base_url": "", "api_key": ""}, {}
    if choice in URLS:
        url = _url(last) if choice == usual else URLS[choice]
        url = click.prompt("Base URL", url, type=click.types.FuncParamType(web_url)).rstrip("/")
        name = click.prompt("Model name", (url == _url(last) and last.name) or None).strip()
        model = {"provider": choice.replace("openrouter", "openai"), "name": name, "base_url": url}
        vendor = vendors.host_vendor(url)
        if key := _ask("API key (Enter for none, or the one that is saved)", secret=True):
            variables[variable := vendor.variable if vendor else MODEL_KEY] = key
            model["api_key"] = f"${{{variable}}}"
        elif url != _url(saved):
            model["api_key"] = ""  # the old server's key must not go to the new one
        if vendor is vendors.OPENAI and os.environ.get(vendors.BASE_URL):
            variables[vendors.BASE_URL] = url
    if os.environ.get("SLUICE_MODEL"):  # like OPENAI_BASE_URL, it would overrule the file
        variables["SLUICE_MODEL"] = model["name"]
    return Edit(tried.home, {f"model.{key}": it for key, it in model.items()}, variables)


def _url(model: ModelEntry) -> str:
    return model.base_url or URLS.get(model.provider, openai.BASE_URL)


def _connect(config: Config, name: str) -> Config:
    click.secho(f"\n{name.title()}", bold=True)
    present = doctor.bots(config)[name].configured
    config = _settle(config, present, partial(_ask_token, name), partial(doctor.check_bot, name))
    bot = doctor.bots(config)[name]
    if not bot.configured or bot.allowed_users:
        return config
    if owners := find_owners(config, name):
        return Edit(config.home, {f"platforms.{name}.allowed_users": owners}, {}).save()
    click.echo("The bot has no owner yet. Run this again, or see `sluice pairing --help`.")
    return config


def _ask_token(name: str, config: Config) -> Edit | None:
    click.echo(TOKEN_SOURCES.get(name, ""))
    if not (token := _ask(f"{name.title()} bot token (Enter skips)", secret=True)):
        return None
    variable = f"{name.upper()}_BOT_TOKEN"
    return Edit(config.home, {f"platforms.{name}.token": f"${{{variable}}}"}, {variable: token})


def _ask_for_variables(config: Config) -> Config:
    for variable in {it.name: it for it in asyncio.run(_needs(config)) if it.missing}.values():
        click.echo(harmless(f"{variable.name} is missing. {variable.description} {variable.url}"))
        if value := _ask(f"{variable.name} (Enter skips)", secret=variable.secret):
            config = Edit(config.home, {}, {variable.name: value}).save()
    return config


async def _needs(config: Config) -> list[Variable]:
    settings = replace(config.settings, mcp_servers={})  # none need be started for this
    loadout = doctor.loadout_despite_faults(replace(config, settings=settings))
    needs = [it for tool in await loadout.toolbox.report() for it in tool.needs]
    await loadout.close()
    enabled = {hook.key for hook in loadout.pipeline.hooks}
    for plugin in find_plugins(config.home):
        if plugin.key in enabled:
            with contextlib.suppress(TypeError, ValueError):  # which doctor reports
                needs += declared_variables(plugin.manifest.get("requires_env") or ())
    return needs


def _choose(question: str, *choices: str) -> str:
    return str(click.prompt(question, choices[0], type=click.Choice(choices, case_sensitive=False)))


def _ask(question: str, *, secret: bool) -> str:
    hidden = secret and sys.stdin.isatty()
    return str(click.prompt(question, "", hide_input=hidden, show_default=False)).strip()
