"""Finds the word at a position, so that a cut there leaves no half of a value.

No filter knows half of an address or of a token. Here a word takes in the punctuation of those,
and the groups that a card, an IBAN or a phone number is written in.
"""

import re

REACH = 320  # characters

_WORD = r"(?:[0-9A-Za-z\xc0-\u052f_@.%+=/:'-]|\\u[0-9a-f]{4})*+"
_GROUP = r"[0-9A-Z()+.-]{1,6}"
_BEFORE = rf"(?<!\\)(?:{_GROUP} ){{0,8}}{_WORD}\Z"
_AFTER = rf"{_WORD}(?: {_GROUP}(?![0-9A-Za-z])){{0,8}}"


def word_start(text: str, position: int) -> int:
    """Return where the word that reaches `position` begins, looking back `REACH` at most."""
    word = re.compile(_BEFORE).search(text, max(0, position - REACH), position)
    return word.start() if word else position


def word_end(text: str, position: int) -> int:
    """Return where the word that goes on at `position` ends, looking ahead `REACH` at most."""
    word = re.compile(_AFTER).match(text, position, position + REACH)
    return word.end() if word else position


def between_words(text: str, position: int) -> int:
    """Move a cut back to the start of the word that it would divide, unless that is too long."""
    if position >= len(text):
        return len(text)
    start = word_start(text, position)
    divides = word_end(text, position) > position
    return start if divides and start > max(0, position - REACH) else position
