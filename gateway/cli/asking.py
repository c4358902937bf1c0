"""Lets `policy` gates ask a model from a command that runs without a gateway."""

import asyncio
import time
from functools import partial

import click

from agent.asking import ask_whole
from agent.messages import Meter
from agent.prices import Prices
from agent.providers import Model
from gateway.cli.common import write
from gateway.config.settings import Config
from gateway.runtime.http_client import client_session
from gateway.store import ledger
from hooks.filters import Filters
from hooks.pipeline import Pipeline


def lend_models(config: Config, pipeline: Pipeline) -> Meter:
    """Give the pipeline the config's models, and return the meter that gets their tokens.

    When the command ends, the calls go into the ledger as the bot's own.
    """
    meter = Meter()
    click.get_current_context().call_on_close(partial(_record, config, meter))
    pipeline.use_model(partial(_ask, config, pipeline.filters, meter))
    return meter


def _record(config: Config, meter: Meter) -> None:
    if meter.calls:
        from gateway.work.spending import priced

        entries = asyncio.run(priced(meter, Prices(), config.settings, time.time()))
        write(config, ledger.record, ledger.Payer(), entries)


async def _ask(
    config: Config, filters: Filters, meter: Meter, name: str, system: str, prompt: str
) -> str:
    async with client_session() as http:
        model = Model(config.settings.model.named(name), http, filters).metered(meter)
        return await ask_whole(model, system, prompt)
