"""Makes any history into one that every provider accepts.

What a message becomes depends only on what precedes it, so the prompt's prefix stays stable.
"""

import re
from collections.abc import Iterator, Sequence

from agent.messages import (
    OUTCOME_UNKNOWN,
    Message,
    ToolCall,
    assistant_message,
    calls_of,
    parse_arguments,
    tool_message,
    user_message,
    with_context,
)


def normalize_history(history: Sequence[Message], keep_phases: bool = False) -> list[Message]:
    """Return a history that obeys the rules of every provider.

    Roles alternate, starting with the user. No message is empty, and each call has exactly one
    result. With `keep_phases`, commentary stays a message of its own, and may be the last.
    """

    def stands_alone(message: Message) -> bool:
        return keep_phases and _is_commentary(message)

    messages: list[Message] = []
    for message in _paired(history):
        repeats = messages and messages[-1]["role"] == message["role"] != "tool"
        if repeats and not stands_alone(messages[-1]):
            messages[-1] = _merged(messages[-1], message)
        else:
            messages.append(message)
    if not messages or messages[0]["role"] != "user":
        messages.insert(0, user_message("[The conversation begins.]"))
    if (last := messages[-1])["role"] == "assistant" and not stands_alone(last):
        filler = "[Go on.]" if _is_commentary(last) else "[The user sent an empty message.]"
        messages.append(user_message(filler))
    return messages


def _is_commentary(message: Message) -> bool:
    return bool(message.get("native", {}).get("phase") == "commentary")


def results_after(history: Sequence[Message], index: int) -> dict[str, Message]:
    """The tool messages that directly follow `history[index]`, by call id."""
    results = {}
    for position in range(index + 1, len(history)):
        if history[position]["role"] != "tool":
            break
        results[history[position]["tool_call_id"]] = history[position]
    return results


def _paired(history: Sequence[Message]) -> Iterator[Message]:
    ids: set[str] = set()
    for index, message in enumerate(map(with_context, history)):
        if message.get("tool_calls"):
            yield from _calls_with_results(message, results_after(history, index), ids)
        elif message["role"] != "tool" and (message["content"].strip() or message.get("images")):
            yield message


def _calls_with_results(
    message: Message, results: dict[str, Message], ids: set[str]
) -> Iterator[Message]:
    written = calls_of(message)
    calls = [_well_formed(call, ids) for call in written]
    yield assistant_message(message["content"], calls, message.get("native"))
    images = []
    for original, call in zip(written, calls, strict=True):
        result = results.get(original.id) or tool_message(call, OUTCOME_UNKNOWN, "unknown")
        images += result.get("images", ())
        content = result["content"] if result["content"].strip() else "[No output.]"
        yield result | {"tool_call_id": call.id, "content": content, "images": ()}
    if images:  # most servers take images from users only
        yield user_message("[The images that these tools returned.]", images)


def _well_formed(call: ToolCall, ids: set[str]) -> ToolCall:
    """Fix a call's id, name and arguments, since providers stream calls that they later refuse."""
    unique = call.id if call.id not in ids else f"{call.id}_{len(ids)}"
    ids.add(unique)
    arguments = "{}" if parse_arguments(call.arguments) is None else call.arguments
    return ToolCall(unique, identifier(call.name), arguments)


def identifier(name: str) -> str:
    """Reduce a name to the characters and length that every provider takes."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)[:64] or "unnamed"


def _merged(first: Message, second: Message) -> Message:
    return second | {
        "content": "\n\n".join(filter(None, (first["content"], second["content"]))),
        "images": [*first.get("images", ()), *second.get("images", ())],
    }
