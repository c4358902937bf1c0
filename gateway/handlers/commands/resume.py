"""`/resume`, which lists earlier conversations and goes back to one."""

import re

from adapters.types import Inbound
from agent.messages import user_message
from gateway.handlers.commands import conversation
from gateway.handlers.commands.errors import CommandError, require_own
from gateway.handlers.prompt import excerpt
from gateway.schedule import short_time
from gateway.store import conversations, history
from gateway.store.conversations import Conversation
from gateway.store.history import Entry
from gateway.work.commit import Commit
from gateway.work.context import WorkContext
from hooks.command_names import SLASH

PAGE = 10
EXPIRED = "[The first {} messages of this conversation have expired. You do not know them.]"


async def resume(context: WorkContext, typed: str) -> None:
    require_own(context, context.session.member, "conversation")
    if not (asked := re.fullmatch(r"(?:(page\s+)?#?(\d{1,9})\.?)?", typed.lower())):
        raise CommandError(
            f"{SLASH}resume lists earlier conversations, and {SLASH}resume N goes back to one."
        )
    earlier = await context.query(lambda tx: conversations.earlier(tx, context.session))
    is_list, number = asked[1] or not asked[2], int(asked[2] or 1)
    if not earlier:
        none = "There is no earlier conversation in this chat."
        await context.finish_with_notice(none, failed=bool(typed))
    elif is_list:
        await context.finish_with_notice(await _list(context, earlier, number))
    elif not 1 <= number <= len(earlier):
        raise CommandError(f"There is no conversation {number}. {SLASH}resume lists them.")
    else:
        await _go_back(context, earlier[number - 1])


async def _list(context: WorkContext, earlier: list[Conversation], page: int) -> str:
    start = (page - 1) * PAGE
    if not 0 <= start < len(earlier):
        raise CommandError(f"There is no page {page}. {SLASH}resume shows the first.")
    lines = [
        f"{number}. {await _title(context, it)}, {it.turns} turn{'s' * (it.turns != 1)}, "
        f"{short_time(it.last_at, context.zone)}"
        for number, it in enumerate(earlier[start : start + PAGE], start + 1)
    ]
    has_more = len(earlier) > start + PAGE
    more = f" {SLASH}resume page {page + 1} lists older ones." * has_more
    return "\n".join(
        ["Earlier conversations:", "", *lines, "", f"{SLASH}resume N goes back.{more}"]
    )


async def _go_back(context: WorkContext, chosen: Conversation) -> None:
    title = await _title(context, chosen)

    def go_back(commit: Commit) -> None:
        back, expired = conversations.restore(commit.tx, commit.session, chosen.id, commit.now)
        if not back:
            raise CommandError("That conversation has expired.")
        said = f"Back in the conversation {title}."
        if expired:
            remark = Entry(user_message(EXPIRED.format(expired)))
            history.append(commit.tx, commit.work, [remark], commit.now, original=False)
            said += f" Its first {expired} messages have expired, so I do not know them."
        if conversation.ends_goal(commit):
            said += " The goal of the one that you left is dropped."
        commit.send_notice(said)

    await conversation.leave(context, go_back)


async def _title(context: WorkContext, of: Conversation) -> str:
    first = await context.query(lambda tx: conversations.opening(tx, context.session, of.id))
    return await excerpt(context, _words(first) if first else "") or "(no title)"


def _words(message: Inbound) -> str:
    forwarded = (it.text for it in message.forwards)
    files = (it.name or it.kind for it in message.attachments)
    return next(filter(None, (message.text, *forwarded, *files)), "")
