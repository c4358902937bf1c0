"""Carries memories and cron jobs into the store, as an owner's notes and jobs."""

import json
import re
import time
from typing import Any

from adapters.settings import BotSettings
from adapters.types import Inbound, Place
from gateway.cli.common import read as read_store
from gateway.cli.common import write
from gateway.cli.setup.hermes import jobs as cron
from gateway.cli.setup.hermes.folders import our_skills
from gateway.cli.setup.hermes.move import Move, mapping
from gateway.config.chat import chat_settings
from gateway.config.settings import Config
from gateway.handlers.tools.memory import MAX_NOTE_CHARS
from gateway.runtime.waking import wake_gateway
from gateway.store import jobs, links, notes, posts, sessions
from gateway.store.database import StoreError, Tx
from gateway.work import access
from hooks.hermes.state import Record
from hooks.surrogates import repair_surrogates

TERMINAL_USER = "terminal:local"
_MEMORIES = ("memories/USER.md", "memories/MEMORY.md")
_JOBS = "cron/jobs.json"
_BEFORE = "imported before"


def exist(move: Move) -> bool:
    return any((move.source / it).exists() for it in (*_MEMORIES, _JOBS))


def carry(move: Move, config: Config) -> None:
    try:
        owners = read_store(config, access.owners, config.settings)
        _carry_memories(move, config, owners)
        skills = our_skills(move)
        for job in _read_jobs(move):
            what = f"job {str(job.get('name') or job.get('id'))[:60]!r}"
            try:
                _carry_job(move, config, owners, skills, job, what)
            except ValueError as why:
                move.left.append(f"{what}: {why}")
    except StoreError as error:
        move.left.append(f"memories and cron jobs: {error}")
    wake_gateway(config.home)


def _carry_memories(move: Move, config: Config, owners: list[str]) -> None:
    """Make Hermes's memories, which everyone shares, notes of the first owner on each platform."""
    entries = (it.strip() for name in _MEMORIES for it in re.split(r"(?m)^ *§ *$", move.text(name)))
    size, record = MAX_NOTE_CHARS, Record(move.home)
    texts = [it[at : at + size] for it in dict.fromkeys(entries) for at in range(0, len(it), size)]
    firsts = {it.partition(":")[0]: it for it in reversed(owners)}
    for keeper in reversed(firsts.values()) if firsts else [TERMINAL_USER]:
        new = [it for it in texts if f"note {keeper} {it}" not in record]
        if added := write(config, _add_notes, keeper, new) if new else 0:
            move.done.append(f"memories, as notes of {keeper}: {added}")
        if added < len(texts):
            move.left.append(f"{len(texts) - added} of the memories for {keeper}: {_BEFORE}")
        for text in new:
            record.add(f"note {keeper} {text}")


def _add_notes(tx: Tx, keeper: str, texts: list[str]) -> int:
    accounts = [it.id for it in links.sharing(links.of_person(tx, keeper), keeper)]
    kept = set(notes.of(tx, keeper, *accounts).values())
    # A note that is younger than a conversation is taken to be in its history, and these are not.
    first = "SELECT min(at) FROM messages WHERE session = ? AND live = 1"
    began = (tx.value(first, it) for it in sessions.private_of(tx, keeper))
    at = min([time.time(), *filter(None, began)])
    new = [it for it in texts if it not in kept]
    for text in new:
        notes.add(tx, keeper, text, at)
    return len(new)


def _read_jobs(move: Move) -> list[dict[str, Any]]:
    try:
        data = json.loads(move.text(_JOBS).strip() or "[]", strict=False)
    except (ValueError, RecursionError):
        data = None
    entries = data.get("jobs", []) if isinstance(data, dict) else data
    if not isinstance(entries, list):
        move.left.append(f"{_JOBS}: it is not JSON with a list of jobs")
        return []
    return [it if isinstance(it, dict) else {"name": it} for it in repair_surrogates(entries)]


def _carry_job(
    move: Move, config: Config, owners: list[str], skills: set[str], job: dict[str, Any], what: str
) -> None:
    record, settings, now = Record(move.home), config.settings, time.time()
    key = f"job {job.get('id') or json.dumps([job.get(it) for it in ('prompt', 'schedule')])}"
    if key in record:
        raise ValueError(_BEFORE)
    text = cron.text_of(job)
    schedule = cron.schedule_of(job, move.zone, now, settings.schedules.min_interval)
    # On Telegram alone, a person's id is also that of the chat with them.
    direct = (it.partition(":") for it in owners if it.startswith("telegram:"))
    fallback = [cron.Destination(platform, user) for platform, _, user in direct][:1]
    chats = cron.destinations(job, move.variables) or fallback
    if not chats:
        raise ValueError("it names no chat, and Hermes has no home channel")
    to = next((it for it in chats if not _fault(config, it)), chats[0])
    if fault := _fault(config, to):
        raise ValueError(fault)
    sender, reasons = _creator(job, to, owners), cron.reasons_to_pause(job, skills)
    is_direct = _is_direct(move, to)

    def add(tx: Tx) -> jobs.Job:
        known = posts.known_place(tx, to.platform, to.chat)
        place = Place(to.chat, to.thread, known.private if known else is_direct)
        is_shared = chat_settings(settings, to.platform, place).shared_session and not place.private
        session = sessions.enter(tx, to.platform, place, "" if is_shared else sender, now)
        creator = Inbound(id="", place=place, sender=sender, text=text, at=now)
        due = schedule.next_after(now) or now
        added = jobs.add(tx, sessions.lock(tx, session), creator, True, schedule, due)
        if reasons:
            jobs.pause(tx, added)
        return added

    number = write(config, add).id
    record.add(key)
    paused = f"; it is paused until /cron resume {number}, since {' and '.join(reasons)}"
    timing = f"{schedule.describe()} in {schedule.zone}"
    move.done.append(f"{what}, as job {number}: {timing}, to {to}{paused * bool(reasons)}")
    move.left += [f"{what} to {it}: a job has one chat" for it in chats if it != to]
    if job.get("model"):
        move.left.append(f"the model of {what}: a job uses that of its chat")


def _fault(config: Config, to: cron.Destination) -> str:
    bot = config.settings.platforms.get(to.platform)
    if not isinstance(bot, BotSettings):
        return f"it writes to {to.platform}, where Sluice has no bot"
    if not bot.configured:
        return f"{to.platform} is not connected; connect it and import again"
    if not to.chat:
        return f"Hermes has no home channel on {to.platform}"
    return "" if bot.chat_id.matches(to.chat) else f"{to} does not name a chat by its id"


def _creator(job: dict[str, Any], to: cron.Destination, owners: list[str]) -> str:
    """Return the owner in whose name the job runs. Nobody else's job may gain an owner's rights."""
    origin = mapping(job.get("origin"))
    author = f"{origin.get('platform')}:{origin['user_id']}" if origin.get("user_id") else ""
    reader = f"telegram:{to.chat}" if to.platform == "telegram" and to.chat.isdigit() else ""
    for person in filter(None, (author, reader)):
        if person not in owners:
            raise ValueError(f"it is for {person}, who is no owner")
    here = [it for it in (reader, author, *owners) if it.startswith(f"{to.platform}:")]
    if not here:
        raise ValueError(f"{to.platform} has no owner; add one and import again")
    return here[0].partition(":")[2]


def _is_direct(move: Move, to: cron.Destination) -> bool:
    """Tell whether a job's destination is a private chat.

    In doubt a chat is a group, so that private notes stay out of it until its owner writes.
    """
    if to.platform in ("telegram", "slack"):
        return to.chat.isdigit() or to.chat.startswith("D")
    try:
        known = json.loads(move.text("channel_directory.json"))["platforms"][to.platform]
        return any(it["type"] == "dm" and it["id"].partition(":$")[0] == to.chat for it in known)
    except (ValueError, LookupError, TypeError, AttributeError):
        return False
