"""What outlives the process, in SQLite or PostgreSQL.

Each module holds the queries of one or two tables, as plain functions of a transaction. A caller
composes them inside `Database.write`, so that several tables change together or not at all. One
set of SQL serves both databases.

What must always hold:

- A session's row is the lock for everything that belongs to it, and is taken first.
- A query does no I/O of its own and runs no hook, since it may be run again after a failure.
- A signal is only a hint to look at the store. Losing one costs time and never data.
- A released migration in `schema` is never edited.
"""
