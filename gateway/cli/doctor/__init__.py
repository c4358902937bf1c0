"""`sluice doctor`, whose checks `sluice setup` uses too.

A check is an asynchronous generator of findings, and each module here has those of one subject.
`examining` runs them. None makes the home folder or migrates the store, except with `--live`.
"""

import asyncio
import os
import time
from collections.abc import Mapping
from functools import partial

import click

from agent.settings import ModelEntry
from gateway.cli.doctor.chats import check_review_chat, check_triggers
from gateway.cli.doctor.config import check_config
from gateway.cli.doctor.examining import Examination, error, examine, show
from gateway.cli.doctor.hooks import activate_despite_faults, check_hooks_and_tools
from gateway.cli.doctor.model import SampleTurn, check_model
from gateway.cli.doctor.platforms import check_bot
from gateway.cli.doctor.prices import check_prices
from gateway.cli.doctor.store import check_store
from gateway.config import ConfigError, default_home, load_config
from gateway.config.platforms import connected_bots
from gateway.config.settings import Config, Settings
from gateway.store.opening import FILE

__all__ = [
    "SampleTurn",
    "activate_despite_faults",
    "check_bot",
    "check_hooks_and_tools",
    "examine",
    "examine_models",
]

# Times as long, since a model on a CPU has to load, and then to read every tool's schema.
MODEL_PATIENCE, EMBEDDED_PATIENCE = 6, 30


@click.command()
@click.option("--live", is_flag=True, help="Instead, prove each bot in its owner's chat.")
def doctor(live: bool) -> None:
    """Check the config, store, model, bots, hooks and tools, and say how to fix what fails."""
    try:
        config = load_config(unfinished=True)
    except ConfigError as broken:
        config = Config(default_home(), Settings(), frozenset())
        fix = "Correct it and run this again: the other checks need the config."
        show(config, error(str(broken), fix))
        if os.path.exists(config.home / FILE):  # noqa: PTH110 - Path.exists may raise
            examine(config, {"The store": check_store})
        raise SystemExit(1) from None
    checks: dict[str, Examination] = {"The config": check_config, "The store": check_store}
    for name in connected_bots(config.settings.platforms):
        checks[name.title()] = partial(check_bot, name)
    if live:
        from gateway.cli.doctor import live_check

        until = time.time() + live_check.SECONDS
        well = examine(config, checks)
        well &= asyncio.run(live_check.check_live(config, until, partial(show, config)))
        raise SystemExit(int(not well))
    if config.settings.review.chat:
        checks["The review chat"] = check_review_chat
    if config.settings.triggers:
        checks["A trigger"] = check_triggers
    checks["The prices"] = check_prices
    # Apart, since importing the operator's code would use up the time of the others.
    samples = [SampleTurn()]
    well = examine(config, checks)
    well &= examine(
        config, {"A hook or tool": partial(check_hooks_and_tools, sampled=samples.append)}
    )
    main, judge = config.settings.model, config.settings.goals.judge
    models = {
        f"Model {number}, {entry.name},": (entry, samples[-1])
        for number, entry in enumerate((main, *main.fallbacks), 1)
    }
    if isinstance(judge, ModelEntry):
        models["The judge"] = judge, SampleTurn()
    if not examine_models(config, models) & well:
        raise SystemExit(1)


def examine_models(config: Config, models: Mapping[str, tuple[ModelEntry, SampleTurn]]) -> bool:
    def check(entry: ModelEntry, sample: SampleTurn) -> Examination:
        return lambda _: check_model(entry, sample)

    embedded = any(entry.provider == "local" for entry, _ in models.values())
    patience = EMBEDDED_PATIENCE if embedded else MODEL_PATIENCE
    return examine(config, {subject: check(*it) for subject, it in models.items()}, patience)
