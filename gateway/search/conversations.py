"""Searches past conversations and notes."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby
from zoneinfo import ZoneInfo

from gateway.search import conversation_index, dates, indexing, question, ranking, selection
from gateway.search.conversation_index import GAP
from gateway.search.selection import PassageRun, ResultEntry
from gateway.store import conversation_marks, notes, search_backlog, search_sources
from gateway.store.database import Database, Tx

# A reply is nearer to a message than what came before it, and every second one has its speaker.
SPREAD = {
    **{sign * distance: 0.035 for sign in (-1, 1) for distance in range(5, GAP + 1)},
    **{sign * distance: 0.075 for sign in (-1, 1) for distance in (3, 4)},
    -2: 0.15,
    -1: 0.2,
    1: 0.3,
    2: 0.24,
}


@dataclass(frozen=True, slots=True)
class Scope:
    """All that one search may read."""

    sessions: Sequence[str]
    keepers: Sequence[str]  # of notes
    turn: str  # the one that asks, which is left out


@dataclass(frozen=True, slots=True)
class Recalled:
    """What a search found, and what in it is untrusted."""

    result: ResultEntry
    is_marked: bool  # some of it is from a marked conversation
    has_notes: bool


async def search(
    db: Database, scope: Scope, text: str, now: float, zone: str, timeout: float
) -> Recalled:
    """Bring the scope's part of the index up to date, and search it."""
    asked = question.parse(text, dates.named_in(text, datetime.fromtimestamp(now, ZoneInfo(zone))))
    go_on = indexing.within(timeout)
    behind, notes_are_due = await db.read(
        lambda tx: (
            search_backlog.behind(tx, scope.sessions, scope.turn),
            bool(search_backlog.notes(tx, scope.keepers, 1)),
        )
    )
    while notes_are_due and await go_on():
        notes_are_due = await db.write(conversation_index.add_notes, scope.keepers, now)
    is_whole = not notes_are_due
    for session in behind:
        is_whole &= await conversation_index.add_messages(db, session, now, go_on, scope.turn)
    return await db.read(_search, scope, asked, ZoneInfo(zone), is_whole)


def _search(
    tx: Tx, scope: Scope, asked: question.Question, zone: ZoneInfo, is_whole: bool
) -> Recalled:
    said = search_sources.of_sessions(tx, scope.sessions)
    sources = {it.id: it for it in (*said, *search_sources.owned_by(tx, "note", scope.keepers))}
    ranked = ranking.rank(tx, [*sources.values()], asked, SPREAD)
    ranked = [it for it in ranked if it.passage.turn != scope.turn]
    saved = notes.dates(tx, [n for it in ranked if (n := sources[it.passage.source].note)])

    def entry(run: PassageRun) -> ResultEntry:
        if number := sources[run[0].passage.source].note:
            text = "".join(it.passage.text for it in run)
            return {"when": _when(saved[number], zone), "note": number, "text": text}
        best = max(run, key=lambda it: it.score).passage
        return {"when": _when(best.at or 0, zone), "text": _transcript(run)}

    runs, result = selection.select(ranked, entry, is_whole)
    shown = [(sources[it.passage.source], it.passage.turn) for run in runs for it in run]
    turns = {(source.session, turn) for source, turn in shown if source.session and turn}
    is_marked = conversation_marks.covers_any(tx, turns)
    return Recalled(result, is_marked, any(source.note for source, _ in shown))


def _transcript(run: PassageRun) -> str:
    messages = [
        [it.passage for it in same] for _, same in groupby(run, lambda it: it.passage.message)
    ]
    return "\n".join(
        f"{parts[0].role}: {''.join(it.text for it in parts).strip()}" for parts in messages
    )


def _when(moment: float, zone: ZoneInfo) -> str:
    return f"{datetime.fromtimestamp(moment, zone):%a %Y-%m-%d %H:%M}"
