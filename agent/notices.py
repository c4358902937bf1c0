"""What the loop tells a chat when a turn has no answer, or one that lacks something."""

from collections.abc import Sequence

from agent.messages import Message, calls_of, context_of
from agent.providers import ModelError
from hooks.clipping import is_clipped, kept_and_whole
from hooks.outcome import Origin
from hooks.pipeline import Pipeline
from hooks.word_breaks import between_words

REASON_CHARS = 600

EMPTY = "The model gave an empty answer, so please try again."
STEP_LIMIT = (
    "I stopped at the limit of {} steps for one turn. Tell me to continue if you want more."
)
NO_IMAGES = "The model could not take the image, so it answered without seeing it."
READ_IN_PART = "The conversation is too long for the model, which read only a part of it."
DROPPED = (
    "The conversation no longer fits the model's context, and the summary of it failed. "
    "I dropped its oldest messages, {:,} in all, so the model no longer knows them."
)
SUMMARY_OF_A_PART = (
    "The conversation was too long to summarise whole, so its summary is made from {:,} of its "
    "{:,} characters."
)
TURNS_REFUSED = "The provider refused the earlier messages that had no answer, so I set them aside."
TOO_MANY_IMAGES = "The model is shown only the last {} of those {} images."
EVIDENCE_CUT = "The judge was shown only {:,} of the {:,} characters of this turn's work."
_CLIPPED = {"user": "your message", "assistant": "an earlier answer", "tool": "a tool's result"}
_CLIPPED_SEVERAL = {"user": "{} messages", "assistant": "{} answers", "tool": "{} tool results"}
_FILTERED = "The model provider's content filter stopped the answer."
_MAY_BE_CUT = "The model's server stopped without a reason, so that answer may be incomplete."

STOPPED_SHORT = {
    "length": "The model reached its token limit before it had finished.",
    "filtered": _FILTERED,
    "broken": _MAY_BE_CUT,
    "unfinished": _MAY_BE_CUT,
}
"""What follows an answer, by why it stopped."""

NO_ANSWER = {
    "length": "The model reached its token limit while it was still thinking. "
    "Ask for less at once, or raise the model's `max_tokens` in the config.",
    "filtered": _FILTERED,
}
"""What stands in for an answer that stopped before it began."""


def clipped(before: Sequence[Message], after: Sequence[Message]) -> str:
    """Say how much is left of the texts that were clipped between two histories, if any were."""
    known = {_texts(message) for message in before}
    messages = [message for message in after if _texts(message) not in known]
    parts = []
    for role, what in _CLIPPED.items():
        texts = [it["content"] for it in messages if it["role"] == role]
        if counts := [kept_and_whole(text) for text in texts if is_clipped(text)]:
            kept, whole = map(sum, zip(*counts, strict=True))
            what = what if len(counts) == 1 else _CLIPPED_SEVERAL[role].format(len(counts))
            parts.append(f"{kept:,} of the {whole:,} characters of {what}")
    if any(is_clipped(context_of(it)) for it in messages):
        parts.append("a part of what was added to a message")
    calls = (call for message in messages for call in calls_of(message))
    if any(call.arguments.startswith('{"truncated": "') for call in calls):
        parts.append("a part of its own earlier tool calls")
    if not parts:
        return ""
    return f"To keep within its context, the model is shown only {', and '.join(parts)}."


def _texts(message: Message) -> tuple[object, ...]:
    return message["content"], context_of(message), *calls_of(message)


def failure_cause(error: ModelError, pipeline: Pipeline) -> str:
    """Say for the operator why a model call failed, in words that no chat may be shown."""
    said = pipeline.filters.redact((error.reason or error.detail)[: REASON_CHARS * 100])
    return f"{error} {'It said: ' * bool(error.reason)}{said}".rstrip()


async def failure(error: ModelError, pipeline: Pipeline, origin: Origin, *, for_owner: bool) -> str:
    """Why a model call failed, with the provider's own words for an owner.

    Those can name the account, so a guest gets none. They can also quote the conversation, so they
    are left out unless the gates pass them.
    """
    if not (for_owner and error.reason):
        return str(error)
    # Redacted before it is shortened, since the start of a secret no longer looks like one.
    reason = pipeline.filters.redact(error.reason[: REASON_CHARS * 10])
    if len(reason) > REASON_CHARS:
        reason = reason[: between_words(reason, REASON_CHARS)].rstrip() + " …"
    cleared = await pipeline.clear_verbatim(reason, origin)
    return f"{error} It said: {reason}" if cleared else f"{error} Its reason was withheld."
