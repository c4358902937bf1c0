"""Commands on a session's history."""

from msgspec.structs import replace

from agent.context import compact
from agent.messages import estimate_tokens
from gateway.handlers.commands.rules import CommandError, require_own
from gateway.store import counters, history, inbox, sessions
from gateway.store import goals as standing
from gateway.store.database import Tx
from gateway.store.history import PastTurn
from gateway.work.claim import Claim


async def new(claim: Claim, _: str) -> None:
    require_own(claim, claim.session.member, "conversation")
    await claim.loadout.toolbox.stop(claim.origin.session_id)

    def start_over(tx: Tx) -> None:
        session, goal = claim.session, claim.session.goal
        history.replace(tx, claim.work, [], claim.now)
        sessions.start_over(tx, session)
        if goal and int(goal.id) < claim.work.id:  # a later /goal may have overtaken this
            standing.drop_goal(tx, session)
        claim.notify(tx, "Started a new conversation.")

    await claim.finish(start_over)


async def undo(claim: Claim, _: str) -> None:
    def forget(tx: Tx) -> None:
        _take_back(tx, claim)
        claim.notify(tx, "The last turn is undone.")

    await claim.finish(forget)


async def retry(claim: Claim, _: str) -> None:
    def again(tx: Tx) -> None:
        session, ref = claim.session, claim.work.inbound.ref
        if (turn := _take_back(tx, claim)).kind == "reminder":  # whose text is no request
            raise CommandError(
                "The last turn was a reminder. /undo forgets it, and then /retry works."
            )
        asked = replace(turn.inbound, at=claim.now, ref=ref)
        inbox.add(tx, session.id, session.route, "message", asked, claim.now, priority=inbox.FIRST)

    await claim.finish(again)


def _take_back(tx: Tx, claim: Claim) -> PastTurn:
    if (turn := history.last_turn(tx, claim.session)) is None:
        raise CommandError("There is no earlier turn in this conversation.")
    require_own(claim, turn.inbound.sender, "turn")
    if not history.undo(tx, claim.session.id, turn.id):
        raise CommandError("That turn has gone into a summary. /new starts afresh.")
    return turn


async def compress(claim: Claim, _: str) -> None:
    require_own(claim, claim.session.member, "conversation")
    before = await claim.look(lambda tx: history.live(tx, claim.session.id))
    if not before:
        raise CommandError("There is nothing to compress yet.")
    after, spent = await compact(claim.model(), before)
    old, new = estimate_tokens(before), estimate_tokens(after)

    def rewrite(tx: Tx) -> None:
        claim.spend(tx, spent)
        history.replace(tx, claim.work, after, claim.now)
        claim.notify(tx, f"Compressed the history from about {old:,} to {new:,} tokens.")

    await claim.finish(rewrite)


async def usage(claim: Claim, _: str) -> None:
    def report(tx: Tx) -> str:
        turns, used = history.conversation_usage(tx, claim.session)
        today = counters.tokens_today(tx, claim.person, claim.now)
        limit = claim.loadout.settings.limits.user_tokens_per_day
        return (
            f"This conversation: {turns} turn{'s' * (turns != 1)}, {used.total_tokens:,} tokens "
            f"({used.input_tokens:,} in, {used.output_tokens:,} out).\n"
            f"You today: {today:,}{f' of {limit:,}' if limit else ''} tokens."
        )

    await claim.reply(await claim.look(report))
