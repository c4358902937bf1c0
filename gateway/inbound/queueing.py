"""Turns an admitted message into work, within the limits. It all runs in one transaction."""

from msgspec.structs import replace

from adapters.base import Abilities
from adapters.types import Inbound, Limit, TurnEnd
from gateway.config.active import ActiveConfig
from gateway.handlers import commands
from gateway.store import counters, inbox, outbox, parking, sessions
from gateway.store.database import Tx
from gateway.store.sessions import person, platform_of
from gateway.store.work import Command, UserMessage

GATHER_SECONDS = 0.8  # how long a part of an album or of a split message waits for the next
PARTS_SECONDS = 3  # parts that were written further apart are separate messages
MAX_ATTACHMENTS = 20
REFUSALS_A_MINUTE = 3  # a flood of refusals would be a flood too


def enqueue(
    tx: Tx, config: ActiveConfig, route: str, abilities: Abilities, inbound: Inbound, now: float
) -> None:
    place, typed = inbound.place, commands.parse(inbound.text)
    chat = config.chat(platform_of(route), place)
    member = "" if chat.shared_session and not place.private else inbound.sender
    session = sessions.enter(tx, route, place, member, now)
    command = commands.table(config).get(typed[0]) if typed else None
    urgent = bool(typed) and (command is None or command.urgent)
    due = now + GATHER_SECONDS if inbound.more_follows and not typed else 0
    if not urgent and _gather(tx, config, session, None if typed else inbound, due):
        return
    if refusal := _refusal(tx, config, route, session, inbound, urgent, now):
        _refuse(tx, session, abilities, inbound, *refusal, now)
    elif typed:
        overtakes = bool(command and command.overtakes)
        inbox.add(tx, session, route, Command(inbound), now, urgent=urgent, overtakes=overtakes)
    else:
        inbox.add(tx, session, route, UserMessage(inbound), now, due=due)
        if chat.busy == "interrupt":  # a parked turn has no worker to notice the follow-up
            parking.wake(tx, session)


def _gather(tx: Tx, config: ActiveConfig, session: str, part: Inbound | None, due: float) -> bool:
    """Release the message that waits for more parts, and join `part` to it if that is one."""
    waiting = inbox.end_gathering(tx, session)
    if part is None or waiting is None or (first := waiting.item.author).sender != part.sender:
        return False
    text = "\n".join(filter(None, (first.text, part.text)))
    attachments = first.attachments + part.attachments
    too_long = len(text) > config.settings.limits.message_chars
    if too_long or len(attachments) > MAX_ATTACHMENTS or part.at - first.at > PARTS_SECONDS:
        return False
    whole = replace(first, text=text, attachments=attachments, at=part.at)
    inbox.rewrite(tx, waiting, UserMessage(whole), due)
    return True


def _refusal(
    tx: Tx,
    config: ActiveConfig,
    route: str,
    session: str,
    inbound: Inbound,
    urgent: bool,
    now: float,
) -> tuple[str, Limit] | None:
    """Why the message is not taken, and which of the limits on pace that is."""
    limits = config.settings.limits
    if len(inbound.text) > limits.message_chars:
        return f"That message is too long: the limit is {limits.message_chars:,} characters.", ""
    if inbox.depth(tx, session, urgent=urgent) >= limits.queued_messages:
        why = f"That message was skipped: {limits.queued_messages:,} are already waiting."
        return why, "messages"
    sent = counters.count_message(tx, person(route, inbound.sender), inbound.at, now)
    if sent > limits.messages_per_minute and inbound.text != "/stop":
        why = f"You are over the limit of {limits.messages_per_minute} messages a minute."
        return f"{why} Those past it are skipped, so please wait and send them again.", "messages"
    return None


def _refuse(
    tx: Tx,
    session_id: str,
    abilities: Abilities,
    inbound: Inbound,
    why: str,
    limit: Limit,
    now: float,
) -> None:
    """A local reader waits for the end of each message, so it is told of every refusal."""
    session = sessions.lock(tx, session_id)
    end = TurnEnd(inbox.has_work(tx, session_id), limit=limit) if abilities.local else None
    refused = f"refused:{person(session.route, inbound.sender)}"
    if end or counters.count_message(tx, refused, now, now) <= REFUSALS_A_MINUTE:
        outbox.post_notice(tx, session, why, now, reply_to=inbound.ref, end=end)
