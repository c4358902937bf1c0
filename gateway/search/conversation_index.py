"""Indexes messages and notes."""

import asyncio
from collections.abc import Sequence

from gateway.search import cues, dates, indexing, splitting, terms
from gateway.store import search_backlog, search_sources
from gateway.store.database import Database, Row, Tx
from gateway.store.search_sources import IndexedSource, NewPassage, SourceOrigin
from gateway.store.sessions import Session, person

GAP = 8  # positions left empty between sittings, so that none lends another its words
PAUSE_SECONDS = 3 * 3600  # that end a sitting
OPENING_PASSAGES = 3
BATCH_MESSAGES = 100


async def add_messages(
    db: Database, session: Session, now: float, go_on: indexing.GoOn, except_turn: str = ""
) -> bool:
    """Index a session's new messages. Return False if `go_on` ended that early."""
    owner = person(session.route, session.member) if session.place.private else session.id
    origin = SourceOrigin("conversation", owner, session.id, session=session.id)
    while await go_on():
        source, rows = await db.read(_next_messages, session, except_turn)
        if source is None:
            if await db.write(search_sources.begin, origin, now) is None:
                return True
            continue
        if not rows or rows[-1]["id"] <= source.last_message:
            return True
        passages, last = await asyncio.to_thread(_passages, source, rows)
        if not await go_on():  # a turn may have begun meanwhile
            break
        added = await db.write(search_sources.add_messages, source, passages, last)
        if added and last == rows[-1]["id"] and len(rows) < BATCH_MESSAGES:
            return True
    return False


def _next_messages(
    tx: Tx, session: Session, except_turn: str
) -> tuple[IndexedSource | None, list[Row]]:
    """Return a session's source in the index, and its next batch of messages.

    The rows begin with the last that is indexed, which shows whether a sitting goes on.
    """
    for source in search_sources.of_sessions(tx, [session.id]):
        rows = search_backlog.messages_from(tx, session, source.last_message, BATCH_MESSAGES)
        # Until the asking turn has ended, it is not known what its answer will rest on.
        while len(rows) < BATCH_MESSAGES and rows and rows[-1]["turn"] == except_turn:
            rows.pop()
        return source, rows
    return None, []


def _passages(source: IndexedSource, rows: Sequence[Row]) -> tuple[list[NewPassage], int]:
    """Return one commit's worth of passages, and the id of the last message that they cover."""
    passages: list[NewPassage] = []
    position, previous = source.next_position, rows[0]
    opening_ends = OPENING_PASSAGES
    for row in rows:
        paused = row["at"] - previous["at"] > PAUSE_SECONDS
        if paused or row["conversation"] != previous["conversation"]:
            position += GAP
            opening_ends = position + OPENING_PASSAGES
        previous, text = row, row["text"]
        if row["id"] <= source.last_message or not text.strip():
            continue
        about = {*dates.terms_of(row["at"]), *cues.of_message(text, row["role"], row["searched"])}
        for start, end in splitting.spans(text):
            own = text[start:end]
            found = terms.passage_terms(own) | cues.of_passage(own, end == len(text)) | about
            if position < opening_ends:
                found.add(cues.OPENS)
            tokens = terms.tokens(found, source.salt)
            passages.append(NewPassage(position, tokens, len(own), row["id"], start))
            position += 1
        if len(passages) >= BATCH_MESSAGES:
            break
    return passages, previous["id"]


def add_notes(tx: Tx, keepers: Sequence[str], now: float) -> bool:
    """Index some of the notes that are new or corrected. Return whether more may be left.

    They are read in the commit that indexes them, so that no correction comes in between.
    """
    room = indexing.BATCH_PASSAGES
    for row in search_backlog.notes(tx, keepers, room, locking=True):
        origin = SourceOrigin("note", row["keeper"], f"note {row['id']}", note=row["id"])
        if source := search_sources.begin(tx, origin, now):
            texts = [row["text"][start:end] for start, end in splitting.spans(row["text"])]
            pieces = enumerate(splitting.Piece("", "", text) for text in texts)
            search_sources.add_text(tx, source, indexing.passages(source, pieces))
            room -= len(texts)
        if room <= 0:
            return True
    return False
