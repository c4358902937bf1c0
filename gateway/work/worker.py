"""Runs one claimed row to its end: an answer, a notice, or a return to the inbox."""

import asyncio
import contextlib

import structlog
from msgspec.structs import replace

from adapters.errors import PlatformError
from gateway.handlers import commands
from gateway.handlers import goal as pursuit
from gateway.handlers.turn import TurnRun
from gateway.store import counters, inbox
from gateway.store import goals as standing
from gateway.store.database import Superseded, Tx
from gateway.store.signals import TurnIdle
from gateway.tasks import cancel
from gateway.work.access import role_of
from gateway.work.claim import Claim, current_claim

log = structlog.get_logger()
SPENDS_TOKENS = ("message", "goal", "judge", "job")
BROKE = "Something went wrong on my side, so that was not finished. The log has the details."


async def run(claim: Claim) -> None:
    session, work = claim.session, claim.work
    structlog.contextvars.bind_contextvars(session=session.id, turn=work.turn)
    current_claim.set(claim)
    try:
        await _supervise(claim, TurnRun(claim))
    except Superseded:
        log.info("the work was withdrawn or has moved to another node")
    except Exception:  # even its notice failed; the pause keeps a retry from spinning
        log.exception("work failed")
        await asyncio.sleep(5)
    finally:
        if not claim.finished:
            claim.services.db.dispatch(TurnIdle(session.route, session.place.chat, work.turn))


async def _supervise(claim: Claim, turn: TurnRun) -> None:
    doing = asyncio.create_task(_do(claim, turn))
    watching = asyncio.create_task(_interruption(claim, turn))
    try:
        await asyncio.wait([doing, watching], return_when=asyncio.FIRST_COMPLETED)
    finally:
        ended_by_itself = doing.done()
        watching.cancel()
        if not ended_by_itself:
            await cancel(doing)
    if not ended_by_itself:
        await turn.cut_short("stopped", watching.result())
    elif isinstance(error := doing.exception(), Superseded):
        raise error
    elif error:
        log.error("work failed", exc_info=error)
        if not claim.finished:
            await turn.cut_short("failed", BROKE)


async def _interruption(claim: Claim, turn: TurnRun) -> str:
    """Wait until the work must end early, and return the notice for that."""
    work, poked = claim.work, claim.poked

    def followed_up(tx: Tx) -> bool:
        others = (it for it in inbox.lane(tx, work.session) if it.id != work.id)
        return any(
            it.kind == "message" and it.inbound.sender == work.inbound.sender for it in others
        )

    yields = claim.terms.busy == "interrupt" and work.kind in ("message", "goal")
    while True:
        if await claim.is_stopped():
            return "Stopped."
        await poked.wait()
        poked = claim.poked
        if yields and turn.opened and await claim.look(followed_up) and not claim.finished:
            return ""


async def _do(claim: Claim, turn: TurnRun) -> None:
    work = claim.work
    if work.kind in ("notice", "refusal", "excess"):
        if work.crashes >= inbox.MAX_CRASHES:
            await claim.finish()
        else:
            await claim.reply(work.about, failed=work.kind != "notice")
    elif work.stopped:
        await turn.cut_short("stopped", "Stopped.")
    elif refusal := await _refusal(claim):
        await turn.cut_short("refused", refusal)
    elif work.kind == "command":
        await commands.run(claim)
    elif work.kind == "judge":
        await pursuit.judge_turn(claim)
    elif work.kind in ("job", "reminder") and not await claim.look(
        lambda tx: standing.job_stands(tx, work)
    ):
        await turn.drop()
    elif work.kind == "reminder":
        await turn.remind()
    else:
        await turn.run()


async def _refusal(claim: Claim) -> str | None:
    """Why this may not run now. Sets the claim's role."""
    work, limits = claim.work, claim.loadout.settings.limits
    if work.crashes >= inbox.MAX_CRASHES:
        log.error("set aside work that was running in every crash", crashes=work.crashes)
        return f"I crashed {work.crashes} times while working on that, so I have set it aside."
    inbound, written = work.inbound, work.kind in ("message", "command")
    if written and not work.progress and claim.now - inbound.at > limits.message_age:
        hours = (claim.now - inbound.at) / 3600
        return (
            f"Your message from {hours:.1f} hours ago was too old by the time I got to it. "
            "Please send it again if you still need it."
        )
    if inbound.role and not written:
        with contextlib.suppress(PlatformError):  # in an outage, the last word stands
            inbound = replace(inbound, role=await claim.adapter.vouch(inbound))

    typed = commands.parse(inbound.text) if work.kind == "command" else None
    spends = work.kind in SPENDS_TOKENS or (typed and typed[0] == "compress")

    def check(tx: Tx) -> str | None:
        settings = claim.loadout.platform(claim.session.platform)
        claim.role = role_of(tx, settings, claim.session.route, inbound)
        if claim.role is None:
            return "You no longer have access to this bot."
        return _out_of_tokens(tx, claim) if spends else None

    return await claim.look(check)


def _out_of_tokens(tx: Tx, claim: Claim) -> str | None:
    limits = claim.loadout.settings.limits
    for who, limit, whose in (
        (claim.person, limits.user_tokens_per_day, "your"),
        (counters.WHOLE_BOT, limits.bot_tokens_per_day, "this bot's"),
    ):
        if limit and counters.tokens_today(tx, who, claim.now) >= limit:
            claim.limit = "tokens"
            return f"That is {whose} limit of {limit:,} tokens a day. It resets at 00:00 UTC."
    return None
