"""Lasting notes, and search of past conversations."""

from typing import Literal

from agent.goals import timestamp
from agent.messages import ToolCall, parse_arguments
from agent.tools.decorator import host_tool
from agent.tools.guard import inherited_mark, returns_untrusted
from agent.tools.results import ToolError
from gateway.store import conversation_marks, history, notes, sessions
from gateway.store.database import Tx
from gateway.work.context import WorkContext
from hooks.word_breaks import between_words

MAX_CHARS = 4000  # of one keeper's notes, which are in every request
HITS, EXCERPT_CHARS = 10, 400


def prompt(tx: Tx, context: WorkContext) -> str:
    settled = notes.settled(tx, _keeper(context), context.session.id)
    kept = "".join(f"\n{number}. {text}" for number, text in settled.items())
    return f"\n\nYour notes from earlier conversations:{kept}" if kept else ""


def untrusted_note(tx: Tx, context: WorkContext) -> str:
    """Name a note that an outsider's text may have steered, or return "" if there is none."""
    number = notes.first_marked(tx, _keeper(context))
    return f"note {number}, which was saved unapproved after reading such text" if number else ""


async def memory(
    context: WorkContext, action: Literal["save", "forget", "search"], text: str
) -> dict[str, object]:
    """Save a lasting note about the user, forget one by its number, or search past conversations
    for words."""
    text = text.strip()
    if not text:
        raise ToolError("text is empty")
    if action == "search":
        found, is_marked = await context.services.db.read(_search, context, text)
        if is_marked:
            returns_untrusted("an earlier conversation that held such text")
        return {"found": found}
    mark = await inherited_mark(unless_approved=True)
    kept, source = await context.commit(lambda it: _change(it.tx, context, action, text, mark))
    returns_untrusted(source)
    return {"notes": kept}


MEMORY = host_tool(memory, outward=lambda args: args["action"] != "search")


def only_records(call: ToolCall) -> bool:
    """Whether the call changes the notes, after which a model often has nothing to add."""
    action = (parse_arguments(call.arguments) or {}).get("action")
    return call.name == memory.__name__ and action in ("save", "forget")


def _change(
    tx: Tx, context: WorkContext, action: str, text: str, mark: str
) -> tuple[dict[int, str], str]:
    """Return the notes as they then are, and what among them is untrusted."""
    keeper = _keeper(context)
    kept = notes.of(tx, keeper)
    if action == "forget":
        number = next((n for n, note in kept.items() if text in (str(n), note)), None)
        if number is None:
            raise ToolError("there is no such note")
        notes.remove(tx, keeper, number)
    elif text not in kept.values():
        if sum(map(len, kept.values())) + len(text) > MAX_CHARS:
            raise ToolError(f"notes may hold {MAX_CHARS} characters in all; forget one first")
        notes.add(tx, keeper, text, context.now, mark)
    return notes.of(tx, keeper), untrusted_note(tx, context)


def _search(tx: Tx, context: WorkContext, words: str) -> tuple[list[dict[str, str]], bool]:
    """Return the hits, and whether any is from a marked conversation."""
    rows = history.search(tx, words, HITS, sessions.alike(tx, context.session))
    rows = [row for row in rows if row["turn"] != context.work.turn]
    hits = [
        {"when": timestamp(row["at"]), "role": row["role"], "text": _excerpt(row["text"], words)}
        for row in rows
    ]
    return hits, any(conversation_marks.covers(tx, row["session"], row["turn"]) for row in rows)


def _excerpt(text: str, words: str) -> str:
    start = max(text.lower().find(words.lower().split()[0]) - EXCERPT_CHARS // 3, 0)
    return text[between_words(text, start) : between_words(text, start + EXCERPT_CHARS)]


def _keeper(context: WorkContext) -> str:
    """What was said in private stays there, and what was said in a group stays in its session."""
    return context.person if context.session.place.private else context.session.id
