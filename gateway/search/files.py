"""Indexes and searches the operator's documents and people's attachments."""

import asyncio
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path, PurePath

import structlog

from agent.documents.parts import Unreadable
from gateway.config.settings import Config
from gateway.schedule import DAY
from gateway.search import indexing, question, ranking, selection
from gateway.search.folders import Folders, Listing
from gateway.search.selection import PassageRun, ResultEntry
from gateway.store import search_sources
from gateway.store.database import Database, Tx
from gateway.store.search_sources import IndexedSource, NewPassage, SourceOrigin
from gateway.store.sessions import folder_name

log = structlog.get_logger()
SPREAD = {-1: 0.1, 1: 0.12}
RETRY_SECONDS = 3600  # after which a file that could not be read is tried again


async def search(
    db: Database,
    config: Config,
    people: Sequence[str],
    sessions: Sequence[str],
    text: str,
    now: float,
) -> ResultEntry:
    """Search `documents/` as it is now, and what `people` sent in `sessions`."""
    asked = question.parse(text)
    go_on = indexing.within(config.settings.tools.timeout)
    folders = await asyncio.to_thread(Folders, config)

    def indexed(tx: Tx) -> list[IndexedSource]:
        sent = search_sources.owned_by(tx, "attachment", [*map(folder_name, people)])
        documents = search_sources.owned_by(tx, "document", [folders.documents_owner])
        return [*documents, *(it for it in sent if it.session in sessions)]

    # The store is read first, so that what is indexed meanwhile is not taken for gone.
    known = await db.read(indexed)
    files = await asyncio.to_thread(
        lambda: folders.attachments(people, sessions) | folders.documents().files
    )
    is_whole = True
    for origin in _due(files, known, now):
        is_whole &= await _index(db, folders, origin, files[origin], now, go_on)
    await _remove(db, _outdated(known, files), go_on)
    return await db.read(lambda tx: _search(tx, _current(indexed(tx), files), asked, is_whole))


async def follow(db: Database, config: Config, now: float, go_on: indexing.GoOn) -> Listing:
    """Index new documents and what searches have left half done, and drop what has gone."""
    folders = await asyncio.to_thread(Folders, config)
    known = await db.read(search_sources.owned_by, "document", [folders.documents_owner])
    sent = await db.read(search_sources.attachments)
    listing = await asyncio.to_thread(folders.documents)
    kept = await asyncio.to_thread(folders.still_kept, sent)
    gone = await db.write(search_sources.abandoned, folders.documents_owner, now, DAY)
    files = kept | listing.files
    await _remove(db, [*gone, *_outdated([*known, *sent], files)], go_on)
    for origin in (*_due(listing.files, known, now), *(it for it in sent if not it.finished)):
        if origin in files:
            await _index(db, folders, origin, files[origin], now, go_on)
    return listing


def _identity(origin: SourceOrigin) -> tuple[str, str, str]:
    return origin.owner, origin.name, origin.version


def _current(
    sources: Iterable[IndexedSource], files: Iterable[SourceOrigin]
) -> list[IndexedSource]:
    present = set(map(_identity, files))
    return [it for it in sources if _identity(it) in present]


def _outdated(
    sources: Sequence[IndexedSource], files: Iterable[SourceOrigin]
) -> set[IndexedSource]:
    return set(sources).difference(_current(sources, files))


def _due(
    files: Iterable[SourceOrigin], sources: Sequence[IndexedSource], now: float
) -> list[SourceOrigin]:
    """Return the files to index, with those that failed a while ago, perhaps for want of time."""
    done = {
        _identity(it)
        for it in sources
        if it.finished and not (it.problem and it.finished < now - RETRY_SECONDS)
    }
    return [it for it in files if _identity(it) not in done]


async def _index(
    db: Database,
    folders: Folders,
    origin: SourceOrigin,
    path: Path,
    now: float,
    go_on: indexing.GoOn,
) -> bool:
    """Index a file from where it was left. Return False if `go_on` ended that early."""
    if not await go_on():
        return False
    if (source := await db.write(search_sources.begin, origin, now)) is None:
        return True
    title, problem = str(PurePath(_name(source)).with_suffix("")), ""
    numbered = islice(enumerate(folders.read(origin, path)), source.next_position, None)

    def next_batch() -> list[NewPassage]:
        return indexing.passages(source, islice(numbered, indexing.BATCH_PASSAGES), title)

    try:
        while batch := await asyncio.to_thread(next_batch):
            if not (await go_on() and await db.write(search_sources.add_text, source, batch)):
                return False
    except Unreadable as why:
        problem = str(why)
        # The sender of an attachment was told when it came.
        if origin.kind == "document" and problem != source.problem:
            report_unreadable(origin.name, problem)
    await db.write(search_sources.finish, source, problem, now)
    return True


async def _remove(db: Database, sources: Iterable[IndexedSource], go_on: indexing.GoOn) -> None:
    for source in sources:
        while await go_on() and await db.write(search_sources.remove_some, source):
            pass


def report_unreadable(name: str, why: str) -> None:
    log.warning("a document cannot be searched", file=f"documents/{name}", reason=why)


def _search(
    tx: Tx, sources: Sequence[IndexedSource], asked: question.Question, is_whole: bool
) -> ResultEntry:
    by_id = {it.id: it for it in sources}

    def entry(run: PassageRun) -> ResultEntry:
        first = run[0].passage
        source = by_id[first.source]
        text = "".join(it.passage.text for it in run).strip()
        fields = {
            "file" if source.kind == "document" else "attachment": _name(source),
            "where": first.label,
            "text": f"{first.header}\n{text}".lstrip(),
        }
        return {key: value for key, value in fields.items() if value}

    return selection.select(ranking.rank(tx, sources, asked, SPREAD), entry, is_whole)[1]


def _name(source: IndexedSource) -> str:
    """Return a file's name, without the session's folder that an attachment has in the index."""
    return source.name if source.kind == "document" else PurePath(source.name).name
