"""Commands on a session's history."""

from msgspec.structs import replace

from agent.compaction import SHORTEST_CLIP, Compaction, SummaryFailed
from agent.messages import estimate_tokens
from gateway.handlers import post_history
from gateway.handlers.commands.errors import CommandError, require_own
from gateway.store import conversations, history, inbox, reviews, sessions, transcript
from gateway.store.goals import drop_goal
from gateway.store.history import PastTurn
from gateway.store.work import Reminder, UserMessage
from gateway.work import stopping
from gateway.work.commit import Change, Commit
from gateway.work.context import WorkContext
from hooks.command_names import SLASH


async def new(context: WorkContext, _: str) -> None:
    require_own(context, context.session.member, "conversation")
    await leave(context, lambda commit: commit.send_notice("Started a new conversation."))


async def leave(context: WorkContext, then: Change) -> None:
    """End the conversation, so that /resume can go back to it, and commit `then` with that."""
    if context.work.urgent:
        await context.release(_clear_the_way)
        return
    await context.config.toolbox.stop(context.origin.session_id)
    await post_history.add_posts(context)  # so that earlier posts stay with the old conversation

    def start_over(commit: Commit) -> None:
        tx, session = commit.tx, commit.session
        stopping.end_earlier_answers(commit, context.adapter.abilities)
        conversations.shelve(tx, session, commit.now)
        sessions.start_over(tx, session)
        reviews.withdraw_calls(tx, session, commit.now)
        if ends_goal(commit):
            drop_goal(tx, session)
        then(commit)

    await context.finish(start_over)


def ends_goal(commit: Commit) -> bool:
    """Whether there is a goal that was set before the command was sent."""
    goal = commit.session.goal
    return goal is not None and commit.work.turn not in goal.overtook


def _clear_the_way(commit: Commit) -> None:
    """End the work that the command has overtaken, which waits for a model.

    The command then runs in order, so that nothing of the old conversation enters the new one.
    """
    tx, session, dropped = commit.tx, commit.session.id, 0
    for work in inbox.lane(tx, session, limit=inbox.depth(tx, session)):
        if work.started:
            inbox.stop(tx, work)
        elif work.id < commit.work.id and isinstance(work.item, UserMessage):
            inbox.remove(tx, work, commit.now)
            transcript.add_skipped(tx, session, work.turn, work.item.inbound, commit.now)
            dropped += 1
    if dropped:
        what = "One message that was" if dropped == 1 else f"{dropped} messages that were"
        commit.send_notice(f"{what} waiting for the model will not be answered.")
    inbox.put_back(tx, commit.work)


async def undo(context: WorkContext, _: str) -> None:
    def forget(commit: Commit) -> None:
        _take_back(context, commit)
        commit.send_notice("The last turn is undone.")

    await context.finish(forget)


async def retry(context: WorkContext, _: str) -> None:
    def again(commit: Commit) -> None:
        session, turn = commit.session, _take_back(context, commit)
        if turn.kind is Reminder:  # whose text is no request
            raise CommandError(
                "The last turn was a reminder. "
                f"{SLASH}undo forgets it, and then {SLASH}retry works."
            )
        asked = replace(turn.inbound, at=commit.now, ref=context.author.ref)
        message = UserMessage(asked, turn.steered)
        inbox.add(commit.tx, session.id, session.route, message, commit.now, priority=inbox.FIRST)

    await context.finish(again)


def _take_back(context: WorkContext, commit: Commit) -> PastTurn:
    if (turn := history.last_turn(commit.tx, commit.session)) is None:
        raise CommandError("There is no earlier turn in this conversation.")
    require_own(context, turn.inbound.sender, "turn")
    if not history.undo(commit.tx, commit.session.id, turn.id):
        raise CommandError(f"That turn has gone into a summary. {SLASH}new starts afresh.")
    reviews.withdraw_turn(commit.tx, commit.session, turn.id, commit.now)
    return turn


async def compress(context: WorkContext, _: str) -> None:
    require_own(context, context.session.member, "conversation")
    before = await context.query(lambda tx: history.live(tx, context.session.id))
    if not before:
        raise CommandError("There is nothing to compress yet.")
    model, old, error = context.model(), estimate_tokens(before), ""
    await model.survey()
    compaction = Compaction(before, max(min(old, model.context_tokens) // 2, SHORTEST_CLIP))
    try:
        await compaction.summarise(model)
    except SummaryFailed as why:
        error = f"I could not summarise the history, so it is unchanged. {why}"
    new = estimate_tokens(compaction.messages)

    def rewrite(commit: Commit) -> None:
        if new >= old:
            commit.send_notice(
                error or "A summary would save nothing, so the history is unchanged."
            )
            return
        history.replace(commit.tx, commit.work, compaction.messages, commit.now)
        done = f"Compressed the history from about {old:,} to {new:,} tokens."
        commit.send_notice(" ".join([done, *compaction.notices]))

    await context.finish(rewrite, error=error)
