"""Supervises the handler of one claimed row, until it has released its claim."""

import asyncio
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import structlog

from gateway.config.active import ActiveConfig
from gateway.services import Services
from gateway.store import inbox
from gateway.store.database import Superseded
from gateway.store.free_space import NoRoom
from gateway.store.sessions import Session
from gateway.store.signals import TurnIdle
from gateway.tasks import cancel
from gateway.work import admission
from gateway.work.claim import Claim
from gateway.work.context import WorkContext
from gateway.work.handler import EarlyEnd, Handler

log = structlog.get_logger()
MakeHandler = Callable[[WorkContext], Handler[Any]]

STOPPED = EarlyEnd("stopped", "Stopped.")
FOLLOWED_UP = EarlyEnd("stopped")
BROKE = EarlyEnd(
    "failed", "Something went wrong on my side, so that was not finished. The log has the details."
)
NO_ROOM = EarlyEnd(
    "failed", "My disk is too full to hold that, so it was not sent and the work has ended."
)


async def run(
    services: Services, config: ActiveConfig, claim: Claim, session: Session, make: MakeHandler
) -> None:
    """Admit and handle one claimed row. It never raises.

    Work that could not even get its notice stays in the inbox, for another try.
    """
    structlog.contextvars.bind_contextvars(session=session.id, turn=claim.work.turn)
    try:
        context = await admission.open_context(services, config, claim, session)
        try:
            await _handle(make(context))
        finally:  # a call of work that was withdrawn, or that a shutdown cut off
            await context.unrecorded.record()
    except Superseded:
        log.info("the store closed before the work began")
    except Exception:  # the pause keeps the next try from spinning
        log.exception("work failed")
        await asyncio.sleep(5)
    finally:
        if not claim.released:
            services.db.dispatch(TurnIdle(session.route, session.place.chat, claim.work.turn))


async def _handle(handler: Handler[Any]) -> None:
    claim = handler.context.claim
    try:
        end = STOPPED if claim.work.stopped else await admission.refusal(handler)
        if (end := end or await _supervise(handler)) and not claim.released:
            await handler.end_early(end)
    except Superseded:
        log.info("the work was withdrawn or has moved to another node")


async def _supervise(handler: Handler[Any]) -> EarlyEnd | None:
    """Run the handler, and return why it did not run its course, if it did not."""
    if end := await _reason_to_end(handler):
        return end
    running = asyncio.create_task(handler.run())
    watching = asyncio.create_task(_watch(handler))
    try:
        await asyncio.wait([running, watching], return_when=asyncio.FIRST_COMPLETED)
    finally:
        ended_by_itself = running.done()
        watching.cancel()
        if not ended_by_itself:
            await cancel(running)
    if not ended_by_itself:
        return watching.result()
    match error := running.exception():
        case None:
            return None
        case Superseded():
            raise error
        case NoRoom():
            log.error("the store has no room for what the work made", reason=str(error))
            return NO_ROOM
        case _:
            log.error("work failed", exc_info=error)
            cause = handler.context.config.pipeline.filters.redact(repr(error))
            return replace(BROKE, cause=cause)


async def _watch(handler: Handler[Any]) -> EarlyEnd:
    while True:
        await handler.context.claim.news.wait()
        if end := await _reason_to_end(handler):
            return end


async def _reason_to_end(handler: Handler[Any]) -> EarlyEnd | None:
    """Look for a stop, which always comes with news, and for a message that interrupts."""
    claim = handler.context.claim
    if claim.news.is_set():
        claim.news.clear()
        if await claim.is_stopped():
            return STOPPED
    if not handler.yields_to_follow_up:
        return None
    followed_up = await claim.query(lambda tx: inbox.is_followed_up(tx, claim.work))
    return FOLLOWED_UP if followed_up and not claim.released else None
