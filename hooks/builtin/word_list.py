"""Finds listed words and phrases in a whole text, and keeps them out of a live preview."""

import html
import re
import string
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from functools import lru_cache
from urllib.parse import unquote

import regex

from hooks.builtin.folding import UNSPACED, continues_syllable, fold

WINDOW = 20_000  # characters at a time, so that a search on a thread never holds the GIL for long
SHORT_CHUNK, SHORT_CHUNKS_KEPT = 24, 4096

_PUNCTUATION = frozenset(string.punctuation)  # any of which may turn out to be Markdown
_AFTER_CHUNK = regex.compile(rf"(?<=[\s{UNSPACED}])")
_ENCODED = r"&#?[A-Za-z0-9]{1,32};|(?:%[0-9A-Fa-f]{2})+"
# After these come letters that a reader may not see: a link's target, or a fence's language.
_HIDING = r"\][(\[]|```|~~~"
_MARKUP = re.compile(f"({_ENCODED})|({_HIDING})")


class WordList:
    """An operator's words and phrases. The cost of a search does not grow with their number."""

    def __init__(self, words: Iterable[str]) -> None:
        self._entries = {tuple(fold(word).split()): word for word in words}
        self._lengths: dict[str, set[int]] = {}  # in tokens, of the entries that begin with each
        for tokens in self._entries:
            self._lengths.setdefault(tokens[0], set()).add(len(tokens))
        self._most_tokens = max(map(len, self._entries))
        self._longest_token = max(len(token) for tokens in self._entries for token in tokens)
        self.spellings = sorted("".join(_letters(tokens)) for tokens in self._entries)
        """Each entry without its spaces and punctuation. It is empty if nothing else is left."""
        self.is_plain = lru_cache(SHORT_CHUNKS_KEPT)(self._is_plain)  # the same words recur

    def spelling_from(self, letters: str) -> str | None:
        """Return the first spelling that begins with these letters."""
        index = bisect_left(self.spellings, letters)
        begins = index < len(self.spellings) and self.spellings[index].startswith(letters)
        return self.spellings[index] if begins else None

    def find(self, text: str) -> str | None:
        """Return the first entry that the text holds, as the operator wrote it."""
        tokens: list[str] = []
        unfinished = ""
        for start in range(0, len(text), WINDOW):
            folded, last = unfinished + fold(text[start : start + WINDOW]), ""
            is_end = start + WINDOW >= len(text)
            if not is_end:
                folded, _, last = folded.rpartition(" ")
            unfinished = last[: self._longest_token + 1]
            tokens += folded.split()
            # An entry that begins among the last tokens may end in the next window.
            decided = len(tokens) if is_end else max(len(tokens) - self._most_tokens, 0)
            if entry := self._first_entry(tokens, decided):
                return entry
            del tokens[:decided]
        return None

    def _first_entry(self, tokens: list[str], before: int) -> str | None:
        if self._lengths.keys().isdisjoint(tokens):
            return None
        for start, token in enumerate(tokens[:before]):
            for length in self._lengths.get(token, ()):
                end = start + length
                entry = self._entries.get(tuple(tokens[start:end]))
                if entry and not any(map(continues_syllable, tokens[end : end + 1])):
                    return entry
        return None

    def _is_plain(self, chunk: str) -> bool:
        """Tell whether a chunk of a stream has no markup, and no token that begins an entry."""
        tokens = _letters(fold(chunk).split())
        return not (chunk == "\n" or _MARKUP.search(chunk) or any(map(self.spelling_from, tokens)))


class WordWatch:
    """Releases a streaming text up to the first place where an entry may begin.

    What Markdown will hide depends on text that is yet to come, so this parses nothing and errs on
    the safe side. It suspects any run of tokens whose letters spell an entry, whatever spaces and
    punctuation part them, and then releases no more. The verdict is left to the finished text.

    Text is released in chunks that end with a space or with a character of an unspaced script, so a
    preview never ends in the `ass` of `assume`.
    """

    def __init__(self, words: WordList) -> None:
        self._words = words
        self._suspicious = False
        self._unfinished = ""  # the start of a chunk
        self._previous = ""  # chunk
        self._held: list[str] = []
        self._released = 0  # chunks
        self._begun: dict[str, int] = {}  # each spelling under way, and the chunk where it began
        self._may_be_hidden = False  # from a link's target or a fence to the next blank line

    def feed(self, delta: str) -> str:
        """Take a delta, and return the text that may now be shown."""
        if self._suspicious:
            return ""
        first, *others = _AFTER_CHUNK.split(delta)
        *chunks, self._unfinished = self._unfinished + first, *others
        for chunk in chunks:
            if self._begun or len(chunk) > SHORT_CHUNK or not self._words.is_plain(chunk):
                self._read(chunk)
                if self._suspicious:
                    return ""
            self._held.append(chunk)
            self._previous = chunk
        self._suspicious = len(self._unfinished) > WINDOW
        count = min(self._begun.values()) - self._released if self._begun else len(self._held)
        safe = "".join(self._held[:count])
        del self._held[:count]
        self._released += count
        return safe

    def _read(self, chunk: str) -> None:
        if len(chunk) > WINDOW:
            self._suspicious = True
            return
        if chunk == "\n" and self._previous.endswith("\n"):
            self._may_be_hidden = False
        start = 0
        for markup in _MARKUP.finditer(chunk):
            self._advance(chunk[start : markup.start()], self._may_be_hidden)
            if encoded := markup[1]:  # which code shows as it is, and prose decoded
                self._advance(f"{encoded} {unquote(html.unescape(encoded))}", optional=True)
            else:
                self._may_be_hidden = True
            start = markup.end()
        self._advance(chunk[start:], self._may_be_hidden)

    def _advance(self, text: str, optional: bool) -> None:
        """Extend the spellings under way by each token. They outlive one that is `optional`."""
        here = self._released + len(self._held)
        for token in _letters(fold(text).split()):
            # Digits may be the number of a list's item.
            begun = dict(self._begun) if optional or token.isdigit() else {}
            for letters, chunk in (*self._begun.items(), ("", here)):
                spelt = letters + token
                if spelling := self._words.spelling_from(spelt):
                    self._suspicious |= spelling == spelt
                    begun[spelt] = min(chunk, begun.get(spelt, chunk))
            self._begun = begun


def _letters(tokens: Iterable[str]) -> Iterator[str]:
    return (token for token in tokens if token not in _PUNCTUATION)
