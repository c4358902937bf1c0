"""What waits for an owner, and the operator's decisions on it."""

from typing import Literal

from aiohttp import web
from msgspec import Struct

from gateway.services import Services
from gateway.store import review_decisions
from gateway.store.database import Row
from gateway.store.review_types import Ruling


class ReviewDecision(Struct):
    id: str
    verdict: Literal["approved", "edited", "rejected"]
    text: str = ""  # an edit's


async def listing(services: Services, _: object) -> list[Row]:
    credentials = services.node.config.config.credentials
    return await services.db.read(review_decisions.listing, services.clock.now(), credentials)


async def decide(services: Services, asked: ReviewDecision) -> None:
    ruling = Ruling(asked.verdict, "the console", asked.text if asked.verdict == "edited" else "")
    limit = services.node.config.settings.limits.message_chars
    try:
        await services.db.write(
            review_decisions.decide, asked.id, ruling, services.clock.now(), limit
        )
    except review_decisions.CannotDecide as error:
        raise web.HTTPConflict(text=str(error)) from None
