"""Tries a model as a turn would, for `sluice doctor` and `sluice setup`."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from typing import Self

import aiohttp

from adapters.types import Finding
from agent.providers import catalog, local, trial
from agent.providers.base import Json
from agent.providers.endpoint import Endpoint
from agent.providers.errors import ModelError
from agent.settings import ModelEntry
from agent.tools.caller import Caller
from gateway.cli.doctor.examining import NETWORK_FIX, error, ok, warning
from gateway.config.active import ActiveConfig
from gateway.config.chat import profiles
from gateway.runtime.http_client import client_session
from hooks.command_names import spell_commands

MODEL_FIX = "Check its name, key, base_url and account. `sluice setup` changes the main model."
PROTOCOLS = {"chat": "chat completions", "responses": "Responses", "anthropic": "Messages"}


@dataclass(frozen=True, slots=True)
class SampleTurn:
    """What an owner's turn sends, beside its messages."""

    system: str = "Be brief."
    tools: Sequence[Json] = ()

    @classmethod
    async def of(cls, active: ActiveConfig) -> Self:
        """Take every tool that an owner has in any chat, since one bad schema fails a request."""
        toolbox, agent = active.toolbox, active.settings.agent
        chosen = (name for profile in profiles(active.settings) for name in profile.toolsets or ())
        caller = Caller(frozenset({*agent.toolsets, *chosen}))
        system = "\n\n".join(filter(None, (agent.system_prompt, toolbox.prompt_for(caller))))
        return cls(system, await toolbox.schemas(caller, []))


async def check_model(entry: ModelEntry, sample: SampleTurn) -> AsyncIterator[Finding]:
    if obstacle := _obstacle(entry):
        yield obstacle
        return
    async with client_session() as http:
        endpoint = Endpoint(entry, http)
        where = "" if entry.provider == "local" else f" at {entry.base_url or entry.provider}"
        model = f"The model {endpoint.name}{where}"
        try:
            answered = await trial.try_model(endpoint, sample.system, sample.tools)
        except ModelError as failure:
            said = f" It said: {failure.reason[:2000]}" if failure.reason else ""
            yield error(f"{model}: {failure}{said}", await _fix(failure, entry, http))
            return
    if not answered:
        fix = "Raise its max_tokens if it thinks at length, or choose another model."
        yield error(f"{model} gave an empty answer", fix)
        return
    server = endpoint.server
    tools = len(sample.tools) * server.takes_tools
    yield ok(
        f"{model} answers over {PROTOCOLS[endpoint.protocol]}, with {tools} tools "
        f"and a context of {server.context_tokens:,} tokens{_context_source(endpoint)}",
    )
    for note in filter(None, (*server.take_notes(), server.context_advice())):
        yield warning(note.what, spell_commands(note.fix))


def _obstacle(entry: ModelEntry) -> Finding | None:
    """Say why the model cannot be tried, if it cannot."""
    if entry.provider != "local":
        fix = "Run `sluice setup`, or set SLUICE_MODEL or model.name."
        return None if entry.name else error("No model is named", fix)
    if not local.is_installed():
        fix = "Install sluice-gateway[local], or choose a hosted model with `sluice setup`."
        return error("The embedded model is not installed", fix)
    if not local.is_downloaded(name := entry.name or local.DEFAULT):
        what = f"The embedded model {name} is not downloaded yet, so it was not tried"
        return warning(what, "Run `sluice chat`, which downloads it.")
    return None


def _context_source(endpoint: Endpoint) -> str:
    stated = endpoint.server.survey.context_tokens
    if stated is None:
        return "" if endpoint.entry.provider == "local" else ", which the server does not confirm"
    more = stated > endpoint.server.context_tokens
    return f" (context_tokens can be raised to {stated:,})" if more else ""


async def _fix(failure: ModelError, entry: ModelEntry, http: aiohttp.ClientSession) -> str:
    if failure.kind == "transient":
        return NETWORK_FIX
    if failure.kind == "overflow":
        return "Raise the context at the server, or select fewer toolsets."
    listed = [] if entry.provider == "local" else await catalog.list_models(entry, http)
    if listed and not trial.is_listed(entry.name, listed):
        alike = ", ".join(trial.suggestions(entry.name, listed)) or "nothing like it"
        return f"The server does not list {entry.name}. It has {alike}. Run `sluice setup`."
    return MODEL_FIX
