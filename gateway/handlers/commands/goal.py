"""/goal and /subgoal."""

import re

from msgspec.structs import replace

from agent import goals
from agent.goals import Goal, GoalTransition
from gateway.handlers.commands.checked import sent_to_review
from gateway.handlers.commands.errors import CommandError, require_own
from gateway.store import inbox, sessions
from gateway.store.database import dump
from gateway.store.goals import apply_move, as_creator, creator_of, drop_goal
from gateway.work.commit import Commit
from gateway.work.context import WorkContext
from hooks.command_names import SLASH

NO_GOAL = f"No goal is set. {SLASH}goal TEXT sets one."
DONE = f"The goal is done. {SLASH}goal TEXT sets a new one."
# Phones turn two hyphens into a dash.
_OPTION = re.compile(r"(?:--|[–—−]-?|-(?=max))([A-Za-z][\w-]*)(?:(?:=|\s+)(\S*))?\s*")
_BUDGETS = ("max-turns", "max-tokens")
# Guesses at a subcommand, which would otherwise replace the goal and start spending.
_NO_GOALS = ("stop", "done", "cancel", "continue", "show", "list", "help")


async def goal(context: WorkContext, arguments: str) -> None:
    is_text = arguments.lower() not in ("", "status", "clear", "pause", "resume", *_NO_GOALS)
    if is_text and await sent_to_review(context, "goal", arguments):
        return
    await context.finish(lambda commit: _goal(context, commit, arguments))


async def subgoal(context: WorkContext, arguments: str) -> None:
    is_text = not re.fullmatch(r"(?i)|status|clear|remove(\s+\S+)?", arguments)
    if is_text and await sent_to_review(context, "subgoal", arguments):
        return
    await context.finish(lambda commit: commit.send_notice(_subgoal(context, commit, arguments)))


def _goal(context: WorkContext, commit: Commit, arguments: str) -> None:
    present, word = commit.session.goal, arguments.lower()
    if word in ("", "status"):
        commit.send_notice(goals.status_line(present) if present else NO_GOAL)
    elif word == "clear":
        _own_goal(context, commit)
        drop_goal(commit.tx, commit.session)
        commit.send_notice("Goal cleared.")
    elif word in _NO_GOALS:
        raise CommandError(
            f"There is no {SLASH}goal {word}. It takes status, pause, resume, clear or a goal."
        )
    else:
        apply_move(
            commit.tx,
            commit.session,
            _move(context, commit, arguments),
            commit.now,
            context.author.ref,
        )
        inbox.keep_goal_in_place(commit.tx, context.work)


def _move(context: WorkContext, commit: Commit, arguments: str) -> GoalTransition:
    word = arguments.lower()
    if word not in ("pause", "resume"):
        if commit.session.goal and commit.session.goal.status != "done":
            _own_goal(context, commit)
        return goals.start(_new_goal(context, commit, arguments))
    present = _own_goal(context, commit)
    if present.status == "done":
        raise CommandError(DONE)
    if word == "resume":
        return goals.resume(present)
    if present.status == "paused":
        raise CommandError(goals.status_line(present))
    return goals.pause(present, "user-paused")


def _new_goal(context: WorkContext, commit: Commit, text: str) -> Goal:
    budgets: dict[str, int] = {}
    while option := _OPTION.match(text):
        name, value = option[1].lower().replace("_", "-"), option[2] or ""
        if name not in _BUDGETS:
            raise CommandError(
                f"{SLASH}goal has no option --{name}. It has --max-turns and --max-tokens."
            )
        if not re.fullmatch(r"0*[1-9][0-9]{0,11}", value):
            raise CommandError(f"--{name} needs a whole number of at least 1.")
        budgets[name], text = int(value), text[option.end() :]
    if not text:
        raise CommandError(f"The goal's text is missing: {SLASH}goal [--max-turns N] TEXT")
    defaults, most = context.config.settings.goals, context.limits.goal_turns
    if most and budgets.setdefault("max-turns", min(defaults.max_turns, most)) > most:
        raise CommandError(f"A guest's goal can have at most {most:,} turns.")
    return Goal(
        id=commit.work.turn,
        overtook=inbox.commands_before(commit.tx, commit.work),
        text=text,
        creator=dump(as_creator(context.author)),
        began=context.now,
        zone=context.zone,
        max_turns=budgets.get("max-turns", defaults.max_turns),
        max_tokens=budgets.get("max-tokens", defaults.max_tokens),
    )


def _subgoal(context: WorkContext, commit: Commit, arguments: str) -> str:
    if commit.session.goal is None:
        raise CommandError(NO_GOAL)
    kept, words = commit.session.goal.subgoals, arguments.lower().split()
    match words:
        case [] | ["status"]:
            return f"Subgoals:\n\n{goals.numbered(kept)}" if kept else "No subgoals are set."
        case ["clear"]:
            kept, said = (), "Subgoals cleared. The goal stays."
        case ["remove"] | ["remove", _]:
            index = _index(words[-1], len(kept))
            said = f"Removed subgoal {index + 1}: {kept[index]}"
            kept = kept[:index] + kept[index + 1 :]
        case _ if commit.session.goal.status == "done":
            raise CommandError(DONE)
        case _ if len(kept) >= goals.MAX_SUBGOALS:
            raise CommandError(f"A goal can have {goals.MAX_SUBGOALS} subgoals. Remove one first.")
        case _:
            kept, said = (*kept, arguments), f"Added subgoal {len(kept) + 1}: {arguments}"
    sessions.set_goal(
        commit.tx, commit.session.id, replace(_own_goal(context, commit), subgoals=kept)
    )
    return said


def _index(typed: str, count: int) -> int:
    if not re.fullmatch(r"-?[0-9]{1,9}", typed):
        raise CommandError(
            f"{SLASH}subgoal remove needs a number. {SLASH}subgoal status lists them."
        )
    if not 1 <= int(typed) <= count:
        raise CommandError(f"There is no subgoal {typed}: the goal has {count}.")
    return int(typed) - 1


def _own_goal(context: WorkContext, commit: Commit) -> Goal:
    if commit.session.goal is None:
        raise CommandError(NO_GOAL)
    require_own(context, creator_of(commit.session.goal).sender, "goal")
    return commit.session.goal
