"""What a message shows besides its words: who speaks, to whom, and what part it plays in a talk.

Each cue is a term in the index. It has a space in it, so that no word can be taken for one.
"""

import re

from gateway.search import terms

ASKS = "a question"
OPENS = "an opening"  # of a sitting, where people bring their news
TELLS_TIME = "a time"
# An earlier search's question matches this one well and answers nothing. Its answer is hearsay.
HEARSAY = "a search"

_QUESTION_MARK = re.compile("[?？؟]")
_QUESTION_REACH = 150  # characters from the end of a message
# As in a group's "[Ann] Hello" or a transcript's "Ann: Hello", perhaps after a date in brackets.
_LABEL = re.compile(
    r"(?:[\[(][^\n]{1,64}?[\])] )?[^\W\d][\w .'-]{0,30}:\s|[\[(][^\])\n]{1,64}[\])]\s*"
)
_GREETING = re.compile(r"(?i:hey|hi|hello|thanks|thank you),? (\w+) ?[,.!?—-]")
_TIME = re.compile(
    r"\b(yesterday|today|tomorrow|tonight|ago|recently|since|(19|20)\d\d"
    r"|(mon|tues|wednes|thurs|fri|satur|sun)day"
    r"|(last|next|this|past) (night|morning|week|weekend|month|year|spring|summer|fall|winter))\b",
    re.IGNORECASE,
)


def said_by(name: str) -> str:
    return f"by {name}"


def greeted(name: str, role: str) -> str:
    """Return the term for a message in which `role` calls the other side by this name."""
    return f"{role} to {name}"


def of_message(text: str, role: str, in_a_search: bool) -> set[str]:
    """Return the cues that hold for all of a message's passages."""
    label = _LABEL.match(text)
    names = terms.chunks(label[0] if label else "")
    found = {said_by(name) for name in names if not terms.is_code(name)}
    if greeting := _GREETING.match(text, label.end() if label else 0):
        found.update(greeted(name, role) for name in terms.chunks(greeting[1]))
    if in_a_search and (role != "user" or _asks(text)):
        found.add(HEARSAY)
    return found


def of_passage(text: str, is_last: bool) -> set[str]:
    """Return the cues of one passage. `is_last` says whether its message ends with it."""
    label = _LABEL.match(text)
    held = {
        ASKS: is_last and _asks(text),
        TELLS_TIME: _TIME.search(text, label.end() if label else 0),
    }
    return {cue for cue, holds in held.items() if holds}


def _asks(text: str) -> bool:
    return bool(_QUESTION_MARK.search(text[-_QUESTION_REACH:]))
