"""Lets `policy` gates ask a model, and records the calls that no commit will."""

from agent.asking import ask_whole
from agent.messages import Meter
from gateway.services import Services
from gateway.store.ledger import Payer
from gateway.work.context import WorkContext
from gateway.work.spending import UnrecordedCalls


async def ask_for_work(context: WorkContext, name: str, system: str, prompt: str) -> str:
    """Ask on behalf of a piece of work, whose meter gets the call."""
    try:
        return await ask_whole(context.model(name), system, prompt)
    finally:
        if context.claim.released:  # a passive gate outlasts its work
            await context.unrecorded.record()


async def ask_for_bot(services: Services, name: str, system: str, prompt: str) -> str:
    """Ask about a text of no work, such as delivery's own notice. The bot alone is charged."""
    model = services.node.config.model(name, services.http).metered(Meter())
    try:
        return await ask_whole(model, system, prompt)
    finally:
        await UnrecordedCalls(services, Payer(), model.meter).record()
