"""One row of the inbox while this node runs it, and the only way that it commits."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import Any, TypeVar

from adapters.types import Button, Limit, Role, TurnEnd
from agent.messages import Usage
from agent.providers import Model
from agent.settings import ModelEntry
from agent.tools.results import ToolError
from gateway.services import Services
from gateway.store import counters, inbox, outbox, sessions
from gateway.store.database import StoreError, Superseded, Tx
from gateway.store.inbox import Work
from gateway.store.outbox import OutboxMessage, SendOptions
from gateway.store.sessions import Session, new_id
from gateway.store.signals import TurnIdle, TurnRunning
from hooks.cleared import Cleared
from hooks.outcome import Origin

T = TypeVar("T")
RETRY_SECONDS = 0.5
current_claim: ContextVar[Claim] = ContextVar("current_claim")


class Claim:
    def __init__(self, services: Services, session: Session, work: Work) -> None:
        self.services, self.session, self.work = services, session, work
        self.loadout = services.loadout
        self.pipeline = self.loadout.pipeline
        self.terms = self.loadout.terms(session.platform, session.place)
        self.adapter = services.adapters[session.route]
        self.person = sessions.person(session.route, work.inbound.sender)
        self.role: Role | None = None
        self.limit: Limit = "messages" if work.kind == "excess" else ""  # that refuses this work
        self.finished = False
        self.poked = asyncio.Event()  # take hold of it before looking, as a poke replaces it
        self._fence = work.fence
        self._one_at_a_time = asyncio.Lock()
        # Live text cannot be told from commentary, so without commentary there is none.
        live = self.terms.streaming and self.terms.commentary
        self.origin = Origin(
            session_id=session.conversation,
            turn_id=work.turn,
            platform=session.platform,
            model=self.model().name,
            user_message=work.inbound.text,
            live=self.adapter.abilities.live if live else "none",
            hooks=None if self.terms.hooks is None else frozenset(self.terms.hooks),
            in_chat=self.adapter.abilities.read_by_person,
        )

    @property
    def now(self) -> float:
        return self.services.clock.now()

    @property
    def owns_session(self) -> bool:
        """False for a guest in a session that the chat shares."""
        return self.role == "owner" or self.session.member == self.work.inbound.sender

    def model(self, choice: str | ModelEntry | None = None) -> Model:
        choice = choice or self.session.model or self.terms.model
        return self.loadout.model(choice, self.services.http)

    def poke(self) -> None:
        self.poked, poked = asyncio.Event(), self.poked
        poked.set()

    async def look(self, query: Callable[[Tx], T]) -> T:
        """Waits out an outage of the store."""
        while True:
            try:
                return await self.services.db.write(query)
            except StoreError:
                if self.services.db.closed:
                    raise Superseded from None
                await asyncio.sleep(RETRY_SECONDS)

    async def commit(self, change: Callable[[Tx], T], *, last: bool = False) -> T:
        """Apply `change` exactly once or raise `Superseded`. It sees a fresh, locked `session`.

        It goes through even if the caller is cancelled, so that the fence is never in doubt.
        """

        def fenced(tx: Tx) -> T:
            self.session = sessions.lock(tx, self.work.session)
            inbox.advance(tx, self.work, self._fence)
            return change(tx)

        async def advance() -> T:
            result = await self.look(fenced)
            self._fence += 1
            self.finished |= last
            return result

        return await self._in_order(advance)

    async def finish(
        self,
        change: Callable[[Tx], object] = lambda _: None,
        *,
        error: str = "",
        result: dict[str, Any] | None = None,
    ) -> None:
        """Commit `change` and leave the inbox. A local reader is told `error` and `result`."""

        def and_leave(tx: Tx) -> None:
            change(tx)
            session = self.session
            inbox.remove(tx, self.work, self.now)
            tx.signal(TurnIdle(session.route, session.place.chat, self.work.turn))
            if self.adapter.abilities.local:
                end = TurnEnd(inbox.has_work(tx, session.id), error, self.limit, result)
                self._post(tx, OutboxMessage(new_id(), None, SendOptions(session.place, end=end)))

        await self.commit(and_leave, last=True)

    async def reply(self, text: str, *, failed: bool = False) -> None:
        """Finish with a notice."""
        cleared = await self.notice(text)
        await self.finish(lambda tx: self.post(tx, cleared), error=cleared.text if failed else "")

    async def notice(self, text: str) -> Cleared:
        return await self.pipeline.notice(text, self.origin)

    def notify(self, tx: Tx, text: str) -> None:
        """For a notice whose words are known only inside the transaction."""
        inbox.add_notice(tx, self.session, self.work.inbound, text, self.now)

    def post(
        self,
        tx: Tx,
        text: Cleared | None,
        key: str = "",
        *,
        revisable: bool = False,
        buttons: tuple[Button, ...] = (),
        file: bytes | None = None,
    ) -> None:
        envelope = SendOptions(self.session.place, self.work.inbound.ref, buttons, revisable)
        self._post(tx, OutboxMessage(key or new_id(), text, envelope, file))

    def spend(self, tx: Tx, usage: Usage) -> None:
        counters.spend_tokens(tx, self.person, usage.total_tokens, self.now)
        self.services.metrics.count("tokens", "input", amount=usage.input_tokens)
        self.services.metrics.count("tokens", "output", amount=usage.output_tokens)

    async def announce(self, key: str, text: Cleared | None = None) -> None:
        """Show that the turn is running, and what it has said so far."""
        session, work, db = self.session, self.work, self.services.db
        shown = text.text if text else ""
        working = TurnRunning(session.route, session.place, work.turn, work.inbound.ref, key, shown)
        if (link := self.services.links.get(session.route)) and not link.failed:
            if self.services.leased and not self.finished:
                db.dispatch(working)
            return

        def if_still_ours(tx: Tx) -> None:
            inbox.is_stopped(tx, work, self._fence)
            tx.signal(working)

        with contextlib.suppress(StoreError, Superseded):
            await self._in_order(lambda: db.write(if_still_ours))

    async def is_stopped(self) -> bool:
        """Raises `Superseded` if the work has been taken away."""
        async with self._one_at_a_time:
            return not self.finished and await self.look(
                lambda tx: inbox.is_stopped(tx, self.work, self._fence)
            )

    async def _in_order(self, write: Callable[[], Awaitable[T]]) -> T:
        """A cancelled write still commits, so the next must not start and overtake it."""

        async def alone() -> T:
            async with self._one_at_a_time:
                return await write()

        task = asyncio.create_task(alone())
        task.add_done_callback(lambda it: it.cancelled() or it.exception())
        return await asyncio.shield(task)

    def _post(self, tx: Tx, letter: OutboxMessage) -> None:
        outbox.post(tx, self.session.route, self.session.id, letter, self.now)


def running_claim() -> Claim:
    """For tools, which the loop calls without knowing of claims."""
    if (claim := current_claim.get(None)) is None:
        raise ToolError("this tool works only in a conversation; try it with `sluice chat`")
    return claim
