"""Exports and erases all that is kept about one person.

`tables` says of every table which rows are a person's, and what becomes of them. Their own sessions
go whole. From a session that others go on using, `other_sessions` takes their turns, and
`redaction` takes them out of the texts that stay.

What must always hold:

- An erasure is recorded before anything is deleted, and so is whatever it learns from rows that it
  deletes. Every step can be repeated, so any process can carry it on after a crash.
- A step is one short transaction, which locks the erasure's row and then one session at most.
- No work that has read their words commits afterwards. Theirs is withdrawn, and other people's
  loses its claim and goes on from the store.
- Blocks, limits and totals of cost stay as they are.
"""
