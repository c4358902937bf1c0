"""A review's two kinds of work: asking the review chat, and carrying out the decision.

Both run in the urgent lane of the sender's session, so neither waits for a turn. Whatever changes
history is handed on to the turns' lane, where `review_results` has its handlers.
"""

import dataclasses

import structlog
from msgspec.structs import replace

from adapters import errors
from adapters.types import Button, Inbound, Place
from gateway.delivery.addressing import find_chat
from gateway.handlers import review_text
from gateway.handlers.post import post_work
from gateway.handlers.post_history import source_of
from gateway.handlers.prompt import quotation
from gateway.handlers.review_request import ReviewChat, asks_own_reader, review_chat
from gateway.handlers.turn_events import text_or_file
from gateway.store import audit, inbox, outbox, posts, reviews, sessions
from gateway.store.goals import as_creator, pause_goal
from gateway.store.outbox import OutboxMessage, SendOptions
from gateway.store.review_types import (
    HeldAnswer,
    HeldCall,
    HeldCommand,
    HeldMessage,
    PostedRequest,
    Ruling,
)
from gateway.store.work import (
    ApprovedCall,
    ApprovedMessage,
    Command,
    DecidedReview,
    Item,
    LateAnswer,
    Review,
)
from gateway.work import access
from gateway.work.commit import Commit
from gateway.work.handler import EarlyEnd, Handler
from hooks.outcome import Decision, Origin, Verdict

log = structlog.get_logger()
RETRY_SECONDS = 15
_WHY_NOT = {
    "rejected": "An owner has rejected {}.",
    "expired": "Nobody decided in time on {}.",
    "withdrawn": "The review of {} was withdrawn.",
}
_AUDITED: dict[str, Verdict] = {"approved": "pass", "edited": "rewrite"}


class ReviewHandler(Handler[Review]):
    """It runs once to ask, and once more if the review is still there when it expires."""

    async def run(self) -> None:
        context, review = self.context, self.item
        if context.now >= review.expires:
            await self._end(Ruling("expired"))
            return
        try:
            where = None if review.posted else await self._find_chat()
            request = await self._write_request(*where) if where else None
        except (errors.Transient, errors.RateLimited):
            await self._wait(min(context.now + RETRY_SECONDS, review.expires))
            return
        except errors.PlatformError as error:
            log.warning("could not find the review chat", review=review.id, reason=str(error))
            request = None
        await self._wait(review.expires, request)

    async def end_early(self, end: EarlyEnd) -> None:
        await self._end(Ruling("withdrawn"))

    async def _find_chat(self) -> tuple[str, Place] | None:
        context, session = self.context, self.context.session
        if asks_own_reader(context):
            return session.route, session.place
        settings = context.config.settings
        owners = await context.query(lambda tx: access.owners(tx, settings))
        chat = review_chat(settings, session.platform, owners)
        return (chat.platform, await self._place_of(chat)) if chat else None

    async def _place_of(self, chat: ReviewChat) -> Place:
        if not chat.is_owner:
            return Place(chat.id, private=False)
        known = await self.context.query(lambda tx: posts.known_place(tx, chat.platform, chat.id))
        adapter = self.context.services.adapters.get(chat.platform)  # `sluice chat` has no bots
        return await find_chat(adapter, chat.id, known) if adapter else known or Place(chat.id)

    async def _write_request(self, route: str, place: Place) -> PostedRequest:
        context, platform = self.context, sessions.platform_of(route)
        config, chat = context.config, context.config.chat(platform, place)
        ids = {"session_id": self.item.conversation, "turn_id": self.item.turn}
        adapter = context.services.adapters.get(route)
        adapter = adapter or await context.services.adapter_to_describe(platform)
        origin = config.origin(platform, chat, adapter.abilities, **ids)
        text, approvable = await review_text.clear_request(config, self.item, origin)
        return PostedRequest(route, place, text.text, approvable)

    async def _wait(self, until: float, request: PostedRequest | None = None) -> None:
        review = replace(self.item, posted=request or self.item.posted)

        def wait(commit: Commit) -> None:
            reviews.add(commit.tx, commit.session, review, commit.now, due=until)
            if request:
                buttons = review_text.buttons(self.context.config, review, request.approvable)
                _show_request(commit, review.id, request, buttons)

        await self.context.finish(wait)

    async def _end(self, ruling: Ruling) -> None:
        await self.context.finish(lambda it: reviews.end(it.tx, self.item.id, ruling, it.now))


class DecidedReviewHandler(Handler[DecidedReview]):
    """One commit tells the sender and the review chat, and records who decided."""

    async def run(self) -> None:
        review, ruling = self.item.review, self.item.ruling
        asked, now = review.creator, self.context.now
        match review.held:
            case _ if not ruling.releases:
                await self._refuse()
            case HeldAnswer(draft):
                await self._deliver(ruling.text or draft)
            case HeldMessage() if name := posts.trigger_of(self.context.session.member):
                trigger = self.context.config.settings.triggers.get(name)
                sent, prompt = _rewritten(asked, ruling.text), trigger.prompt if trigger else ""
                await self._hand_on(post_work(sent, prompt, approved=True))
            case HeldMessage():
                await self._hand_on(ApprovedMessage(_rewritten(asked, ruling.text)))
            case HeldCommand(text, name):
                typed = replace(asked, text=f"/{name} {ruling.text or text}", at=now)
                await self._hand_on(Command(typed, approved=True))
            case HeldCall() if review.task:  # which has waited, and makes the call itself
                await self.context.finish(self._close)
            case HeldCall() as call:
                await self._hand_on(ApprovedCall(asked, call, review.goal))

    def after_early_end(self, commit: Commit, end: EarlyEnd) -> None:
        lost = self.context.role is None
        why = "Its sender no longer has access" if lost else "The log says what went wrong then"
        self._close(commit, trouble=f"{why}, so nothing came of it.")
        self._pause_goal(commit)

    async def _deliver(self, text: str) -> None:
        """Send the answer that an owner has decided on. Only filters and passive hooks see it."""
        context, review = self.context, self.item.review
        pipeline = context.config.pipeline
        passive = (it for it in pipeline.hooks if it.options.passive)
        observers = frozenset(it.name for it in passive if it.applies_to(context.origin))
        origin = dataclasses.replace(context.origin, hooks=observers)
        outcome = await pipeline.clear(text, "final", origin)
        shown, file = await text_or_file(context, outcome.shown)
        cause = f"[The answer that was held for review has been {self.item.ruling.verdict}.]"

        def deliver(commit: Commit) -> None:
            commit.send(shown, file=file)
            late = LateAnswer(
                review.creator, cause, outcome.history, review.conversation, review.goal
            )
            _queue(commit, late)
            self._close(commit, delivered=outcome.history)

        await context.finish(deliver)

    async def _refuse(self) -> None:
        context, review, verdict = self.context, self.item.review, self.item.ruling.verdict
        quoted = await quotation(context, review.creator.text)
        match review.held:
            case HeldAnswer():
                what, result = f"my answer to{quoted or ' your message'}", "It will not be sent."
            case HeldCall(tool=tool):
                what, result = f"the call of `{tool}`", "It was not run."
            case _ if posts.trigger_of(review.creator.sender):
                what, result = f"a post from {source_of(review.creator)}", "It is dropped."
            case _:
                what, result = "your message", "It will not be answered."
        notice = await context.clear_notice(f"{_WHY_NOT[verdict].format(what)} {result}")

        def refuse(commit: Commit) -> None:
            commit.send(notice)
            if isinstance(review.held, HeldAnswer | HeldCall) and verdict != "withdrawn":
                cause = f"[The {review.held.kind} that was held for review was not approved.]"
                _queue(commit, LateAnswer(review.creator, cause, notice.text, review.conversation))
            self._close(commit)
            self._pause_goal(commit)

        await context.finish(refuse)

    async def _hand_on(self, item: Item) -> None:
        def hand_on(commit: Commit) -> None:
            _queue(commit, item)
            self._close(commit)

        await self.context.finish(hand_on)

    def _pause_goal(self, commit: Commit) -> None:
        goal = commit.session.goal
        if goal and goal.id == self.item.review.goal:
            pause_goal(commit.tx, commit.session, "a review did not approve its step", commit.now)

    def _close(self, commit: Commit, *, delivered: str = "", trouble: str = "") -> None:
        review, ruling = self.item.review, self.item.ruling
        redact = self.context.config.pipeline.filters.redact
        decision = Decision(
            hook="review",
            stage="review",
            surface=review.held.surface,
            verdict=_AUDITED.get(ruling.verdict, "block"),
            seconds=0,
            applied=not trouble,
            detail=f"{review.id} {ruling}",
            before=redact(review.held.text),
            after=delivered or redact(ruling.text),
        )
        origin = Origin(review.conversation, review.turn, commit.session.platform)
        audit.record(commit.tx, [(origin, decision, commit.now)])
        if request := review.posted:
            _show_request(commit, review.id, request)
            if trouble or not ruling.announced:
                chat = replace(commit.session, route=request.route, place=request.place)
                result = f"{review_text.result(review.id, ruling)} {trouble}".rstrip()
                outbox.post_notice(commit.tx, chat, result, commit.now)


def _rewritten(asked: Inbound, text: str) -> Inbound:
    """Return the message with an owner's text, if any, in place of all that they were shown.

    That includes its quote, forwards and files.
    """
    return replace(as_creator(asked, text), ref=asked.ref) if text else asked


def _queue(commit: Commit, item: Item) -> None:
    """Add work ahead of the sender's newer messages. It shares this work's id, as /stop expects."""
    session, urgent = commit.session, isinstance(item, Command)
    inbox.add(
        *(commit.tx, session.id, session.route, item, commit.now),
        urgent=urgent,
        priority=inbox.FIRST,
        turn=commit.work.turn,
    )


def _show_request(
    commit: Commit, review_id: str, request: PostedRequest, buttons: tuple[Button, ...] = ()
) -> None:
    """Post the request, or revise it. The row is the sender's session's, to be erased with it."""
    options = SendOptions(request.place, buttons=buttons, revisable=True)
    message = OutboxMessage(f"review-{review_id}", outbox.restored(request.text, "notice"), options)
    sender = commit.work.item.author.sender
    outbox.post(commit.tx, request.route, commit.session.id, message, commit.now, sender=sender)
