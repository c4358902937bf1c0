"""Asks the gates that name the `message` surface about all that a person sends to a model."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, field

from agent.messages import Message
from gateway.handlers.prompt import Prompt
from gateway.handlers.review_request import request_review
from gateway.store import reviews
from gateway.store.attachments import AttachmentFiles
from gateway.store.review_types import HeldMessage
from gateway.store.work import Review
from gateway.work.commit import Commit
from gateway.work.context import WorkContext
from hooks.outcome import Refusal

WITHHELD = "[This message was withheld by a check.]"


@dataclass(slots=True)
class Screened:
    """The prompts that may go on, and those that may not, each in order."""

    passed: list[Prompt] = field(default_factory=list)
    refused: list[tuple[Prompt, Refusal]] = field(default_factory=list)
    reviews: list[Review] = field(default_factory=list)  # of refused ones, yet to be committed

    @property
    def notice(self) -> str:
        """What the sender is told."""
        return "\n\n".join(dict.fromkeys(refusal.message for _, refusal in self.refused))

    def store_reviews(self, commit: Commit) -> None:
        for review in self.reviews:
            reviews.add(commit.tx, commit.session, review, commit.now)


async def screen_prompts(
    context: WorkContext, prompts: Sequence[Prompt], *, may_review: bool = True
) -> Screened:
    """Ask the gates about each prompt that someone sent, and request any review.

    A refused prompt's files are deleted, or a tool could still read them to the model. That goes
    for a prompt in review too, whose files are downloaded again once it is approved.
    """
    screened = Screened()
    for prompt in prompts:
        refusal = prompt.sent and await screen_text(context, prompt.text, may_review=may_review)
        if prompt.sent and refusal:
            if refusal.verdict == "review":
                held, unstored = HeldMessage(prompt.text, len(prompt.images)), len(screened.reviews)
                review = await request_review(
                    context, prompt.sent, held, refusal, unstored=unstored
                )
                if isinstance(review, Review):
                    screened.reviews.append(review)
                else:
                    refusal = review
            screened.refused.append((prompt, refusal))
            if prompt.kept:
                await asyncio.to_thread(AttachmentFiles(context.config.config).discard, prompt.kept)
        else:
            screened.passed.append(prompt)
    return screened


async def screen_history(context: WorkContext, told: Sequence[Message]) -> list[Message]:
    """Replace what the gates refuse in the history that a client sent along.

    The client wrote all of it, whatever the roles say. It comes again with every request, so it is
    judged as one text, and message by message only if that fails.
    """
    if not told or not await screen_text(context, "\n\n".join(it["content"] for it in told)):
        return list(told)
    return [
        {"role": it["role"], "content": WITHHELD}
        if await screen_text(context, it["content"])
        else it
        for it in told
    ]


async def screen_text(
    context: WorkContext, text: str, *, may_review: bool = False
) -> Refusal | None:
    """Return the gates' refusal of a text that a person wrote for a model, if any."""
    can_wait = may_review and context.adapter.abilities.delivers_later
    return await context.config.pipeline.screen(
        text, "message", context.origin, may_review=can_wait
    )
