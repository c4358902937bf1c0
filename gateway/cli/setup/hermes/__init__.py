"""Copies what a Hermes Agent home has and Sluice's lacks, and names the rest.

`settings` carries the config and keys, with `model` and `bots` for those parts. `folders` carries
the plugins and skills, and `records` the memories and the jobs that `jobs` reads. Each takes its
part out of a `Move`, so the rest is what was left.

Hermes's home is only read, nothing of Sluice's is overwritten, and a second run adds nothing twice.
"""

import os

import click

from gateway.cli.setup.hermes import folders, records, settings
from gateway.cli.setup.hermes.move import Move
from gateway.config import load_config
from gateway.config.settings import Config
from gateway.work import access
from hooks.hermes.state import hermes_home

_SIGNS = ("config.yaml", ".env", "plugins", "SOUL.md", "memories", "skills", "cron")


def offer_import(config: Config) -> Move | None:
    """Import if the user agrees. Return the move if a part of it has to wait for an owner."""
    source = hermes_home()
    if not any(os.access(source / it, os.R_OK) for it in _SIGNS) or source.samefile(config.home):
        return None
    question = f"Import settings, keys and plugins from Hermes Agent in {source}?"
    click.echo("Found a Hermes Agent home. Its SOUL.md, memories, skills and jobs can come too.")
    if not click.confirm(question, default=not (config.home / "config.yaml").exists()):
        return None
    move = Move(source, config)
    settings.carry_keys(move)
    settings.carry_settings(move)
    folders.carry_plugins(move)
    folders.carry_skills(move)
    config = load_config(config.home, unfinished=True)
    has_records = records.exist(move)
    waits = has_records and not access.listed_owners(config.settings)
    if has_records and not waits:
        records.carry(move, config)
    move.leave_the_rest()
    move.report()
    if waits:
        click.echo("Memories and cron jobs follow below, once it is known whose they are.")
    click.echo("Stop Hermes before you go on, since two programs cannot share a bot.")
    return move if waits else None


def finish_import(move: Move, config: Config) -> None:
    click.secho("\nMemories and cron jobs", bold=True)
    records.carry(move, config)
    move.report()
