"""What the loop tells a chat when a turn has no answer, or an incomplete one."""

from agent.providers import ModelError
from hooks.outcome import Origin
from hooks.pipeline import Pipeline

REASON_CHARS = 600

EMPTY = "The model gave an empty answer, so please try again."
STEP_LIMIT = (
    "I stopped at the limit of {} steps for one turn. Tell me to continue if you want more."
)
NO_IMAGES = "The model could not take the image, so it answered without seeing it."
READ_IN_PART = "The conversation is too long for the model, which read only a part of it."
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
        reason = reason[:REASON_CHARS].rpartition(" ")[0] + " …"
    cleared = await pipeline.clear_verbatim(reason, origin)
    return f"{error} It said: {reason}" if cleared else f"{error} Its reason was withheld."
