"""The agent for use from Python, without a gateway."""

import secrets
import time
from collections.abc import Iterable, Sequence
from typing import Any, TypeVar

import aiohttp
import msgspec

from agent import vendors
from agent.asking import ask_whole
from agent.events import Event
from agent.local_time import known_zone, time_line
from agent.loop import run_turn
from agent.messages import Message
from agent.providers import Model
from agent.providers.model import new_mask
from agent.result import ConversationResult
from agent.settings import ModelEntry, ModelSettings
from agent.tools.caller import Caller
from agent.tools.toolbox import Toolbox
from agent.turn import Turn, close_turn, open_turn
from hooks.filters import Filters
from hooks.gates import GateAdapter
from hooks.outcome import Origin
from hooks.pipeline import Pipeline
from hooks.plugins import Registrations
from hooks.settings import FilterSettings, GateEntry
from hooks.step import HookInfo
from hooks.surrogates import repair_surrogates

EntryT = TypeVar("EntryT", bound=ModelEntry)


class Agent:
    """Runs turns from a Python program.

    It holds no connection and no conversation between calls, so there is nothing to close. `hooks`
    is a loaded pipeline, or a list of gates as classes or instances. With a `timezone`, the model
    is told the date and time there with each message.
    """

    def __init__(
        self,
        model: str | ModelSettings = "",
        *,
        provider: str = "",
        base_url: str = "",
        api_key: str = "",
        system_prompt: str = "You are a helpful assistant.",
        toolsets: Iterable[str] = ("core",),
        max_steps: int = 40,
        hooks: Pipeline | Iterable[object] = (),
        timezone: str = "",
    ) -> None:
        if max_steps < 1:
            raise ValueError("max_steps must be at least 1")
        if not isinstance(model, ModelSettings):
            model = vendors.from_arguments(model, provider, base_url, api_key)
        keys = [entry.api_key for entry in (model, *model.fallbacks) if entry.api_key]
        self._settings = _repaired(model)
        self._model: Model | None = None  # kept for what it learns of its server
        self._pipeline = hooks if isinstance(hooks, Pipeline) else _pipeline(hooks, keys)
        self._mask = new_mask(self._pipeline.filters)
        self._system_prompt = repair_surrogates(system_prompt)
        self._toolsets = frozenset([toolsets] if isinstance(toolsets, str) else toolsets)
        self._max_steps = max_steps
        self._zone = timezone and known_zone(timezone)
        self._session_id = secrets.token_hex(8)

    async def run_conversation(
        self, text: str, history: Sequence[Message] | None = None
    ) -> ConversationResult:
        """Run one turn. To carry a conversation on, pass the last result's `messages`."""
        text = repair_surrogates(text)
        pipeline, toolbox = self._pipeline, Toolbox()
        if unknown := sorted(self._toolsets - toolbox.toolsets):
            raise ValueError(f"there is no toolset {unknown[0]!r} in {sorted(toolbox.toolsets)}")
        result = ConversationResult(
            messages=[_accept_message(message) for message in history or ()]
        )

        async def report(event: Event) -> None:
            result.record(event)

        async with aiohttp.ClientSession(trust_env=True) as http:
            self._model = self._model or Model(self._settings, http)
            model = self._model.through(http).masked(self._mask)

            async def ask(name: str, system: str, prompt: str) -> str:
                judge = Model(self._settings.named(name), http) if name else model
                return await ask_whole(
                    judge.metered(model.meter).masked(self._mask), system, prompt
                )

            turn_id = secrets.token_hex(8)
            origin = Origin(self._session_id, turn_id, "python", model.name, text, ask_model=ask)
            if refusal := await pipeline.screen(text, "message", origin):
                result.stop_reason, result.notice = "refused", refusal.message
                result.usage = model.meter.take()
                return result
            now = self._zone and time_line(time.time(), self._zone)
            opening = await open_turn(pipeline, origin, text, result.messages, time_line=now)
            result.messages.append(opening)
            turn = Turn(
                model=model,
                pipeline=pipeline,
                toolbox=toolbox,
                caller=Caller(self._toolsets),
                origin=origin,
                system_prompt=self._system_prompt,
                history=result.messages,
                max_steps=self._max_steps,
                progress="off",
            )
            try:
                await run_turn(turn, report)
            finally:
                await close_turn(pipeline, origin, result, interrupted=not result.stop_reason)
        return result

    async def chat(self, text: str, history: Sequence[Message] | None = None) -> str:
        """Run one turn, and return all that a chat would show: each segment, and any notice."""
        result = await self.run_conversation(text, history)
        parts = [segment.content for segment in result.content_segments]
        return "\n\n".join(filter(None, [*parts, result.notice]))


def _repaired(entry: EntryT) -> EntryT:
    """Copy a model's settings, and its fallbacks, without lone surrogates."""
    fields = repair_surrogates(msgspec.structs.asdict(entry))
    if "fallbacks" in fields:
        fields["fallbacks"] = [_repaired(fallback) for fallback in fields["fallbacks"]]
    return type(entry)(**fields)


def _pipeline(gates: Iterable[Any], credentials: list[str]) -> Pipeline:
    """Build a pipeline of the default filters and the given gates."""
    loaded = Registrations()
    for given in gates:
        instance = given() if isinstance(given, type) else given
        entry = GateEntry(module=type(instance).__name__)
        loaded.hooks.append(hook := HookInfo(entry.module, "gate", entry, entry.module))
        GateAdapter(instance, entry).register(hook, loaded)
    return Pipeline(Filters(FilterSettings(), credentials), loaded)


def _accept_message(message: Message) -> Message:
    """Check and copy one message of a caller's history."""
    content = message.get("content") or ""
    if "role" not in message or not isinstance(content, str):
        raise ValueError("each message of history needs a role, and a str as its content")
    return repair_surrogates(message | {"content": content})
