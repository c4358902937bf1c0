"""Decides whether something can wait for an owner, and who is asked."""

from collections.abc import Callable, Iterable
from dataclasses import replace

import msgspec
import structlog
from msgspec import Struct

from adapters.settings import BotSettings
from adapters.types import Inbound
from gateway.config.settings import Settings
from gateway.handlers.journal import Journal
from gateway.store import history, reviews
from gateway.store.database import Tx
from gateway.store.review_types import Held, HeldAnswer
from gateway.store.sessions import parse_address
from gateway.store.work import Review
from gateway.work import access
from gateway.work.commit import Commit
from gateway.work.context import WorkContext
from hooks.outcome import Outcome, Refusal
from hooks.pipeline import IN_REVIEW

log = structlog.get_logger()
# An owner's limit is only there to stop a job that fills the review chat while nobody looks.
MAX_WAITING = {"guest": 10, "owner": 100}
NOBODY = "That needs a person's approval, and there is nobody to ask."
TOO_MANY = (
    "That needs a person's approval, but you already have {} waiting for one, which is the limit. "
    "It was not passed on. Please try again once you have had a decision."
)


class ReviewChat(Struct, frozen=True):
    """Where owners are asked."""

    platform: str
    id: str
    is_owner: bool  # the id is a person's, and means the private chat with them


def review_chat(
    settings: Settings, senders_platform: str, all_owners: Iterable[str]
) -> ReviewChat | None:
    """Return the configured chat, or else the platform's first owner, or None if neither works.

    `all_owners` are those of every platform, as `access.owners` returns them.
    """
    platform, chosen = parse_address(settings.review.chat or senders_platform)
    bot = settings.platforms.get(platform)
    if not (isinstance(bot, BotSettings) and bot.configured):
        return None
    owners = [it.id for it in map(parse_address, all_owners) if it.platform == platform]
    if not (chat := chosen or next(iter(owners), "")):
        return None
    return ReviewChat(platform, chat, chat in owners)


def asks_own_reader(context: WorkContext) -> bool:
    """Tell whether this is the terminal, whose reader is asked unless a review chat is set."""
    return context.adapter.abilities.local and not context.config.settings.review.chat


async def request_review(
    context: WorkContext,
    asked: Inbound,
    held: Held,
    doubt: Refusal,
    *,
    goal: str = "",
    unstored: int = 0,
) -> Review | Refusal:
    """Return a review for the caller to commit, or the block that it comes to.

    Only a chat that `delivers_later` may ask. `unstored` is how many reviews the caller has been
    given and has yet to commit.
    """
    session, settings = context.session, context.config.settings

    def look(tx: Tx) -> tuple[bool, int]:
        chat = review_chat(settings, session.platform, access.owners(tx, settings))
        can_ask = asks_own_reader(context) or chat is not None
        return can_ask, reviews.count_for(tx, session.route, asked.sender)

    can_ask, waiting = await context.query(look)
    if not can_ask:
        named = settings.review.chat
        why = f"review.chat is {named}, on no connected platform" if named else "there is no owner"
        log.warning("a review became a block, as there is nobody to ask", reason=why)
        message = NOBODY if doubt.message in ("", IN_REVIEW) else doubt.message
        return replace(doubt, verdict="block", message=message)
    if waiting + unstored >= (limit := MAX_WAITING[context.role or "guest"]):
        return replace(doubt, verdict="block", message=TOO_MANY.format(limit))
    return Review(
        asked,
        id=reviews.new_id(),
        held=held,
        person=context.person,
        gate=doubt.hook,
        reason=doubt.reason or ("" if doubt.message == IN_REVIEW else doubt.message),
        conversation=context.chat_conversation,
        turn=context.work.turn,
        at=context.now,
        expires=context.now + settings.review.expires,
        goal=goal,
        task=context.work.task,
    )


class TurnReviews(Struct, frozen=True):
    """Sends a turn's answers and calls to review."""

    context: WorkContext
    journal: Journal
    asked: Callable[[], Inbound]  # which is known only once the turn has opened

    async def hold(self, held: Held, doubt: Refusal) -> Refusal | None:
        """Note a review for the journal's next commit, or return the block that it comes to."""
        goal = self.journal.progress.goal
        review = await request_review(self.context, self.asked(), held, doubt, goal=goal)
        if isinstance(review, Refusal):
            return review
        self.journal.note(lambda commit: _add_with_question(commit, review))
        return None

    async def hold_answer(self, outcome: Outcome) -> Outcome:
        """Return what the chat gets in place of a doubted answer."""
        held = outcome.held
        if not (held and (block := await self.hold(HeldAnswer(held.draft), held.refusal))):
            return outcome
        notice = await self.context.clear_notice(block.message)
        return Outcome(notice, notice.text, decisions=outcome.decisions)


def _add_with_question(commit: Commit, review: Review) -> None:
    """Store the review with all that its turn was told: transcripts, files and steering too.

    The sender's own words come first, or a long quote would push them out of the request.
    """
    asked, said = review.creator, (it.message for it in history.of_turn(commit.tx, review.turn))
    question = "\n\n".join(it["content"] for it in said if it["role"] == "user")
    if asked.quote or asked.forwards or asked.text not in question:
        question = f"{asked.text}\n\n{question}".strip()
    review = msgspec.structs.replace(review, question=question)
    reviews.add(commit.tx, commit.session, review, commit.now)
