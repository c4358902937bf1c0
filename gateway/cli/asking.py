"""Lets `policy` gates ask a model from a command that runs without a gateway."""

from functools import partial

from agent.asking import ask_whole
from agent.messages import Meter
from agent.providers import Model
from gateway.config.settings import Config
from gateway.runtime.http_client import client_session
from hooks.filters import Filters
from hooks.pipeline import Pipeline


def lend_models(config: Config, pipeline: Pipeline) -> Meter:
    """Give the pipeline the config's models, and return the meter that gets their tokens."""
    meter = Meter()
    pipeline.use_model(partial(_ask, config, pipeline.filters, meter))
    return meter


async def _ask(
    config: Config, filters: Filters, meter: Meter, name: str, system: str, prompt: str
) -> str:
    async with client_session() as http:
        model = Model(config.settings.model.named(name), http, filters).metered(meter)
        return await ask_whole(model, system, prompt)
