"""Turns an admitted message into work, within the limits. It all runs in one transaction."""

from functools import partial

from msgspec import Struct

from adapters.base import Abilities
from adapters.types import Inbound, Limit, Role, TurnEnd
from gateway.config.active import ActiveConfig
from gateway.config.limits import PersonLimits, limits_for
from gateway.handlers import commands
from gateway.handlers.parts import count_characters, join, parts_of
from gateway.store import counters, inbox, live_checks, outbox, parking, sessions, transcript
from gateway.store.database import Tx
from gateway.store.sessions import new_id, person, platform_of
from gateway.store.signals import MessageWaits
from gateway.store.work import Command, UserMessage, Work
from gateway.work import refusals

GATHER_SECONDS = 0.8  # how long a forward, or a part of an album or a text, waits for the next
PARTS_SECONDS = 3  # parts that were written further apart are separate messages
MAX_ATTACHMENTS = 20
MAX_PARTS = 101  # Telegram forwards up to 100 messages at once, with a comment
SPARE_STOPS = 3  # past the limit of a minute; each is answered, so they too must be few
UNREAD = "A command takes no file, so I have not read that one. Send it in a message of its own."


class Entrance(Struct, frozen=True):
    """Where an admitted sender's message comes in, and with what role."""

    config: ActiveConfig
    route: str
    abilities: Abilities
    role: Role

    @property
    def limits(self) -> PersonLimits:
        return limits_for(self.config.settings, platform_of(self.route), guest=self.role == "guest")


def enqueue(tx: Tx, entrance: Entrance, inbound: Inbound, now: float) -> None:
    config, route, limits = entrance.config, entrance.route, entrance.limits
    if live_checks.take_answer(tx, route, inbound):
        return
    typed, session = typed_command(inbound), enter_session(tx, config, route, inbound, now)
    command = commands.table(config).get(typed[0]) if typed else None
    urgent = bool(typed) and (command is None or command.urgent)
    turn, ahead = new_id(), inbox.depth(tx, session, urgent=urgent)
    if ahead and not urgent and _gather(tx, limits, session, None if typed else inbound, now):
        return
    if refusal := _refusal(tx, limits, person(route, inbound.sender), inbound, ahead, now):
        refuse(tx, entrance, session, inbound, *refusal, now)
        return
    add = partial(inbox.add, tx, session, route, now=now, turn=turn)
    if typed:
        add(Command(inbound), urgent=urgent, overtakes=bool(command and command.overtakes))
        if inbound.attachments:
            here = sessions.lock(tx, session)
            outbox.post_notice(tx, here, UNREAD, now, reply_to=inbound.ref, sender=inbound.sender)
    else:
        add(UserMessage(inbound), due=now + GATHER_SECONDS if inbound.more_follows else 0)
        if config.chat(platform_of(route), inbound.place).busy == "interrupt":
            parking.wake(tx, session)  # a parked turn has no worker to notice the follow-up
    if ahead and not urgent:
        first = inbox.first_turn(tx, session)
        parking.wake_turn(tx, session, first)  # if it waits for its tasks, it makes way
        if entrance.abilities.reactions and inbound.ref:
            tx.signal(MessageWaits(route, inbound.place, inbound.ref, session, turn, first))


def typed_command(inbound: Inbound) -> tuple[str, str] | None:
    """Return the name and arguments of the command that the sender has just typed, if any."""
    return None if inbound.forwards or inbound.corrects else commands.parse(inbound.text)


def enter_session(tx: Tx, config: ActiveConfig, route: str, inbound: Inbound, now: float) -> str:
    """Lock the session that the message belongs to, and return its id."""
    place = inbound.place
    is_shared = config.chat(platform_of(route), place).shared_session and not place.private
    return sessions.enter_as(tx, route, inbound, "" if is_shared else inbound.sender, now)


def too_long(limits: PersonLimits, inbound: Inbound) -> str:
    """Return the notice for a message that is over the limit, or else ""."""
    limit = limits.message_chars
    notice = f"That message is too long: the limit is {limit:,} characters."
    return notice if count_characters(inbound) > limit else ""


def _gather(tx: Tx, limits: PersonLimits, session: str, part: Inbound | None, now: float) -> bool:
    """Release the message that waits for more parts, and join `part` to it if that is one."""
    waiting = inbox.end_gathering(tx, session)
    if part is None or (work := waiting or _other_half(tx, session, part)) is None:
        return False
    first = work.item.author
    parts = (*parts_of(first), part)
    whole = join(parts)
    files = len(whole.attachments) + sum(len(it.attachments) for it in whole.forwards)
    fits = files <= MAX_ATTACHMENTS and len(parts) <= MAX_PARTS and not too_long(limits, whole)
    in_one_go = first.sender == part.sender and part.at - first.at <= PARTS_SECONDS
    if not (fits and in_one_go) or len({it.quote for it in parts} - {""}) > 1:
        return False
    waits = part.more_follows or work.started  # for the next part, or for its worker to let go
    inbox.rewrite(tx, work, UserMessage(whole), now + GATHER_SECONDS if waits else 0)
    return True


def _other_half(tx: Tx, session: str, part: Inbound) -> Work | None:
    """Find the comment that came before a forward, or the forward that came before a comment.

    Nothing tells that a forward will follow a text, and waiting to see would slow every answer.
    So the comment's turn may have begun, and can be joined as long as it has committed nothing.
    """
    work = inbox.newest(tx, session)
    if work is None or work.progress or work.stopped or not isinstance(work.item, UserMessage):
        return None
    first = work.item.inbound
    belongs = (part.text and not first.text) if first.forwards else part.forwards
    return work if belongs and not work.item.additions else None


def _refusal(
    tx: Tx, limits: PersonLimits, who: str, inbound: Inbound, ahead: int, now: float
) -> tuple[str, Limit] | None:
    """Why the message is not taken, and which of the limits on pace that is."""
    if why := too_long(limits, inbound):
        return why, ""
    if ahead >= limits.queued_messages:
        why = f"That message was skipped: {limits.queued_messages:,} are already waiting."
        return why, "messages"
    is_over = counters.count_message(tx, who, inbound.at, now) > limits.messages_per_minute
    if is_over and inbound.text == "/stop":
        is_over = counters.count_message(tx, f"stop:{who}", inbound.at, now) > SPARE_STOPS
    if is_over:
        why = f"You are over the limit of {limits.messages_per_minute} messages a minute."
        return f"{why} Those past it are skipped, so please wait and send them again.", "messages"
    return None


def refuse(
    tx: Tx,
    entrance: Entrance,
    session_id: str,
    inbound: Inbound,
    why: str,
    limit: Limit,
    now: float,
) -> None:
    """Tell the sender why a message is refused, unless too many such notices have gone out.

    A local reader waits for the end of each message, so it is told of every refusal.
    """
    session = sessions.lock(tx, session_id)
    end = TurnEnd(inbox.has_work(tx, session_id), limit=limit) if entrance.abilities.local else None
    settings, guest = entrance.config.settings, entrance.role == "guest"
    if end or refusals.may_tell(tx, settings, session, inbound.sender, now, guest=guest):
        transcript.add_skipped(tx, session_id, new_id(), inbound, now)
        outbox.post_notice(
            tx, session, why, now, reply_to=inbound.ref, sender=inbound.sender, end=end
        )
