"""What a turn is given, and the plugin hooks at its two ends."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Literal

from agent.context import without_key
from agent.events import WENT_WELL
from agent.messages import Message, ToolCall, user_message
from agent.providers import Model
from agent.result import ConversationResult
from agent.tools.caller import Caller
from agent.tools.toolbox import Toolbox
from hooks.clipping import cut_end
from hooks.outcome import Origin, Outcome
from hooks.pipeline import Pipeline

CONTEXT_CHARS = 10_000  # that one plugin may add to a user's message


async def _no_steering() -> list[Message]:
    return []


@dataclass(slots=True)
class Turn:
    """All that the loop needs to answer one message, or to resume answering it."""

    model: Model
    pipeline: Pipeline
    toolbox: Toolbox
    caller: Caller
    origin: Origin
    system_prompt: str  # the loop adds the gates' and the skills' parts
    history: list[Message]  # ends with this turn's user message, or with later ones if resumed
    max_steps: int
    steps: int = 0  # model calls already made
    nudge: str | None = None  # the hint that the turn's one nudge was spent on
    progress: Literal["off", "names", "arguments"] = "names"
    held_calls: Sequence[str] = ()  # the ids of open calls that are known not to have started
    can_wait: bool = False  # its caller can run it again later, if the model is unavailable
    steer: Callable[[], Awaitable[list[Message]]] = _no_steering  # asked between steps
    # Keeps an answer that a gate sends to review, and returns what the chat gets meanwhile.
    # Without it, a review is a block.
    hold: Callable[[Outcome], Awaitable[Outcome]] | None = None
    shows_commentary: bool = True
    blank_is_silence: bool = False  # nobody waits for an answer, so an empty one is no failure
    # Whether a call only keeps a record, so that text beside it can be the whole answer.
    only_records: Callable[[ToolCall], bool] = lambda _: False


async def open_turn(
    pipeline: Pipeline,
    origin: Origin,
    text: str,
    history: Sequence[Message],
    images: Sequence[str] = (),
    sender: str = "",
    time_line: str = "",
) -> Message:
    """Tell plugins that a turn begins, and return the user's message for history.

    Context from plugins and `time_line` are attached to that message, where only the model sees
    them, so the prompt's cached prefix stays the same.
    """
    if not history:
        await pipeline.events.emit("on_session_start", origin)
    message = user_message(text, images)
    parts = []
    if pipeline.events.has_callbacks("pre_llm_call"):
        results = await pipeline.events.emit(
            "pre_llm_call",
            origin,
            user_message=text,
            conversation_history=_for_plugins(history),
            is_first_turn=not history,
            sender_id=sender,
        )
        contexts = [each.get("context") if isinstance(each, dict) else each for each in results]
        parts = [cut_end(it, CONTEXT_CHARS) for it in contexts if isinstance(it, str)]
    if context := "\n\n".join(filter(None, [*parts, time_line])):
        message["native"] = {"context": context}
    return message


async def close_turn(
    pipeline: Pipeline, origin: Origin, result: ConversationResult, *, interrupted: bool
) -> None:
    """Tell plugins that a turn has ended. `post_llm_call` fires only for a finished answer."""
    if result.final_response and not interrupted and pipeline.events.has_callbacks("post_llm_call"):
        await pipeline.events.emit(
            "post_llm_call",
            origin,
            assistant_response=result.final_response,
            conversation_history=_for_plugins(result.messages),
            content_segments=list(result.content_segments),
        )
    completed = result.stop_reason in WENT_WELL
    await pipeline.events.emit(
        "on_session_end", origin, completed=completed, interrupted=interrupted
    )


def _for_plugins(history: Sequence[Message]) -> list[Message]:
    return [without_key(message, "native") for message in history]
