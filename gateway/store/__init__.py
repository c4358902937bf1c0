"""What outlives the process. Queries are plain functions of a `Tx`, for SQLite and PostgreSQL."""
