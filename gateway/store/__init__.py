"""What outlives the process, in SQLite or PostgreSQL.

Each module holds the queries of one or two tables, as plain functions of a transaction. A caller
composes them inside `Database.write`, so that several tables change together or not at all. One
set of SQL serves both databases.

| Subject | Modules |
|---|---|
| The databases | `database`, `sqlite`, `postgres`, `opening`, `signals`, `free_space`, `backups` |
| The tables | `schema`, `migration_2_*`, `retention` |
| Accepting work | `arrivals`, `counters`, `edits`, `group_talk`, `posts` |
| Running it | `work`, `inbox`, `claims`, `claim_order`, `parking`, `leases`, `blocked_work` |
| Work for later | `goals`, `jobs`, `job_runs`, `tasks` |
| Waiting for an owner | `approvals`, `reviews`, `review_types`, `review_decisions` |
| Conversations | `sessions`, `history`, `conversations`, `conversation_marks`, `masks` |
| What is remembered | `notes`, `attachments`, `search_*` |
| Sending | `outbox`, `outbox_files`, `unsent_answers`, `transcript`, `live_checks` |
| People | `pairing`, `blocks`, `links`, `link_requests`, `time_zones`, `known_people` |
| Records | `audit`, `ledger`, `erasures`, `reports`, `audit_reports`, `ledger_reports` |

What must always hold:

- A session's row is the lock for everything that belongs to it, and is taken first.
- A query does no I/O of its own and runs no hook, since it may be run again after a failure.
- A signal is only a hint to look at the store. Losing one costs time and never data.
- A released migration in `schema` is never edited.
"""
