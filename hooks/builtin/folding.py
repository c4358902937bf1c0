"""Reduces a text to the tokens by which `words` compares it with its list.

A token is a word, a punctuation mark or symbol, or one character of a script that does not part its
words by spaces. Each character is folded without regard to its neighbours, so a text may be cut
anywhere and folded in pieces.
"""

import unicodedata

import regex

from hooks.visible import INVISIBLE

# Korean is among them because it writes particles onto the word.
UNSPACED = (
    r"\p{Han}\p{Hiragana}\p{Katakana}\p{Bopomofo}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
    r"\p{Yi}\u3099\u309a\u30fc"
)
"""The inside of a character class of the `regex` package."""

_UNSPACED = regex.compile(f"[{UNSPACED}]")
# Accents, and the vowel points and stretching that Arabic and Hebrew may leave out. The voicing
# marks of kana and the vowel signs of other scripts make a different word, and stay.
_IGNORED = regex.compile(
    rf"[{INVISIBLE}\u0640]|(?![\u3099\u309a])(?=\p{{M}})[\p{{Inherited}}\p{{Arabic}}\p{{Hebrew}}]"
)
_SEPARATOR = regex.compile(r"[\s\p{Pd}\p{Pc}]")
_SYLLABLE_PART = regex.compile(r"[\p{M}\p{Hangul_Syllable_Type=V}\p{Hangul_Syllable_Type=T}]")
_ALIKE = {"ı": "i", "’": "'", "‘": "'", "ʼ": "'"}
_CHARACTERS_KEPT = 20_000


class _FoldTable(dict[int, str]):
    """A table for `str.translate` that works out each character when it first meets it."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        plain = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", character).casefold())
        folded = "".join(_spaced(_ALIKE.get(it, it)) for it in plain)
        # Signs such as ² and ™ decompose to digits and letters, yet are no part of their word.
        category = unicodedata.category(character)
        if category == "No" or (category == "So" and len(plain) > 1):
            folded = f" {folded} "
        if len(self) < _CHARACTERS_KEPT:
            self[code] = folded
        return folded


def _spaced(character: str) -> str:
    if _IGNORED.match(character):
        return ""
    if _SEPARATOR.match(character):
        return " "
    in_word = unicodedata.category(character)[0] in "LMN" and not _UNSPACED.match(character)
    return character if in_word else f" {character} "


_TABLE = _FoldTable()


def fold(text: str) -> str:
    """Return the text in its plainest form, with spaces between its tokens."""
    return text.translate(_TABLE)


def continues_syllable(token: str) -> bool:
    """Tell whether a token changes the character before it, as the mark in が changes か."""
    return bool(_UNSPACED.match(token) and _SYLLABLE_PART.match(token))
