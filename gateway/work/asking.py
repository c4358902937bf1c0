"""Lets `policy` gates ask a model, and counts the tokens that no commit will."""

from agent.asking import ask_whole
from agent.messages import Meter
from gateway.services import Services
from gateway.store import counters
from gateway.work.context import WorkContext


async def ask_for_work(context: WorkContext, name: str, system: str, prompt: str) -> str:
    """Ask on behalf of a piece of work, whose meter gets the tokens."""
    try:
        return await ask_whole(context.model(name), system, prompt)
    finally:
        if context.claim.released:  # a passive gate outlasts its work
            await count_rest(context.services, context.person, context.meter)


async def ask_for_bot(services: Services, name: str, system: str, prompt: str) -> str:
    """Ask about a text of no work, such as delivery's own notice. The bot alone is charged."""
    model = services.node.config.model(name, services.http).metered(Meter())
    try:
        return await ask_whole(model, system, prompt)
    finally:
        await count_rest(services, counters.WHOLE_BOT, model.meter)


async def count_rest(services: Services, who: str, meter: Meter) -> None:
    """Count what is left on a meter against the daily limits, and in the metrics."""
    if (usage := meter.take()).total_tokens:
        services.metrics.count("tokens", "input", amount=usage.input_tokens)
        services.metrics.count("tokens", "output", amount=usage.output_tokens)
        now = services.clock.now()
        await services.db.write(counters.spend_tokens, who, usage.total_tokens, now)
