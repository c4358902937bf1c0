"""One model at one address, and one attempt at a response from it."""

from __future__ import annotations

import asyncio
import time
from functools import partial

import aiohttp
import msgspec
from msgspec.structs import replace

from agent import vendors
from agent.messages import Meter
from agent.providers import catalog, local
from agent.providers.adapting import adapt_request
from agent.providers.base import (
    Listener,
    ModelExchange,
    Request,
    Response,
    ignore_stream,
    off_loop_if_large,
)
from agent.providers.chat_completions import ChatExchange, openai_address
from agent.providers.context_size import (
    SMALLEST,
    seems_cut,
    size_that_holds,
    stated_size,
    surely_longer,
)
from agent.providers.errors import ModelError
from agent.providers.needs import Need, NeedPattern, Needs, Note, stated_needs
from agent.providers.reading import ResponseReader
from agent.providers.responses_options import untranslatable
from agent.providers.server import ServerKnowledge
from agent.settings import ModelEntry
from hooks.filters import REDACTED

CUT_ADVICE = f"change it at the server. If that is Ollama, {catalog.OLLAMA_ADVICE}"
OTHER_MODEL = "choose another model"
MAX_ADAPTATIONS = 8  # of one request
SHORTEST_KEY = 8  # a shorter one is a stand-in, such as "ollama"


class Endpoint:
    """One model at one address. It adapts to the server's needs, and leaves retries to `Model`."""

    def __init__(
        self, entry: ModelEntry, http: aiohttp.ClientSession, server: ServerKnowledge | None = None
    ) -> None:
        self.entry = local.sized(entry) if entry.provider == "local" else entry
        self.server = server or ServerKnowledge(self.name, self.entry.context_tokens)
        self._http = http
        self._surveying = asyncio.Lock()

    @property
    def name(self) -> str:
        if self.entry.provider == "local":
            return local.name_in_use(self.entry.name)
        return self.entry.name

    @property
    def protocol(self) -> str:
        return self._exchange_type(self.server.needs).protocol

    async def survey(self, again: bool = False) -> None:
        """Ask the server about the model, unless its last answer is still fresh."""
        expires = self.server.survey_expires
        if self.entry.provider != "local" and (again or time.monotonic() >= expires):
            async with self._surveying:
                if self.server.survey_expires == expires:  # or another turn has just asked
                    self.server.record_survey(await catalog.survey(self.entry, self._http))

    async def attempt(
        self, request: Request, listen: Listener = ignore_stream, meter: Meter | None = None
    ) -> Response:
        """Get one response, passing its text to `listen` as it streams. Raises `ModelError`."""
        meter = meter or Meter()
        if self.entry.provider == "local":
            entry = await local.served(self.entry)
            self.server.record_survey(catalog.Survey(entry.context_tokens, advice=OTHER_MODEL))
            async with aiohttp.ClientSession() as direct:  # never through a proxy
                return await self._negotiate(direct, entry, request, listen, meter)
        await self.survey()
        return await self._negotiate(self._http, self.entry, request, listen, meter)

    async def _negotiate(
        self,
        http: aiohttp.ClientSession,
        entry: ModelEntry,
        request: Request,
        listen: Listener,
        meter: Meter,
    ) -> Response:
        """Ask again for as long as a refusal states a new need, and remember those that worked."""
        server = self.server
        if request.tools:
            server.check_tool_support()
        entry = replace(entry, context_tokens=server.context_tokens)
        tried: list[tuple[NeedPattern, int]] = []
        while True:
            needs = {**server.needs, **{pattern.need: number for pattern, number in tried}}
            exchange = self._exchange_type(needs)(entry, needs)
            sent, body = await off_loop_if_large(request, partial(_prepared, request, exchange))
            embedded = self.entry.provider == "local"
            reader = ResponseReader(exchange, request, self.name, server, listen, embedded)
            try:
                response = await reader.read(http, sent, body, meter)
            except ModelError as error:
                may_adapt = not reader.accepted and len(tried) < MAX_ADAPTATIONS
                if not (may_adapt and (need := self._new_need(error, exchange))):
                    self._note_failure(error)
                    raise
                tried.append(need)
            else:
                return replace(response, prompt_cut=await self._was_cut(sent, response))
            finally:
                if reader.accepted:  # even if the listener has left, or the stream broke later
                    self._note_success(exchange, tried)

    def _exchange_type(self, needs: Needs) -> type[ModelExchange]:
        entry = self.entry
        if entry.provider == "anthropic":
            from agent.providers.anthropic import AnthropicExchange

            return AnthropicExchange
        if entry.provider != "openai":
            return ChatExchange
        if entry.protocol:
            responses = entry.protocol == "responses"
        elif vendors.host_vendor(openai_address(entry, "")[0]) is vendors.OPENAI:
            # A config that relies on what only chat completions has keeps it while it can.
            suits = not untranslatable(entry.extra_body) and Need.CHAT_COMPLETIONS not in needs
            responses = suits or Need.RESPONSES in needs
        else:
            responses = Need.RESPONSES in needs
        if not responses:
            return ChatExchange
        from agent.providers.responses import ResponsesExchange

        return ResponsesExchange

    def _new_need(
        self, error: ModelError, exchange: ModelExchange
    ) -> tuple[NeedPattern, int] | None:
        """The first need in a refusal that the refused request did not meet."""
        for pattern, number in stated_needs(error.status, error.detail, exchange.protocol):
            if pattern.need is Need.TOKEN_CAP:
                unmet = number < (exchange.token_cap() or number + 1)
            elif pattern.need in (Need.RESPONSES, Need.CHAT_COMPLETIONS):
                unmet = self._exchange_type({**exchange.needs, pattern.need: 0}) is not type(
                    exchange
                )
            else:
                unmet = pattern.need not in exchange.needs
            if unmet:
                return pattern, number
        return None

    def _note_success(self, exchange: ModelExchange, tried: list[tuple[NeedPattern, int]]) -> None:
        for pattern, number in tried:
            self.server.learn(pattern, number)
        responses = exchange.protocol == "responses"
        if responses and (lost := untranslatable(self.entry.extra_body)):
            what = f"The Responses protocol has no {', '.join(lost)}, so that is not sent."
            self.server.note(Note(what, "Remove it from the model's `extra_body`."))

    def _note_failure(self, error: ModelError) -> None:
        if error.kind == "overflow" and (size := stated_size(error.detail)):
            self.server.observe_context(size)
        if len(key := self.entry.api_key) >= SHORTEST_KEY:  # whatever the filters are set to
            error.reason = error.reason.replace(key, REDACTED)

    async def _was_cut(self, request: Request, response: Response) -> bool:
        """Whether the server dropped a part of the request in silence, as Ollama does."""
        server, usage = self.server, response.usage
        server.most_read = max(server.most_read, usage.input_tokens)
        base_url = self.entry.base_url
        if self.entry.provider == "local" or not base_url or vendors.host_vendor(base_url):
            return False  # each of these refuses instead
        # Ollama names the size only of a loaded model, and may just have loaded it anew.
        suspect = server.survey.measured and seems_cut(request, usage, SMALLEST)
        if suspect or not server.survey.complete:
            await self.survey(again=True)
            server.survey = replace(server.survey, complete=True)
        if server.survey.measured:
            return seems_cut(request, usage, server.survey.context_tokens or 0)
        # A count that leaves out cached tokens looks the same, so only strong evidence will do.
        size = size_that_holds(server.most_read)
        if usage.cached_tokens or usage.input_tokens < SMALLEST // 2:
            return False
        cut = seems_cut(request, usage, size) and await off_loop_if_large(
            request, partial(surely_longer, request, size)
        )
        if cut:
            server.observe_context(size, CUT_ADVICE)
        return cut


def _prepared(request: Request, exchange: ModelExchange) -> tuple[Request, bytes]:
    """Return the request as it is adapted to the server's needs, and the body to post for it."""
    adapted = adapt_request(request, exchange.needs, exchange.protocol == "responses")
    return adapted, msgspec.json.encode(exchange.body(adapted))
