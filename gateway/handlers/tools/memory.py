"""Lasting notes, and search of those and of past conversations."""

from collections.abc import Sequence
from itertools import chain
from typing import Literal

from agent.messages import ToolCall, parse_arguments
from agent.tools.decorator import host_tool
from agent.tools.guard import inherited_mark, returns_untrusted
from agent.tools.results import ToolError
from agent.tools.running import preload
from gateway.store import notes, sessions
from gateway.store.database import Tx, dump
from gateway.work.context import WorkContext

PROMPT_CHARS = 4000  # of the notes that are in every request
PROMPT_NOTES = 400  # read from either end, which is more than fit unless they are tiny
MAX_NOTES, MAX_NOTE_CHARS = 5000, 10_000
LEFT_OUT = "There are more notes, which memory's search finds."


def keepers(context: WorkContext) -> Sequence[str]:
    """Return whose notes this work may read. It saves its own under the first.

    What was said in private stays there, and what was said in a group stays in its session.
    """
    if not context.session.place.private:
        return [context.session.id]
    return [*dict.fromkeys((context.person, *context.accounts))]


def prompt(tx: Tx, context: WorkContext) -> str:
    # A task does not read the session's history, so for it every note is settled.
    whose, session = keepers(context), "" if context.work.task else context.session.id
    settled = notes.settled(tx, whose, session, PROMPT_NOTES)
    if len(settled) == PROMPT_NOTES:
        settled |= notes.settled(tx, whose, session, PROMPT_NOTES, newest=True)
    shown = fitting(settled)
    lines = [f"{number}. {text}" for number, text in shown.items()]
    lines += [LEFT_OUT] * (len(shown) < len(settled))
    return "\n".join(["\n\nYour notes from earlier conversations:", *lines]) if lines else ""


def fitting(kept: dict[int, str]) -> dict[int, str]:
    """Return the notes that fit in the prompt, in order.

    They are taken from both ends, since the first tend to be basic and the last are current.
    """
    numbers, room, shown = sorted(kept), PROMPT_CHARS, set()
    for number in chain.from_iterable(zip(reversed(numbers), numbers, strict=True)):
        if number not in shown and len(kept[number]) <= room:
            shown.add(number)
            room -= len(kept[number])
    return {number: kept[number] for number in numbers if number in shown}


def untrusted_note(tx: Tx, context: WorkContext) -> str:
    """Name a note that an outsider's text may have steered, or return "" if there is none."""
    number = notes.first_marked(tx, keepers(context))
    return f"note {number}, which was saved unapproved after reading such text" if number else ""


async def memory(
    context: WorkContext, action: Literal["save", "forget", "search"], text: str
) -> str | dict[str, object]:
    """Save a lasting note about the user, forget one by its number, or search notes and past
    conversations with a question."""
    text = text.strip()
    if not text:
        raise ToolError("text is empty")
    if action == "search":
        return await _search(context, text)
    mark = await inherited_mark(unless_approved=True)
    kept, source = await context.commit(lambda it: _change(it.tx, context, action, text, mark))
    returns_untrusted(source)
    shown = fitting(kept)
    return {"notes": shown, "more": LEFT_OUT} if len(shown) < len(kept) else {"notes": shown}


MEMORY = host_tool(memory, outward=lambda args: args["action"] != "search")


def only_records(call: ToolCall) -> bool:
    """Whether the call changes the notes, after which a model often has nothing to add."""
    action = (parse_arguments(call.arguments) or {}).get("action")
    return call.name == memory.__name__ and action in ("save", "forget")


def _change(
    tx: Tx, context: WorkContext, action: str, text: str, mark: str
) -> tuple[dict[int, str], str]:
    """Return the notes as they then are, and what among them is untrusted."""
    whose = keepers(context)
    kept = notes.of(tx, *whose)
    if action == "forget":
        number = next((n for n, note in kept.items() if text in (str(n), note)), None)
        if number is None:
            raise ToolError("there is no such note")
        for keeper in whose:
            notes.remove(tx, keeper, number)
    elif text not in kept.values():
        if len(text) > MAX_NOTE_CHARS:
            raise ToolError(f"a note may have {MAX_NOTE_CHARS:,} characters; save it in parts")
        if len(kept) >= MAX_NOTES:
            raise ToolError(f"there may be {MAX_NOTES:,} notes; forget one first")
        notes.add(
            tx, whose[0], text, context.now, mark, context.person, context.session.conversation
        )
    return notes.of(tx, *whose), untrusted_note(tx, context)


async def _search(context: WorkContext, text: str) -> str:
    await preload("gateway.search.conversations")
    from gateway.search import conversations

    db, zone = context.services.db, context.zone
    within, marked_note = await context.query(
        lambda tx: (sessions.alike(tx, context.session), untrusted_note(tx, context))
    )
    scope = conversations.Scope(within, keepers(context), context.work.turn)
    timeout = context.config.settings.tools.timeout
    found = await conversations.search(db, scope, text, context.now, zone, timeout)
    if found.is_marked:
        returns_untrusted("an earlier conversation that held such text")
    elif found.has_notes:
        returns_untrusted(marked_note)
    return dump(found.result)  # without spaces or escapes for Unicode, as its size was counted
