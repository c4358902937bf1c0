"""Lasting notes, and search of past conversations."""

from typing import Literal

from agent.goals import timestamp
from agent.messages import ToolCall, parse_arguments
from agent.tools.results import ToolError
from gateway.store import history, notes, sessions
from gateway.store.database import Tx
from gateway.work.claim import Claim, running_claim

MAX_CHARS = 4000  # of one keeper's notes, which are in every request
HITS, EXCERPT_CHARS = 10, 400


def prompt(tx: Tx, claim: Claim) -> str:
    settled = notes.settled(tx, _keeper(claim), claim.session.id)
    kept = "".join(f"\n{number}. {text}" for number, text in settled.items())
    return f"\n\nYour notes from earlier conversations:{kept}" if kept else ""


async def memory(action: Literal["save", "forget", "search"], text: str) -> dict[str, object]:
    """Save a lasting note about the user, forget one by its number, or search past conversations
    for words."""
    claim, text = running_claim(), text.strip()
    if not text:
        raise ToolError("text is empty")
    if action == "search":
        return {"found": await claim.services.db.read(_search, claim, text)}
    return {"notes": await claim.commit(lambda tx: _change(tx, claim, action, text))}


def only_records(call: ToolCall) -> bool:
    """Whether the call changes the notes, after which a model often has nothing to add."""
    action = (parse_arguments(call.arguments) or {}).get("action")
    return call.name == memory.__name__ and action in ("save", "forget")


def _change(tx: Tx, claim: Claim, action: str, text: str) -> dict[int, str]:
    keeper = _keeper(claim)
    kept = notes.of(tx, keeper)
    if action == "forget":
        number = next((n for n, note in kept.items() if text in (str(n), note)), None)
        if number is None:
            raise ToolError("there is no such note")
        notes.remove(tx, keeper, number)
    elif text not in kept.values():
        if sum(map(len, kept.values())) + len(text) > MAX_CHARS:
            raise ToolError(f"notes may hold {MAX_CHARS} characters in all; forget one first")
        notes.add(tx, keeper, text, claim.now)
    return notes.of(tx, keeper)


def _search(tx: Tx, claim: Claim, words: str) -> list[dict[str, str]]:
    rows = history.search(tx, words, HITS, sessions.alike(tx, claim.session))
    return [
        {"when": timestamp(row["at"]), "role": row["role"], "text": _excerpt(row["text"], words)}
        for row in rows
        if row["turn"] != claim.work.turn
    ]


def _excerpt(text: str, words: str) -> str:
    start = max(text.lower().find(words.lower().split()[0]) - EXCERPT_CHARS // 3, 0)
    return text[start : start + EXCERPT_CHARS]


def _keeper(claim: Claim) -> str:
    """What was said in private stays there, and what was said in a group stays in its session."""
    return claim.person if claim.session.place.private else claim.session.id
