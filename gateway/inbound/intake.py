"""From an adapter to the inbox: who is admitted, into which session, and within what limits."""

import time
from collections import deque
from collections.abc import Sequence

import structlog
from msgspec.structs import replace

from adapters.base import IntakeError
from adapters.settings import BotSettings
from adapters.types import Inbound, MenuItem, Place
from agent.messages import mend
from gateway.delivery.exit import open_thread
from gateway.handlers import commands
from gateway.services import Services
from gateway.store import counters, inbox, outbox, pairing, sessions
from gateway.store.database import StoreError, Tx
from gateway.store.outbox import OutboxMessage, SendOptions
from gateway.store.sessions import new_id, person, platform_of
from gateway.work.access import role_of
from hooks.outcome import Origin

log = structlog.get_logger()
GATHER_SECONDS = 0.8  # how long a part of an album or of a split message waits for the next
PARTS_SECONDS = 3  # parts that were written further apart are separate messages
MAX_ATTACHMENTS = 20
PAIRING = (
    "This bot is private. To be let in, give its operator the code `{code}`, which lasts an "
    "hour. They run `sluice pairing approve {code}`, and then you can write again."
)


class RouteIntake:
    """Implements `adapters.base.Intake` for one route."""

    def __init__(self, services: Services, route: str) -> None:
        self._services, self._route = services, route
        self._platform = platform_of(route)
        self._adapter = services.adapters[route]
        self._parts: dict[tuple[Place, str], list[Inbound]] = {}  # of each unfinished message
        self._passed: deque[tuple[str, float]] = deque(maxlen=256)  # cursors moved, and the minute

    async def accept(self, batch: Sequence[Inbound]) -> None:
        parts = dict(self._parts)
        try:
            wanted = [await self._placed(part) for it in batch for part in self._wanted(it)]
            passed = self._worth_passing(batch)
            if wanted or passed:
                for inbound, code in await self._services.db.write(self._store, wanted, passed):
                    await self._offer_code(inbound, code)
        except StoreError as error:
            self._parts = parts  # the batch comes again, and must then keep its order
            raise IntakeError(str(error)) from error

    async def cursors(self) -> dict[str, str]:
        try:
            return await self._services.db.write(inbox.cursors, self._route)
        except StoreError as error:
            raise IntakeError(str(error)) from error

    def heard(self) -> None:
        if link := self._services.links.get(self._route):
            if not link.connected:
                log.info("connected", platform=self._platform)
            link.heard, link.connected, link.trouble = time.monotonic(), True, ""

    def trouble(self, reason: str) -> None:
        if link := self._services.links.get(self._route):
            if reason != link.trouble:
                log.warning("a platform is in trouble", platform=self._platform, reason=reason)
            link.connected, link.trouble = False, reason

    def menu(self) -> Sequence[MenuItem]:
        return [
            command.item for command in commands.table(self._services.loadout.pipeline).values()
        ]

    def _wanted(self, inbound: Inbound) -> list[Inbound]:
        """Any one part of an album or a split message may name the bot. Repeats drop out later."""
        oldest, sender = inbound.at - PARTS_SECONDS, (inbound.place, inbound.sender)
        self._parts = {key: it for key, it in self._parts.items() if it[-1].at >= oldest}
        parts = [*self._parts.pop(sender, [])[-MAX_ATTACHMENTS:], inbound]
        if inbound.more_follows:
            self._parts[sender] = parts
        return parts if any(map(self._is_for_the_bot, parts)) else []

    def _is_for_the_bot(self, inbound: Inbound) -> bool:
        if inbound.addressed:
            return True
        loadout = self._services.loadout
        if typed := commands.parse(inbound.text):  # an unknown one is most likely another bot's
            return commands.find(loadout.pipeline, typed[0]) is not None
        settings = loadout.platform(self._platform)
        return isinstance(settings, BotSettings) and inbound.place.chat in settings.free_chats

    def _worth_passing(self, batch: Sequence[Inbound]) -> list[Inbound]:
        """Others' talk moves a group's cursor once a minute, so a restart need not reread it."""
        newest = {
            (it.cursor[0], it.at // 60): it for it in batch if it.cursor and not it.place.private
        }
        due = [mark for mark in newest if mark not in self._passed]
        self._passed.extend(due)
        return [newest[mark] for mark in due]

    async def _placed(self, inbound: Inbound) -> Inbound:
        """Move a new conversation into a thread of its own, where the platform is set to."""
        place, loadout = inbound.place, self._services.loadout
        in_the_open = not place.private and not place.thread
        if not (self._adapter.abilities.opens_threads and in_the_open):
            return inbound
        settings = loadout.platform(self._platform)
        role = await self._services.db.write(role_of, settings, self._route, inbound)
        if not role or commands.parse(inbound.text):
            return inbound
        # Filtered before it is cut, so that the cut cannot leave half of a secret.
        opening = " ".join(loadout.pipeline.filters.redact(mend(inbound.text[:2000])).split())[:60]
        origin = Origin(platform=self._platform)
        name = await loadout.pipeline.verbatim(opening, origin) if opening else None
        name = name or await loadout.pipeline.notice("Conversation", origin)
        return replace(inbound, place=await open_thread(self._adapter, inbound, name))

    def _store(
        self, tx: Tx, batch: list[Inbound], passed: list[Inbound]
    ) -> list[tuple[Inbound, str]]:
        """Return the strangers who are due a pairing code."""
        settings = self._services.loadout.platform(self._platform)
        pairs = isinstance(settings, BotSettings) and settings.pairing
        now, codes = self._services.clock.now(), []
        for inbound in batch:
            if role_of(tx, settings, self._route, inbound):
                if inbox.first_sight(tx, self._route, inbound, now):
                    self._enqueue(tx, inbound, now)
                continue
            log.warning(
                "refused a sender; allowed_users admits them",
                platform=self._platform,
                sender=inbound.sender,
                chat=inbound.place.chat,
            )
            who = person(self._route, inbound.sender)
            may_ask = pairs and inbound.place.private
            if may_ask and (code := pairing.ask(tx, who, inbound.sender_name, now)):
                codes.append((inbound, code))
        for inbound in passed:  # under another id, as a later part may yet make it wanted
            inbox.first_sight(tx, self._route, replace(inbound, id=f"past:{inbound.id}"), now)
        return codes

    def _enqueue(self, tx: Tx, inbound: Inbound, now: float) -> None:
        loadout, place = self._services.loadout, inbound.place
        typed = commands.parse(inbound.text)
        command = commands.find(loadout.pipeline, typed[0]) if typed else None
        shared = not place.private and loadout.terms(self._platform, place).shared_session
        session = sessions.enter(tx, self._route, place, "" if shared else inbound.sender, now)
        urgent = bool(typed) and (command is None or command.urgent)
        due = now + GATHER_SECONDS if inbound.more_follows and not typed else 0
        if not urgent and self._gathered(tx, session, inbound, due, bool(typed)):
            return
        if len(inbound.text) > (longest := loadout.settings.limits.message_chars):
            why = f"That message is too long: the limit is {longest:,} characters."
            self._refuse(tx, session, inbound, "refusal", why, now)
        elif excess := self._too_many(tx, session, inbound, urgent, now):
            self._refuse(tx, session, inbound, "excess", excess, now)
        else:
            kind: inbox.Kind = "command" if typed else "message"
            inbox.add(tx, session, self._route, kind, inbound, now, urgent=urgent, due=due)

    def _gathered(self, tx: Tx, session: str, part: Inbound, due: float, apart: bool) -> bool:
        """Join `part` to the message that was waiting for it, if there is one."""
        waiting = inbox.end_gathering(tx, session)
        if apart or waiting is None or waiting.inbound.sender != part.sender:
            return False
        first = waiting.inbound
        text = "\n".join(filter(None, (first.text, part.text)))
        attachments = first.attachments + part.attachments
        too_long = len(text) > self._services.loadout.settings.limits.message_chars
        if too_long or len(attachments) > MAX_ATTACHMENTS or part.at - first.at > PARTS_SECONDS:
            return False
        whole = replace(first, text=text, attachments=attachments, at=part.at)
        inbox.rewrite(tx, waiting, whole, due)
        return True

    def _too_many(
        self, tx: Tx, session: str, inbound: Inbound, urgent: bool, now: float
    ) -> str | None:
        limits = self._services.loadout.settings.limits
        if inbox.depth(tx, session, urgent=urgent) >= limits.queued_messages:
            return f"That message was skipped: {limits.queued_messages:,} are already waiting."
        sent = counters.count_message(tx, person(self._route, inbound.sender), inbound.at, now)
        if sent > limits.messages_per_minute and inbound.text != "/stop":
            return (
                f"You are over the limit of {limits.messages_per_minute} messages a minute. "
                "Those past it are skipped, so please wait and send them again."
            )
        return None

    def _refuse(
        self, tx: Tx, session: str, inbound: Inbound, kind: inbox.Kind, why: str, now: float
    ) -> None:
        """A flood of refusals would be a flood too, so a sender gets a few each minute."""
        refused = f"refused:{person(self._route, inbound.sender)}"
        if self._adapter.abilities.local or counters.count_message(tx, refused, now, now) <= 3:
            stub = replace(inbound, text="", quote="", attachments=(), history=())
            inbox.add(tx, session, self._route, kind, stub, now, about=why, urgent=True)

    async def _offer_code(self, inbound: Inbound, code: str) -> None:
        services, origin = self._services, Origin(platform=self._platform)
        text = await services.loadout.pipeline.notice(PAIRING.format(code=code), origin)
        letter = OutboxMessage(new_id(), text, SendOptions(inbound.place, inbound.ref))
        await services.db.write(outbox.post, self._route, "", letter, services.clock.now())
