"""What an adapter sees of the gateway. It decides which messages are for the bot, and from whom."""

import time
from collections import deque
from collections.abc import Sequence

import msgspec
import structlog
from msgspec.structs import replace

from adapters.base import IntakeError
from adapters.settings import BotSettings
from adapters.types import Inbound, MenuItem, Place, Role
from gateway.config.limits import limits_for
from gateway.delivery.exit import open_thread
from gateway.handlers import commands
from gateway.inbound.editing import accept_edit
from gateway.inbound.queueing import Entrance, enqueue, typed_command
from gateway.inbound.runs import Runs
from gateway.services import Services
from gateway.store import arrivals, counters, outbox, pairing
from gateway.store.database import StoreError, Tx
from gateway.store.outbox import OutboxMessage, SendOptions
from gateway.store.sessions import new_id, person, platform_of
from gateway.work.access import is_blocked, role_in, role_of
from hooks.outcome import Origin
from hooks.surrogates import repair_surrogates

log = structlog.get_logger()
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
        self._runs = Runs()
        self._passed: deque[tuple[str, float]] = deque(maxlen=256)  # cursors moved, and the minute

    async def accept(self, batch: Sequence[Inbound], cursor: tuple[str, str] | None = None) -> None:
        runs, batch = self._runs, [*map(_well_formed, batch)]
        try:
            wanted = await self._wanted(batch)
            passed = self._worth_passing(batch)
            if talk := [*filter(self._is_overheard, batch)]:
                from gateway.inbound.overhearing import keep_talk

                config = self._services.node.config
                await self._services.db.write(keep_talk, config, self._route, talk, wanted)
            if wanted or passed or cursor:
                codes = await self._services.db.write(self._store, wanted, passed, cursor)
                for inbound, code in codes:
                    await self._offer_code(inbound, code)
        except StoreError as error:
            self._runs = runs  # the batch comes again, and must then keep its order
            raise IntakeError(str(error)) from error

    async def cursors(self) -> dict[str, str]:
        try:
            return await self._services.db.write(arrivals.cursors, self._route)
        except StoreError as error:
            raise IntakeError(str(error)) from error

    async def role_of(self, user: str) -> Role | None:
        settings = self._services.node.config.settings
        try:
            return await self._services.db.write(role_in, settings, self._route, user, Place(user))
        except StoreError as error:
            raise IntakeError(str(error)) from error

    def report_connected(self) -> None:
        if status := self._services.node.platforms.get(self._route):
            if not status.connected:
                log.info("connected", platform=self._platform)
            status.heard, status.connected, status.trouble = time.monotonic(), True, ""

    def report_trouble(self, reason: str) -> None:
        if status := self._services.node.platforms.get(self._route):
            if reason != status.trouble:
                log.warning("a platform is in trouble", platform=self._platform, reason=reason)
            status.connected, status.trouble = False, reason

    def menu(self) -> Sequence[MenuItem]:
        return [command.item for command in commands.table(self._services.node.config).values()]

    async def _wanted(self, batch: Sequence[Inbound]) -> list[Inbound]:
        """Return what is for the bot. Parts that an earlier batch had drop out later, as repeats.

        Every edit is kept for now, since its message may have been for the bot.
        """
        wanted: dict[str, Inbound] = {}
        for inbound in batch:
            is_for_the_bot = self._is_for_the_bot(inbound)
            if inbound.corrects:
                wanted[inbound.id] = replace(inbound, addressed=is_for_the_bot)
                continue
            self._runs, run = self._runs.add(inbound, is_for_the_bot)
            if any(map(self._is_for_the_bot, run)):
                place = await self._place_for(run)
                wanted |= {it.id: replace(it, place=place) for it in run}
        return list(wanted.values())

    def _is_for_the_bot(self, inbound: Inbound) -> bool:
        if inbound.addressed:
            return True
        config = self._services.node.config
        if typed := typed_command(inbound):  # an unknown one is most likely another bot's
            return typed[0] in commands.table(config)
        settings = config.platform(self._platform)
        return isinstance(settings, BotSettings) and inbound.place.chat in settings.free_chats

    def _is_overheard(self, inbound: Inbound) -> bool:
        config, place = self._services.node.config, inbound.place
        return not place.private and config.chat(self._platform, place).group_context > 0

    def _worth_passing(self, batch: Sequence[Inbound]) -> list[Inbound]:
        """Others' talk moves a group's cursor once a minute, so a restart need not reread it."""
        newest = {
            (it.cursor[0], it.at // 60): it for it in batch if it.cursor and not it.place.private
        }
        due = [mark for mark in newest if mark not in self._passed]
        self._passed.extend(due)
        return [newest[mark] for mark in due]

    async def _place_for(self, run: Sequence[Inbound]) -> Place:
        """Move a new conversation into a thread of its own, where the platform is set to."""
        first, config = run[0], self._services.node.config
        in_the_open = not first.place.private and not first.place.thread
        if not (self._adapter.abilities.opens_threads and in_the_open):
            return first.place
        if typed_command(first) or not await self._services.db.write(self._may_open_thread, first):
            return first.place
        text = next((it.text for it in run if it.text), "")
        # Filtered before it is cut, so that the cut cannot leave half of a secret.
        opening = " ".join(config.pipeline.filters.redact(text[:2000]).split())[:60]
        origin = Origin(platform=self._platform)
        name = await config.pipeline.clear_verbatim(opening, origin) if opening else None
        name = name or await config.pipeline.clear_notice("Conversation", origin)
        return await open_thread(self._adapter, first, name)

    def _may_open_thread(self, tx: Tx, first: Inbound) -> bool:
        """Count a new thread against the sender's rate, and tell whether it is within it.

        A thread opens before its message is counted, so it needs a count of its own.
        """
        settings, who = self._services.node.config.settings, person(self._route, first.sender)
        if not (role := role_of(tx, settings, self._route, first)):
            return False
        limits = limits_for(settings, self._platform, guest=role == "guest")
        opened = counters.count_message(tx, f"threads:{who}", first.at, self._services.clock.now())
        return opened <= limits.messages_per_minute

    def _store(
        self, tx: Tx, batch: list[Inbound], passed: list[Inbound], cursor: tuple[str, str] | None
    ) -> list[tuple[Inbound, str]]:
        """Return the strangers who are due a pairing code."""
        config = self._services.node.config
        settings = config.platform(self._platform)
        pairs = isinstance(settings, BotSettings) and settings.pairing
        now, codes = self._services.clock.now(), []
        route, abilities = self._route, self._adapter.abilities
        for inbound in batch:
            if role := role_of(tx, config.settings, route, inbound):
                entrance = Entrance(config, route, abilities, role)
                if inbound.corrects:
                    accept_edit(tx, entrance, inbound, now)
                elif arrivals.first_sight(tx, route, inbound, now):
                    enqueue(tx, entrance, inbound, now)
                continue
            if inbound.corrects:  # its message has had the refusal
                continue
            who = person(route, inbound.sender)
            if is_blocked(tx, config.settings, who):
                arrivals.first_sight(tx, route, inbound, now)  # or catching up would bring it back
                continue
            log.warning(
                "refused a sender; allowed_users admits them",
                platform=self._platform,
                sender=inbound.sender,
                chat=inbound.place.chat,
            )
            may_ask = pairs and inbound.place.private
            if may_ask and (code := pairing.ask(tx, who, inbound.sender_name, now)):
                codes.append((inbound, code))
        for inbound in passed:  # under another id, as a later part may yet make it wanted
            arrivals.first_sight(tx, self._route, replace(inbound, id=f"past:{inbound.id}"), now)
        if cursor:
            arrivals.move_cursor(tx, self._route, *cursor, now)
        return codes

    async def _offer_code(self, inbound: Inbound, code: str) -> None:
        services, origin = self._services, Origin(platform=self._platform)
        text = await services.node.config.pipeline.clear_notice(PAIRING.format(code=code), origin)
        message = OutboxMessage(new_id(), text, SendOptions(inbound.place, inbound.ref))
        await services.db.write(outbox.post, self._route, "", message, services.clock.now())


def _well_formed(inbound: Inbound) -> Inbound:
    """Repair the lone surrogates in any field of a message, since nothing can store or send one."""
    try:
        msgspec.json.encode(inbound)
    except UnicodeEncodeError:
        return msgspec.convert(repair_surrogates(msgspec.to_builtins(inbound)), Inbound)
    return inbound
