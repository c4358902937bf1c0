"""The questions about the model."""

import asyncio
import os
from typing import Any

import click

from adapters.terminal.view import escape_controls
from agent import vendors
from agent.providers import anthropic, catalog, chat_completions, trial
from agent.settings import ModelEntry
from gateway.cli.setup.editing import MODEL_KEY, Edit
from gateway.cli.setup.prompts import ask, choose
from gateway.config import load_config
from gateway.config.settings import Config
from gateway.config.values import web_url
from gateway.runtime.http_client import client_session

URLS = {
    "openai": chat_completions.BASE_URL,
    "anthropic": anthropic.BASE_URL,
    "openrouter": vendors.ROUTER.base_url,
}
SHOWN_MODELS = 40


def ask_model(tried: Config) -> Edit | None:
    """Ask for a model, with the one in `tried` as the default. Return None if it is skipped."""
    last, saved = tried.settings.model, load_config(tried.home, unfinished=True).settings.model
    click.echo("openai also means any compatible server. local runs a small model on the CPU.")
    usual = next((it for it, url in URLS.items() if url == _url(last)), last.provider)
    choice = choose("Provider", *dict.fromkeys([usual, *URLS, "local", "skip"]))
    if choice == "skip":
        return None
    model: dict[str, Any] = {"provider": "local", "name": "", "base_url": "", "api_key": ""}
    variables = {}
    if choice in URLS:
        url = _url(last) if choice == usual else URLS[choice]
        url = click.prompt("Base URL", url, type=click.types.FuncParamType(web_url)).rstrip("/")
        server = ModelEntry(base_url=url)
        server.provider = "anthropic" if choice == "anthropic" else "openai"
        known_key = saved.api_key if url == _url(saved) else ""
        name, key = _ask_name_and_key(server, last.name if url == _url(last) else "", known_key)
        model = {"provider": server.provider, "name": name, "base_url": url}
        vendor = vendors.host_vendor(url)
        if key:
            variables[variable := vendor.variable if vendor else MODEL_KEY] = key
            model["api_key"] = f"${{{variable}}}"
        elif url != _url(saved):
            model["api_key"] = ""  # the old server's key must not go to the new one
        if vendor is vendors.OPENAI and os.environ.get(vendors.BASE_URL):
            variables[vendors.BASE_URL] = url
    if saved.protocol and (model["provider"], model["base_url"]) != (saved.provider, _url(saved)):
        model["protocol"] = None  # it was chosen for the old server
    if os.environ.get("SLUICE_MODEL"):  # like OPENAI_BASE_URL, it would overrule the file
        variables["SLUICE_MODEL"] = model["name"]
    return Edit(tried.home, {f"model.{key}": it for key, it in model.items()}, variables)


def _ask_name_and_key(server: ModelEntry, default: str, known_key: str) -> tuple[str, str]:
    """Most servers list their models only for a key, so the name can be left until after it."""
    server.api_key = known_key or vendors.key_for(
        server.base_url, server.provider, lambda name: os.environ.get(name, "").strip()
    )
    if (listed := _listed(server)) or default:
        name = _ask_name(listed, default)
    else:
        name = ask("Model name (Enter lists them, after the key)", secret=False)
    key = ask("API key (Enter for none, or the one that is saved)", secret=True)
    if not name:
        server.api_key = key or server.api_key
        if not (listed := _listed(server)):
            click.echo("The server gave no list of its models.")
        name = _ask_name(listed, "")
    return name, key


def _listed(server: ModelEntry) -> list[str]:
    async def fetch() -> list[str]:
        async with client_session() as http:
            return await catalog.list_models(server, http)

    return asyncio.run(fetch())


def _ask_name(listed: list[str], default: str) -> str:
    shown = listed[:SHOWN_MODELS]
    if listed:
        click.echo("The server has these models. Give a number, or any name.")
    while True:
        for number, name in enumerate(shown, 1):
            click.echo(escape_controls(f"{number:4}  {name}"))
        if len(listed) > SHOWN_MODELS:
            click.echo(f"It has {len(listed)} in all. To search them, give ? and a part of a name.")
        only = listed[0] if len(listed) == 1 else None
        answer = str(click.prompt("Model name", default or only)).strip()
        if answer.isdecimal() and answer not in listed and 0 < int(answer) <= len(shown):
            return shown[int(answer) - 1]
        if not answer.startswith("?"):
            return answer
        part = answer[1:].strip().lower()
        shown = [it for it in listed if part in it.lower()] or trial.suggestions(part, listed)


def _url(model: ModelEntry) -> str:
    return model.base_url or URLS.get(model.provider, chat_completions.BASE_URL)
