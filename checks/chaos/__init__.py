"""Kills the gateway at random moments under load and faults, then reads what the chats show.

Beside the ordinary chats run scenarios, such as answers and calls that wait for an owner.

One node runs on SQLite. Several run on PostgreSQL, and are also frozen past their lease and left
without their database. The seed fixes the messages and the plan of blows; the machine's timing
still varies where each one lands.
"""
