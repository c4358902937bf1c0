"""A response's tool calls: running them, and what the chat sees of them."""

import asyncio
import json
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from itertools import groupby

from agent.decoding import decode_text, encode_in_pieces
from agent.events import SentFile, ToolFinished
from agent.messages import ToolCall, ToolCallRecord, parse_arguments, tool_message
from agent.tools.caller import CallDeferred, ToolResult
from agent.turn import Turn
from hooks.cleared import Cleared
from hooks.clipping import clip
from hooks.outcome import CallEvidence

PROGRESS_ENTRIES = 12
ARGUMENT_CHARS = 80
CUT_OFF = '{"error": "The token cap cut this call off, so it did not run. Make a smaller one."}'
UNREADABLE = '{"error": "This call could not be read, so nothing ran. Make it again, properly."}'


async def run_calls(
    turn: Turn,
    calls: Sequence[ToolCall],
    report: Callable[[ToolFinished], Awaitable[None]],
    cut_off: bool = False,
) -> None:
    """Run all at once, and report in the order of the calls.

    If any of them must wait for an answer, raises `CallDeferred` once the others have ended.
    """

    async def run(call: ToolCall) -> ToolFinished:
        if cut_off and parse_arguments(call.arguments) is None:
            return finished(call, ToolResult(CUT_OFF, "error", 0.0))
        if not call.name:
            return finished(call, ToolResult(UNREADABLE, "error", 0.0))
        result = await turn.toolbox.call(
            call, turn.caller, turn.pipeline, turn.origin, user_task=turn.origin.user_message
        )
        # In characters, so about a sixth of the context.
        result = replace(result, content=clip(result.content, turn.model.context_tokens // 2))
        # Each file's bytes are given away, so that a large one is freed as soon as it is decoded.
        unread, files = list(result.files), []
        result = replace(result, files=tuple((name, b"") for name, _ in unread))
        while unread:
            files.append(await _clear_file(turn, *unread.pop(0)))
        return finished(call, result, files)

    tasks = [asyncio.create_task(run(call)) for call in calls]
    deferred = False
    try:
        for task in tasks:
            try:
                await report(await asyncio.shield(task))  # so a cancellation reaches all at once
            except CallDeferred:
                deferred = True
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    if deferred:
        raise CallDeferred


def finished(
    call: ToolCall, result: ToolResult, files: Sequence[SentFile | None] = ()
) -> ToolFinished:
    """Make a finished call's event. `files` has None for each file that was withheld."""
    content = result.content
    for (name, _), file in zip(result.files, files, strict=True):
        if file is None:
            content += (
                f"\n[The file {name} was withheld by an output check. The user did not get it.]"
            )
    arguments = parse_arguments(call.arguments)
    record = ToolCallRecord(
        call.name,
        call.arguments if arguments is None else arguments,
        result.outcome,
        result.seconds,
    )
    message = tool_message(call, content, result.outcome, result.images)
    evidence = CallEvidence(call.name, call.arguments, result.outcome, content)
    return ToolFinished(message, record, evidence, tuple(filter(None, files)))


async def progress_line(turn: Turn, calls: Sequence[ToolCall]) -> Cleared | None:
    """Clear the line that lists the turn's tools so far. A made-up name is never shown."""
    known = [call for call in calls if turn.toolbox.knows(call.name)]
    if turn.progress == "off" or not known:
        return None
    earlier = [call.name for call in turn.origin.tool_calls if turn.toolbox.knows(call.name)]
    if turn.progress == "arguments":
        line = _line(earlier + [_with_arguments(turn, call) for call in known])
        if shown := (await turn.pipeline.clear(line, "progress", turn.origin)).shown:
            return shown
    return await turn.pipeline.clear_progress(
        _line(earlier + [call.name for call in known]), turn.origin
    )


def _line(entries: list[str]) -> str:
    runs = [(entry, len(list(run))) for entry, run in groupby(entries)]
    parts = [f"`{entry}`" + (f" ×{count}" if count > 1 else "") for entry, count in runs]
    if len(parts) > PROGRESS_ENTRIES:
        parts[:-PROGRESS_ENTRIES] = ["…"]
    return "🔧 " + ", ".join(parts)


def _with_arguments(turn: Turn, call: ToolCall) -> str:
    # Redacted first, since the start of a secret no longer looks like one.
    arguments = turn.pipeline.filters.redact_data(parse_arguments(call.arguments) or {})
    text = json.dumps(arguments, ensure_ascii=False)[1:-1].replace("`", "'")
    if len(text) > ARGUMENT_CHARS:
        # Whole words only, since a gate would not know half of one.
        text = text[:ARGUMENT_CHARS].rpartition(" ")[0] + "…"
    return f"{call.name}({text})"


async def _clear_file(turn: Turn, name: str, data: bytes) -> SentFile | None:
    """Clear a file's name and text. Return None if either is withheld.

    Each form of the content is dropped once the next is made, since a file may have 20 MB.
    """
    cleared_name = await turn.pipeline.clear_verbatim(name, turn.origin)
    if cleared_name is None:
        return None
    decoded = await asyncio.to_thread(decode_text, data)
    if decoded is None:  # tools hand over other files only if the operator has opted in
        return SentFile(cleared_name, data)
    del data
    cleared = await turn.pipeline.clear_file(decoded.text, turn.origin)
    encoding = decoded.encoding_for_chat
    del decoded
    if cleared is None:
        return None
    return SentFile(cleared_name, await asyncio.to_thread(encode_in_pieces, cleared.text, encoding))
