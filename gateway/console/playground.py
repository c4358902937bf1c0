"""Takes a typed text through the live stages and a platform's renderer, and leaves no trace."""

import asyncio
from dataclasses import asdict
from functools import partial
from typing import Annotated, get_args

import msgspec
from aiohttp import web
from msgspec import Meta, Struct

from adapters.errors import Misconfigured
from adapters.types import Place
from gateway.config.chat import ChatSettings
from gateway.console.verdicts import step
from gateway.handlers.turn_events import ANSWER_FILE, goes_as_file
from gateway.services import Services
from gateway.store.database import Row
from gateway.work.asking import ask_for_bot
from hooks.outcome import Decision, Outcome
from hooks.settings import Surface
from hooks.trial import describe_fate, trial_text, try_text


class Trial(Struct):
    text: Annotated[str, Meta(max_length=100_000)]
    surface: Surface
    platform: str
    tool: str = ""


async def choices(services: Services, _: object) -> Row:
    platforms = services.node.config.settings.platforms
    bots_first = sorted(platforms, key=lambda name: (not platforms[name].configured, name == "api"))
    return {
        "surfaces": [{"id": name} for name in get_args(Surface)],
        "platforms": [{"id": name} for name in bots_first],
    }


async def run(services: Services, trial: Trial) -> Row:
    active, live, name = services.node.config, services.node.config.pipeline, trial.platform
    if name not in active.settings.platforms:
        raise web.HTTPBadRequest(text=f"The platforms are {', '.join(active.settings.platforms)}.")
    pipeline = live.without_observers()
    decisions: list[Decision] = []
    pipeline.on_decisions = lambda _, made: decisions.extend(made)
    chat = active.chat(name, Place(""))
    try:
        adapter = await services.adapter_to_describe(name)
    except Misconfigured as missing:
        raise web.HTTPBadRequest(text=str(missing)) from None
    origin = active.origin(
        name,
        chat,
        adapter.abilities,
        session_id="playground",
        model=active.model_settings(chat.model).name,
        ask_model=partial(ask_for_bot, services),
    )
    try:
        pending = trial_text(trial.text, trial.surface, origin, trial.tool)
    except ValueError as error:
        raise web.HTTPBadRequest(text=f"That cannot be tried: {error}.") from None
    if trial.surface == "notice":
        outcome = Outcome(await pipeline.clear_notice(trial.text, origin), "")
    else:
        outcome = await try_text(pipeline, pending)
    shown, fate, file = outcome.shown, describe_fate(pending, outcome), None
    if shown and (setting := _hidden_by(chat, shown.surface)):
        shown, fate = None, f"The chat would get nothing, since `{setting}` is off."
    is_segment = shown and shown.surface not in ("progress", "notice")
    if shown and is_segment and goes_as_file(chat, adapter.abilities, shown):
        file, shown = {"name": ANSWER_FILE, "text": shown.text}, None

    def describe() -> Row:
        return {
            "steps": [step(live.filters, asdict(it), it.before, it.after) for it in decisions],
            "chunks": msgspec.to_builtins(adapter.render(shown.text) if shown else []),
            "fate": fate,
            "file": file,
            "length": adapter.abilities.length,
        }

    return await asyncio.to_thread(describe)


def _hidden_by(chat: ChatSettings, surface: Surface) -> str:
    """Return the display setting that keeps such a text from the chat, if one does."""
    if surface in ("commentary", "status") and not chat.commentary:
        return "commentary"
    return "progress" if surface == "progress" and chat.progress == "off" else ""
