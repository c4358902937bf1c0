"""Puts hooks, the agent and adapters together into a bot that runs for months.

A message is committed to the inbox, claimed by a worker and run by its handler. What that says is
committed to the outbox, and delivered from there. The folders are layers in that order, which
`docs/architecture.md` lists, and `app` assembles them.

The store is the only state that matters. A process can be killed at any moment, and another goes on
from what was committed.
"""
