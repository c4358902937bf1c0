"""Tells a call that a model makes from one that it quotes, or gives as an example.

A model stops writing once it has made its calls. So where the words before a call leave a doubt,
what follows it decides: prose makes it an example, and the end of the response makes it a call.
"""

import re

from agent.providers.text.position import MarkdownPosition

_NEAR = 200  # how many characters before a call can matter
_EXAMPLE = re.compile(
    r"(?im)(?:(?:\be\.g\.|\bfor (?:example|instance)|^\W*example|\blooks? like(?: this)?|例如)"
    r"[,:：*]*\s*|<code>|<pre>\s*)\Z"
)
_DESCRIBES = re.compile(r"(?i)\b(?:examples?|format|syntax|like)\b[^.!?]*:\W*\Z")
_QUOTES = re.compile(r"(?i)\b(?:writes|emits|says|said|reads|contains)\b[^.!?]*:\W*\Z")
_INTENDS = re.compile(r"(?i)\b(?:let me|let's|I'll|I will|what|whether)\b[^.!?]*\Z")
_OPEN_QUOTE = re.compile(r"[“«「][^“«「”»」]*\Z")
_PART_OF_A_CALL = re.compile(r"""\{\s*["']|</|<parameter""")


def is_example(position: MarkdownPosition) -> bool:
    """Whether a call that begins here is an example, whatever follows it."""
    if position.in_code() or position.line().lstrip().startswith(">"):
        return True
    words = position.last_words()[-_NEAR:]
    return bool(_EXAMPLE.search(words) or (_QUOTES.search(words) and not _INTENDS.search(words)))


def may_be_example(position: MarkdownPosition) -> bool:
    """Whether a call that begins here stands in a sentence or a quotation, or is described."""
    if not (line := position.line().rstrip()):
        return bool(_DESCRIBES.search(position.last_words()[-_NEAR:]))
    in_quotes = line.count('"') % 2 == 1 or bool(_OPEN_QUOTE.search(line))
    return in_quotes or line[-1] not in ".!?…。！？"


def has_prose(after_a_call: str) -> bool:
    """Whether the rest of a response is more than further calls and control tokens."""
    rest = after_a_call.strip()
    return bool(rest) and not (rest[0] in "<[]{" and rest[-1] in ">[]}")


def is_prose(unreadable: str) -> bool:
    """Whether what only began like a call goes on as a sentence."""
    return bool(re.search(r"\w \w", unreadable)) and not _PART_OF_A_CALL.search(unreadable)
