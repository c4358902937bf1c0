"""Tells a conversation what was posted to its chat, so that people can ask about it.

That happens when its next message comes, and only for the latest posts. So a busy trigger costs
nothing in a chat where nobody writes, and cannot crowd a conversation out.
"""

from msgspec.structs import replace

from adapters.types import Inbound
from agent.local_time import full_time
from agent.messages import user_message
from gateway.handlers.prompt import quoted_block
from gateway.schedule import DAY
from gateway.store import conversation_marks, history, posts
from gateway.store.conversation_marks import Mark
from gateway.store.history import Entry, TurnRecord
from gateway.store.posts import PastPost
from gateway.store.work import PlainPost, Progress
from gateway.work.commit import Commit
from gateway.work.context import WorkContext

MAX_POSTS, MAX_DAYS, POST_CHARS = 10, 7, 4000


def source_of(sent: Inbound) -> str:
    name = posts.trigger_of(sent.sender)
    return "a script" if name == posts.SCRIPT else f"the trigger `{name}`"


async def add_posts(context: WorkContext) -> None:
    """Add the posts that history lacks. Each is a turn of its own, which /retry leaves in place."""
    if not context.session.has_posts:
        return
    since = context.now - MAX_DAYS * DAY
    untold = await context.query(lambda tx: posts.untold(tx, context.session, since, MAX_POSTS))
    if not untold:
        return

    def tell(commit: Commit) -> None:
        for post in untold:
            work = replace(commit.work, turn=post.turn, item=PlainPost(post.asked))
            told = user_message(_text(context, post))
            history.append(commit.tx, work, [Entry(told)], commit.now)
            asked = replace(post.asked, text="")
            record = TurnRecord(asked, posts.TOLD, "", Progress(began=post.at), 0)
            history.record_turn(commit.tx, commit.session, work, record)
        if context.config.settings.tools.guard != "off":
            mark = Mark(f"a post of {source_of(untold[0].asked)}", untold[0].turn, 0)
            conversation_marks.add(commit.tx, commit.session, mark, commit.now)

    await context.commit(tell)


def _text(context: WorkContext, post: PastPost) -> str:
    when = full_time(post.at, context.zone)
    label = f"Posted to this chat for {source_of(post.asked)}, on {when}"
    shown = "\n\n".join(post.texts if context.chat.commentary else post.texts[-1:])
    blocks = [quoted_block(f"{label}. Not the user's words", [shown], POST_CHARS)]
    # What a trigger was sent may hold more than the chat was meant to see.
    with_source = context.role == "owner" and context.session.place.private
    if with_source and post.prompted and post.asked.text:
        blocks.append(quoted_block("Posted in answer to this", [post.asked.text], POST_CHARS))
    return "\n".join(blocks)
