"""Reads a history's structure, and rewrites one that a provider refuses."""

from collections.abc import Iterator, Sequence

from agent import notices
from agent.messages import (
    Message,
    ToolCall,
    assistant_message,
    calls_of,
    user_message,
)
from agent.providers.history import results_after

SUMMARY_HEADING = "[Summary of the conversation so far]\n"
HISTORY_REFUSED = "The provider refused the earlier conversation, so it was set aside."
TURNS_REFUSED = "[The provider refused {} unanswered messages here, so they were set aside.]"
NO_IMAGE = "[An image was here. It cannot be shown to you.]"


def open_calls(history: Sequence[Message]) -> list[ToolCall]:
    """Return the calls at the end of `history` that have no result yet."""
    for index in reversed(range(len(history))):
        if history[index]["role"] != "tool":
            results = results_after(history, index)
            return [call for call in calls_of(history[index]) if call.id not in results]
    return []


def fallback_histories(history: list[Message]) -> Iterator[tuple[list[Message], str]]:
    """Yield histories to try, mildest first, when a provider refuses one for no known reason.

    With each comes what the user must be told if it is accepted.
    """
    if _has_images(history):
        history = without_images(history)
        yield history, ""
    # If the turn before also went unanswered, the session may never recover as it stands.
    newest, answered = last_user(history), turn_start(history)
    if count := newest - answered:
        gap = [user_message(TURNS_REFUSED.format(count)), assistant_message("Understood.")]
        rewritten = [*history[:answered], *gap, *history[newest:]]
        yield without_bound_thinking(rewritten), notices.TURNS_REFUSED
        if answered:
            rewritten = [*summary_messages(HISTORY_REFUSED), *history[newest:]]
            yield without_bound_thinking(rewritten), HISTORY_REFUSED


def summary_messages(summary: str) -> list[Message]:
    return [user_message(SUMMARY_HEADING + summary), assistant_message("Understood.")]


def last_user(history: Sequence[Message]) -> int:
    return max(_last(history, "user"), 0)


def after_last_response(history: Sequence[Message]) -> int:
    """Return the index from which the model has not seen the history yet."""
    return _last(history, "assistant") + 1


def _last(history: Sequence[Message], role: str) -> int:
    return next((i for i in reversed(range(len(history))) if history[i]["role"] == role), -1)


def turn_start(history: Sequence[Message]) -> int:
    """Return the index of the first message since the answer before the newest user message."""
    start = last_user(history)
    while start and not _is_answer(history[start - 1]):
        start -= 1
    return start


def drops_new_images(history: Sequence[Message], rewritten: Sequence[Message]) -> bool:
    """Tell whether rewriting a history removed the images of the current turn."""
    return _has_images(history[last_user(history) :]) and not _has_images(rewritten)


def without_images(history: Sequence[Message]) -> list[Message]:
    return [
        with_remark(without_key(it, "images"), NO_IMAGE) if it.get("images") else it
        for it in without_bound_thinking(history)
    ]


def without_bound_thinking(history: Sequence[Message]) -> list[Message]:
    """Drop the thinking that a provider signed against earlier messages, which have changed."""
    return [without_key(it, "native") if "prefix" in it.get("native", ()) else it for it in history]


def with_remark(message: Message, remark: str) -> Message:
    return message | {"content": f"{message['content']}\n{remark}".lstrip()}


def without_key(message: Message, key: str) -> Message:
    return {name: value for name, value in message.items() if name != key}


def _has_images(history: Sequence[Message]) -> bool:
    return any(message.get("images") for message in history)


def _is_answer(message: Message) -> bool:
    return message["role"] == "assistant" and not message.get("tool_calls")
