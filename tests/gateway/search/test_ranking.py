"""How often a short result holds all the evidence for the questions in `chat.txt`.

The chat is short, so the result is too: it has room for about a fifth of the chat.
"""

from datetime import UTC, datetime
from pathlib import Path

import pytest

from gateway.search import conversations, selection
from gateway.store.opening import open_store
from tests.gateway.search.searching import add_past

LINES = Path(__file__).with_name("chat.txt").read_text().splitlines()
ROLES = {"Priya": "user", "Tomas": "assistant"}
QUESTIONS = [line[2:].split(" | ") for line in LINES if line.startswith("?")]


def messages(with_names):
    for line in LINES:
        name, _, text = line.partition(": ")
        if line.startswith("@"):
            at = datetime.fromisoformat(line[2:]).replace(hour=12, tzinfo=UTC).timestamp()
        elif name in ROLES:
            yield at, ROLES[name], line if with_names else text


@pytest.mark.parametrize("with_names", [False, True], ids=["plain", "labelled with names"])
async def test_most_questions_get_all_their_evidence(tmp_path, monkeypatch, with_names):
    monkeypatch.setattr(selection, "RESULT_CHARS", 800)
    said, missed = [*messages(with_names)], []
    async with open_store(tmp_path) as db:
        scope = conversations.Scope([await db.write(add_past, "telegram", 1, said)], ["none"], "")
        for question, *evidence in QUESTIONS:
            found = await conversations.search(db, scope, question, said[-1][0], "UTC", 60)
            missed += [question] * any(it not in str(found.result) for it in evidence)
    assert len(missed) <= 5, missed  # these share no word with their evidence
