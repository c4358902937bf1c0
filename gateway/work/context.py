"""All that a handler knows of one piece of work, and the ways in which it can end that work."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, TypeVar

from adapters.base import Adapter
from adapters.types import Inbound, Limit, Role, TurnEnd
from agent.messages import Meter
from agent.providers import Model
from agent.settings import ModelEntry
from gateway.config.active import ActiveConfig
from gateway.config.chat import ChatSettings
from gateway.config.limits import PersonLimits, favours_owners, limits_for
from gateway.services import Services
from gateway.store import blocked_work, inbox, outbox, sessions, transcript, unsent_answers
from gateway.store.database import Tx
from gateway.store.ledger import Payer, Spent
from gateway.store.outbox import OutboxMessage, SendOptions
from gateway.store.sessions import Session, new_id
from gateway.store.signals import TurnIdle
from gateway.store.work import Command, Task, Work
from gateway.work import access, stopping
from gateway.work.claim import Claim
from gateway.work.commit import Change, Commit, no_change
from gateway.work.spending import Allowance, UnrecordedCalls, allowances
from hooks.cleared import Cleared
from hooks.outcome import Origin

if TYPE_CHECKING:
    from hooks.masking.mask import Mask

T = TypeVar("T")


@dataclass(frozen=True, slots=True, kw_only=True)
class WorkContext:
    """One piece of work with its author's rights and its chat's settings.

    It is fixed when the work is claimed. A commit sees the session as it is by then.
    """

    services: Services
    claim: Claim
    config: ActiveConfig
    session: Session
    chat: ChatSettings
    role: Role | None  # its author's, or None if they have lost their access
    origin: Origin
    accounts: tuple[str, ...]  # `person`, and the linked ones that share notes, past and jobs
    own_zone: str | None  # the time zone that its author has chosen, through any of those
    spent_today: Mapping[str, Spent]  # before this claim, by the spenders of `allowances`
    meter: Meter = field(default_factory=Meter)  # its model calls, which each commit records
    mask: Mask | None = None  # its session's placeholders, if `filters.mask` is set

    @property
    def work(self) -> Work:
        return self.claim.work

    @property
    def author(self) -> Inbound:
        return self.work.item.author

    @property
    def person(self) -> str:
        return sessions.person(self.session.route, self.author.sender)

    @property
    def is_guest(self) -> bool:
        """Whether guests' limits apply. A trigger has a guest's rights, but is the operator's."""
        return self.role != "owner" and not access.trigger_behind(self.adapter, self.author)

    @property
    def limits(self) -> PersonLimits:
        return limits_for(self.config.settings, self.session.platform, guest=self.is_guest)

    @property
    def allowances(self) -> tuple[Allowance, ...]:
        return allowances(self.config.settings, self.person, self.limits, guest=self.is_guest)

    @property
    def zone(self) -> str:
        return self.own_zone or self.config.settings.schedules.timezone

    @property
    def toolsets(self) -> list[str]:
        return self.chat.toolsets if self.role == "owner" else self.chat.guest_toolsets

    @property
    def chat_conversation(self) -> str:
        """The session's conversation or, for a task, the one that the task began in."""
        item = self.work.item
        return item.conversation if isinstance(item, Task) else self.session.conversation

    @property
    def unrecorded(self) -> UnrecordedCalls:
        """Its calls, on its author's account. All of a local reader's chats count as one."""
        place = self.session.place
        chat = self.session.platform if self.adapter.abilities.local else self.origin.chat
        payer = Payer(
            self.person, chat, place.private, self.chat_conversation, self.work.turn, self.is_guest
        )
        return UnrecordedCalls(self.services, payer, self.meter)

    @property
    def adapter(self) -> Adapter:
        return self.services.adapters[self.session.route]

    @property
    def now(self) -> float:
        return self.services.clock.now()

    def may_act_for(self, sender: str) -> bool:
        """Whether the author may change what is `sender`'s. It matters in a shared session."""
        return self.role == "owner" or sender == self.author.sender

    def model(self, choice: str | ModelEntry | None = None) -> Model:
        choice = choice or self.session.model or self.chat.model
        return self.config.model(choice, self.services.http).metered(self.meter).masked(self.mask)

    async def clear_notice(self, text: str) -> Cleared:
        return await self.config.pipeline.clear_notice(text, self.origin)

    async def query(self, query: Callable[[Tx], T]) -> T:
        return await self.claim.query(query)

    async def commit(self, change: Callable[[Commit], T]) -> T:
        def apply(tx: Tx, session: Session) -> T:
            result = change(commit := self._begin(tx, session))
            self._follow_up(commit)
            return result

        return await self.claim.commit(apply, self.unrecorded)

    async def release(self, change: Change) -> None:
        """Commit the last change under this claim, which must finish, park or put back the work."""

        def and_go_idle(tx: Tx, session: Session) -> None:
            change(commit := self._begin(tx, session))
            if self.claim.stopped:
                stopping.end_own_answer(commit, self.adapter.abilities)
            self._follow_up(commit)
            tx.signal(TurnIdle(session.route, session.place.chat, self.work.turn))

        await self.claim.commit(and_go_idle, self.unrecorded, releases=True)

    async def finish(
        self,
        change: Change = no_change,
        *,
        error: str = "",
        limit: Limit = "",
        result: dict[str, Any] | None = None,
    ) -> None:
        """Commit `change` and leave the inbox. The keywords are for a local reader's `TurnEnd`."""

        def and_leave(commit: Commit) -> None:
            tx, session, item = commit.tx, commit.session, self.work.item
            if isinstance(item, Command) and not item.approved:  # or it is on record already
                transcript.add_command(tx, session.id, self.work.turn, item.inbound, commit.now)
            change(commit)
            inbox.remove(tx, self.work, commit.now)
            if self.adapter.abilities.local and not self.work.task:  # no reader waits for a task
                end = TurnEnd(inbox.has_work(tx, session.id), error, limit, result)
                message = OutboxMessage(new_id(), None, SendOptions(session.place, end=end))
                outbox.post(tx, session.route, session.id, message, commit.now)

        await self.release(and_leave)

    async def finish_with_notice(self, text: str, *, failed: bool = False) -> None:
        cleared = await self.clear_notice(text)
        await self.finish(lambda commit: commit.send(cleared), error=cleared.text if failed else "")

    def _follow_up(self, commit: Commit) -> None:
        """Take back what a commit has queued for a blocked person, or put an owner's in front."""
        tx, settings = commit.tx, self.services.node.config.settings
        may_be_blocked = self.claim.stopped or self.role is None
        if may_be_blocked and access.is_blocked(tx, settings, self.person):
            session = sessions.lock(tx, commit.session.id)
            blocked_work.end_in_session(tx, session, {self.author.sender}, commit.now)
        elif self.role == "owner" and favours_owners(settings):
            unsent_answers.move_ahead(tx, commit.session, self.author.sender, outbox.FOR_OWNER)

    def _begin(self, tx: Tx, session: Session) -> Commit:
        return Commit(tx, session, self.work, self.now)
