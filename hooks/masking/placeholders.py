"""The form of a placeholder, such as `EMAIL_7KQ2M9XD`, and its way back to a value.

It has no brackets, which models drop and Markdown reads as a link. Its code has no vowels, so it
spells no word, and none of the characters that are taken for one another.
"""

import re
import secrets
from collections.abc import Mapping
from typing import get_args

import regex

from hooks.filters.markup import unpaired_marks
from hooks.settings import FilterKind, PiiKind

_LABELS = {"secrets": "SECRET", "patterns": "VALUE"} | {it: it.upper() for it in get_args(PiiKind)}
_ALPHABET = "23456789BCDFGHJKMNPQRTVWXZ"
_CODE_LENGTH = 8
_LOOK_BACK = 200  # characters in which an emphasis may have begun

# Models escape the underscore, emphasise a part, or change the case.
_MARKS = r"[\\*_~`|]{0,6}+"
_LABEL = "|".join(_MARKS.join(label) for label in _LABELS.values())
_WRITTEN = regex.compile(rf"(?ai)({_LABEL})((?:{_MARKS}[{_ALPHABET}]){{{_CODE_LENGTH}}})")
_LONGEST = 7 * (max(map(len, _LABELS.values())) + _CODE_LENGTH)
_OWN_UNDERSCORE = re.compile(r"\\*_")


def new_placeholder(kind: FilterKind) -> str:
    code = "".join(secrets.choice(_ALPHABET) for _ in range(_CODE_LENGTH))
    return f"{_LABELS[kind]}_{code}"


def restore(text: str, values: Mapping[str, str]) -> str:
    """Replace each placeholder that `values` has. Any other stays as it is written."""
    return Restorer(values).feed(text, final=True)


class Restorer:
    """Restores one text that arrives in deltas, and holds back what may become a placeholder."""

    def __init__(self, values: Mapping[str, str]) -> None:
        self._values = values
        self._before = ""  # the end of the source that has been released
        self._held = ""

    def feed(self, delta: str, final: bool = False) -> str:
        """Take a delta, and return the restored text that nothing more can change."""
        text = self._before + self._held + delta
        released = position = len(self._before)
        pieces = []
        while match := _WRITTEN.search(text, position):
            position = match.start() + 1
            if (value := self._value(match)) is not None:
                pieces += [text[released : match.start()], value]
                released = position = match.end()
        position = max(position, len(text) - _LONGEST)
        begun = None if final else _WRITTEN.search(text, position, partial=True)
        end = begun.start() if begun else len(text)
        self._before, self._held = text[max(0, end - _LOOK_BACK) : end], text[end:]
        return "".join([*pieces, text[released:end]])

    def _value(self, match: regex.Match[str]) -> str | None:
        """Return the value, with the marks inside the placeholder whose partners are outside it."""
        label, code = ("".join(filter(str.isalnum, part)).upper() for part in match.groups())
        if (value := self._values.get(f"{label}_{code}")) is None:
            return None
        before = match.string[max(0, match.start() - _LOOK_BACK) : match.start()]
        opening, closing = unpaired_marks(match[1] + _OWN_UNDERSCORE.sub("", match[2], 1), before)
        return value + closing + opening if closing else opening + value
