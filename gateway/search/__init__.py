"""One ranked search over conversations, notes, attachments and the operator's documents.

Text is cut into passages (`splitting`), and each passage into terms (`terms`). The database's own
full-text index says which passages hold a term, and `ranking` does the rest, so both databases give
the same answer. `conversations` and `files` each bring their part of the index up to date, search
it, and word the passages that `selection` finds room for.

What must always hold:

- A turn indexes nothing. A search first indexes whatever its own scope lacks, and `background`
  only keeps that remainder small.
- A search names its sources, and a passage from any other is dropped before it is ranked.
- The index holds no word, only hashes that are salted for each owner. So a look-up reads nobody
  else's entries, and a deleted entry that the database has not yet overwritten spells nothing.
- Indexing goes in small commits that any node can continue, and that do no harm if made twice.
- Only `background` and `places` are imported before there is something to index or find.
"""
