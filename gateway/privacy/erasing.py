"""Carries an erasure out, step by step."""

import asyncio
import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

from gateway.config.settings import Config, Settings
from gateway.privacy import finding, mentions, other_sessions, tables, withdrawing
from gateway.privacy.redaction import Subject
from gateway.privacy.tables import ON_PLATFORM, OWN_SESSION, SENT, TABLES, TALKED, Rows
from gateway.store import blocks, erasures, ledger, links, search_sources, sessions
from gateway.store.attachments import AttachmentFiles
from gateway.store.database import Database, StoreError, Superseded, Tx, marks
from gateway.store.erasures import Erasure, Plan
from gateway.store.sessions import TRIGGER, Session
from gateway.work import access

T = TypeVar("T")
ROWS, TURNS = 200, 20  # in one transaction
TRIES = 5
TOOL_SECONDS = 20  # for which another person's tool call may hold an erasure up
AUDIT_SECONDS = 0.5  # within which every node writes down what its hooks have decided
SKEW_SECONDS = 2  # between the clocks that date a session's rows
_BUSY = (
    f"SELECT session FROM inbox WHERE {SENT} UNION SELECT session FROM outbox WHERE {SENT}"
    " UNION SELECT session FROM jobs WHERE person = $account UNION SELECT id FROM sessions"
    f" WHERE {ON_PLATFORM} AND goal IS NOT NULL AND member IN ('', $sender)"
)
_LATEST = f"SELECT conversation FROM sessions WHERE {OWN_SESSION} ORDER BY served DESC LIMIT 50"
_HEARING = (
    "SELECT i.session FROM inbox i JOIN sessions s ON s.id = i.session WHERE s.route = $platform"
    " AND i.node IS NOT NULL AND i.progress IS NULL AND s.chat = $chat"
)


async def erase(
    db: Database, config: Config, who: str, wake: Callable[[], object] = lambda: None
) -> list[str]:
    """Erase a person with all their linked accounts, and return those accounts.

    `wake` has a gateway in another process look at a store that has no signals. Raises `StoreError`
    or `OSError` if it could not be finished, and a gateway then carries it on.
    """
    accounts = [it.id for it in await db.read(links.of_person, who)]
    await db.write(erasures.begin, accounts)
    try:
        for erasure in await db.read(erasures.recent):  # one that was cut off knows more
            if erasure.plan and not set(accounts).isdisjoint(erasure.plan.accounts):
                await erase_rows(db, config, erasure, wake)
        await compact(db)
    finally:
        wake()
    return accounts


async def erase_rows(
    db: Database, config: Config, erasure: Erasure, wake: Callable[[], object] = lambda: None
) -> None:
    """Delete what is left of the person, in the store and in the workspace."""
    with contextlib.suppress(Superseded):  # another process has finished it
        await _Run(db, config, erasure.id).run(wake)


async def compact(db: Database) -> None:
    """Rid the store's files of what all the erasures so far have deleted."""
    erased = [it.id for it in await db.read(erasures.recent) if not it.plan]
    await db.compact()
    await db.write(erasures.mark_compacted, erased)


@dataclass(frozen=True, slots=True)
class _Run:
    db: Database
    config: Config
    id: str

    async def run(self, wake: Callable[[], object]) -> None:
        plan = await self._learn(finding.with_names)
        for account in plan.accounts:
            await self._stop_overhearing(account)
        plan = await self._learn(finding.with_sessions)
        await self._withdraw(plan)
        wake()
        await self._clean_others(plan)
        for table, row_ids in await self.db.read(mentions.find, plan):
            await self._in_batches(row_ids, partial(mentions.remove, plan=plan, table=table))
        for account in plan.accounts:
            await self._delete_own(plan, account)
        await self._step(lambda _: None)  # no file is deleted for an erasure that has ended
        files = await asyncio.to_thread(AttachmentFiles, self.config)
        await asyncio.to_thread(files.erase_people, plan.accounts)
        await asyncio.to_thread(files.discard, plan.quoted_files)
        await self._step(
            partial(_finish, settings=self.config.settings, plan=plan, erasure=self.id)
        )

    async def _step(self, change: Callable[[Tx], T]) -> T:
        """Commit one step, and then leave the store to others for as long as that took."""

        def held(tx: Tx) -> T:
            erasures.hold(tx, self.id)
            return change(tx)

        began = time.monotonic()
        for tries_left in reversed(range(TRIES)):  # it may have waited too long for a lock
            try:
                result = await self.db.write(held)
                break
            except StoreError:
                if not tries_left:
                    raise
        await asyncio.sleep(min(time.monotonic() - began, 0.2))
        return result

    async def _in_session(self, session: str, change: Callable[[Tx, Session], T]) -> T | None:
        def locked(tx: Tx) -> T | None:
            found = sessions.lock_if_there(tx, session)
            return change(tx, found) if found else None

        return await self._step(locked)

    async def _in_batches(self, ids: Sequence[T], change: Callable[..., object]) -> None:
        for batch in _batches(ids, ROWS):
            await self._step(partial(change, ids=batch))

    async def _learn(self, look: Callable[[Tx, Plan], Plan]) -> Plan:
        """Add to the plan what a search finds. It reads a snapshot, and so holds nobody up."""
        found = await self.db.read(look, await self._step(partial(erasures.hold, erasure=self.id)))
        return await self._step(lambda tx: erasures.add_to_plan(tx, self.id, found))

    async def _stop_overhearing(self, account: str) -> None:
        """Delete their talk, and restart the turns that have read it and committed nothing yet."""

        def stop(tx: Tx) -> None:
            sql = f"DELETE FROM group_talk WHERE {TALKED} RETURNING chat"
            for chat in {row["chat"] for row in tables.select(tx, sql, account)}:
                for row in tables.select(tx, _HEARING, account, chat=chat):
                    other_sessions.interrupt(tx, row["session"], "urgent = 0 AND progress IS NULL")

        await self._step(stop)

    async def _withdraw(self, plan: Plan) -> None:
        conversations = []
        for account in plan.accounts:
            for row in await self.db.read(tables.select, _BUSY, account):
                await self._in_session(row["session"], partial(_withdraw, plan=plan))
            conversations += await self.db.read(tables.select, _LATEST, account)
        theirs = [row["conversation"] for row in conversations]
        await self._step(lambda tx: erasures.note_conversations(tx, self.id, theirs))

    async def _clean_others(self, plan: Plan) -> None:
        def clean_audit(tx: Tx, it: Session) -> None:
            other_sessions.clean_late_audit(tx, it, _subject(plan, it), began - SKEW_SECONDS)

        began = time.time()
        for session in plan.present_in:
            await self._clean(plan, session)
        await asyncio.sleep(AUDIT_SECONDS if plan.present_in else 0)
        for session in plan.present_in:
            await self._in_session(session, clean_audit)

    async def _clean(self, plan: Plan, session: str) -> None:
        """Take them out of one session of other people's."""

        def clean(tx: Tx, it: Session, turns: Sequence[str]) -> None:
            other_sessions.clean_turns(tx, it, replace(_subject(plan, it), said=said), turns)

        def finish(tx: Tx, it: Session, *, patient: bool) -> bool:
            if patient and other_sessions.runs_a_tool(tx, session):
                return False
            _withdraw(tx, it, plan)
            newest = max(written.values(), default=since) - SKEW_SECONDS
            other_sessions.finish(tx, it, replace(_subject(plan, it), said=said), since, newest)
            return True

        since = plan.present_in[session].since - SKEW_SECONDS
        written = await self.db.read(other_sessions.turns_since, session, since)
        theirs = await self.db.read(finding.own_turns, session, plan)
        said = tuple(line for lines in theirs.values() for line in lines)
        # Their own turns go last, so that what they said is still known after a crash.
        for batch in _batches(sorted(written, key=lambda it: it in theirs), TURNS):
            await self._in_session(session, partial(clean, turns=batch))
        until = time.monotonic() + TOOL_SECONDS
        while (  # noqa: ASYNC110
            await self._in_session(session, partial(finish, patient=time.monotonic() < until))
        ) is False:
            await asyncio.sleep(0.2)
        # The index refers to places in the texts, so it is built again.
        for source in await self.db.read(search_sources.from_session, session):
            while await self._step(partial(search_sources.remove_some, source=source)):
                pass

    async def _delete_own(self, plan: Plan, account: str) -> None:
        def remove(tx: Tx, session: Session) -> None:
            _withdraw(tx, session, plan)  # what they have sent meanwhile
            sessions.remove(tx, session)

        for table, treatment in TABLES.items():
            if isinstance(treatment.erasure, Rows):
                ids = await self.db.read(tables.ids, table, treatment.erasure.where, account)
                await self._in_batches(ids, partial(_delete_rows, table=table))
        # A trigger's session is found through their own, so it goes first.
        own = f"SELECT id FROM sessions WHERE {OWN_SESSION} ORDER BY member NOT LIKE '{TRIGGER}%'"
        for row in await self.db.read(tables.select, own, account):
            await self._in_session(row["id"], remove)


def _subject(plan: Plan, session: Session) -> Subject:
    """Describe the person as one session knew them.

    Only the names that they had in a session count there, since anyone can choose any name.
    """
    presence = plan.present_in.get(session.id)
    names = presence.names if presence else frozenset()
    return Subject(plan.accounts, session.platform, names, plan.quoted_files)


def _withdraw(tx: Tx, session: Session, plan: Plan) -> None:
    withdrawing.withdraw(tx, session, _subject(plan, session).senders, time.time())


def _delete_rows(tx: Tx, table: str, ids: Sequence[object]) -> None:
    tx.execute(f"DELETE FROM {table} WHERE id IN ({marks(ids)})", *ids)


def _finish(tx: Tx, settings: Settings, plan: Plan, erasure: str) -> None:
    """Unlink the accounts, none of which may lose a block that it had through another."""
    links.lock(tx, plan.accounts[0])
    blocked = [it for it in plan.accounts if access.is_blocked(tx, settings, it)]
    for linked in {it.id for account in blocked for it in links.of_person(tx, account)}:
        if access.bot_of(settings, linked) and not access.is_blocked_by_config(settings, linked):
            blocks.add(tx, linked)
    for account in plan.accounts:
        links.leave(tx, account)
        tx.execute("UPDATE paired SET name = '' WHERE id = ?", account)
        ledger.detach(tx, account)
    erasures.mark_erased(tx, erasure)


def _batches(items: Sequence[T], size: int) -> Iterator[Sequence[T]]:
    return (items[start : start + size] for start in range(0, len(items), size))
