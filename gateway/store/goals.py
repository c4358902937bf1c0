"""Keeps a session's goal in step with the inbox. `agent.goals` has the rules."""

import msgspec
from msgspec.structs import replace

from adapters.types import Inbound, Place
from agent import goals
from agent.goals import Goal, GoalTransition, NextJudging, NextTurn
from gateway.store import inbox, jobs, outbox, sessions
from gateway.store.database import Tx
from gateway.store.sessions import Session
from gateway.store.work import GoalJudgement, GoalStep


def as_creator(inbound: Inbound, text: str = "") -> Inbound:
    """Return enough of a message to act in its sender's name later."""
    return Inbound(
        id="",
        place=inbound.place,
        sender=inbound.sender,
        sender_name=inbound.sender_name,
        role=inbound.role,
        text=text,
        at=inbound.at,
    )


def creator_of(goal: Goal) -> Inbound:
    return msgspec.json.decode(goal.creator, type=Inbound)


def apply_move(
    tx: Tx, session: Session, move: GoalTransition, now: float, reply_to: str = ""
) -> None:
    """Store the goal with its one next step, and post its notice. `session` must be locked."""
    creator = replace(creator_of(move.goal), place=session.place)
    sessions.set_goal(tx, session.id, move.goal)
    inbox.drop_goal_steps(tx, session.id)
    match move.step:
        case NextJudging(turn):
            judgement = GoalJudgement(creator, turn)
            inbox.add(tx, session.id, session.route, judgement, now, priority=inbox.FIRST)
        case NextTurn(missing, due):
            step, priority = GoalStep(creator, missing), inbox.IN_ORDER
            if move.goal.opened:  # from now on, what the user sends comes first
                priority = inbox.LAST
            inbox.add(tx, session.id, session.route, step, now, priority=priority, due=due)
    if move.notice:
        outbox.post_notice(tx, session, move.notice, now, reply_to=reply_to, sender=creator.sender)


def pause_goal(tx: Tx, session: Session, reason: str, now: float) -> bool:
    """Pause the session's goal, and tell whether it had an active one."""
    if session.goal is None or session.goal.status != "active":
        return False
    apply_move(tx, session, goals.pause(session.goal, reason), now)
    return True


def drop_goal(tx: Tx, session: Session) -> None:
    sessions.set_goal(tx, session.id, None)
    inbox.drop_goal_steps(tx, session.id)


def pause_unreachable(tx: Tx, route: str, place: Place) -> None:
    """Pause the goals and jobs of a chat that cannot be reached, where no notice could arrive."""
    for session in sessions.at_place(tx, route, place):
        jobs.pause_session(tx, session.id)
        if session.goal and session.goal.status == "active":
            paused = goals.pause(session.goal, "the chat could not be reached")
            apply_move(tx, session, GoalTransition(paused.goal), 0)
