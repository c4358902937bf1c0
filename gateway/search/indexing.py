"""What the indexing of messages, notes and files has in common."""

import time
from collections.abc import Awaitable, Callable, Iterable

from gateway.search import terms
from gateway.search.splitting import Piece
from gateway.store.search_sources import IndexedSource, NewPassage

PATIENCE = 0.75  # of a tool's time, which a search may spend on indexing before it answers
BATCH_PASSAGES = 40

GoOn = Callable[[], Awaitable[bool]]  # asked before each commit; it may wait, or end the work


def within(timeout: float) -> GoOn:
    """Return a `GoOn` that ends the work in time for a tool with this timeout to answer."""
    deadline = time.monotonic() + timeout * PATIENCE

    async def go_on() -> bool:
        return time.monotonic() < deadline

    return go_on


def passages(
    source: IndexedSource, numbered: Iterable[tuple[int, Piece]], title: str = ""
) -> list[NewPassage]:
    """Make entries of a note's or file's pieces. The words of `title` count as part of each."""
    made = []
    for position, it in numbered:
        found = terms.passage_terms(f"{title}\n{it.label}\n{it.header}\n{it.text}")
        tokens, chars = terms.tokens(found, source.salt), len(it.text)
        made.append(NewPassage(position, tokens, chars, None, 0, it.label, it.header, it.text))
    return made
