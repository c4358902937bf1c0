"""Turns text into terms, and terms into the tokens that the index holds.

Nothing here guesses a language. A word is stemmed by its script, which for Latin letters means as
English, and it is also indexed by its first letters, which serves as a rough stem in any language.
Scripts without spaces are indexed by pairs of characters.

A change to what `passage_terms` returns needs a migration that empties the index.
"""

import hashlib
import re
import threading
import unicodedata
from collections import Counter
from collections.abc import Iterable
from functools import cache, lru_cache

import regex
import Stemmer

from gateway.search.english import STOP_WORDS

PREFIX_LETTERS = 5
LONGEST_WORD = 100
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}ー\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
_LETTER = rf"[[\p{{L}}\p{{N}}\p{{M}}]--[{_UNSPACED}]]"
# A run without spaces, or words with any punctuation that joins them, as in an address or an id.
_CHUNK = regex.compile(
    rf"[[{_UNSPACED}]--[\p{{P}}\p{{N}}]]+|{_LETTER}+(?:[-_.@+/:']{_LETTER}+)*|\d+|\p{{So}}",
    regex.V1,
)
_IS_UNSPACED = regex.compile(rf"[{_UNSPACED}]").match
_IS_HAN = regex.compile(r"\p{Han}").match
_JOINT = re.compile(r"[-_.@+/:']")
_IS_CODE = re.compile(r"[\d@_]").search
# Accents, the vowel marks that Hebrew and Arabic mostly leave out, and what cannot be seen.
_OPTIONAL_MARKS = regex.compile(r"[\u0300-\u036f\u0591-\u05bd\u05c1\u05c2\u064b-\u065f]")
_INVISIBLE = regex.compile(r"[\u00ad\u200c-\u200f\u2060\ufe0f]")
_LANGUAGES = {
    "ARABIC": "arabic",
    "ARMENIAN": "armenian",
    "CYRILLIC": "russian",
    "DEVANAGARI": "hindi",
    "GREEK": "greek",
    "TAMIL": "tamil",
}
_stemming = threading.Lock()  # a stemmer has state


def chunks(text: str) -> list[str]:
    """Return the text's words, ids and runs without spaces, in one case and one Unicode form."""
    if not text.isascii():
        text = _INVISIBLE.sub("", unicodedata.normalize("NFKC", text)).replace("’", "'")
    return _CHUNK.findall(text.casefold())


def is_unspaced(chunk: str) -> bool:
    return not chunk.isascii() and bool(_IS_UNSPACED(chunk))


def pairs(run: str) -> list[str]:
    return [run[at : at + 2] for at in range(len(run) - 1)] or [run]


def ideographs(run: str) -> list[str]:
    """Return the characters that can be a word by themselves."""
    return [it for it in run if _IS_HAN(it)]


def is_code(chunk: str) -> bool:
    """Whether it is an id, a number or an address, which is looked for exactly as it is."""
    return bool(_IS_CODE(chunk))


def words(chunk: str) -> list[str]:
    """Return the words of a chunk, without stop words."""
    chunk = chunk.removesuffix("'s")
    parts = () if chunk in STOP_WORDS else _JOINT.split(chunk)
    return [it[:LONGEST_WORD] for it in parts if it not in STOP_WORDS]


def stem(word: str) -> str:
    script = "" if word.isascii() else unicodedata.name(word[0], "").partition(" ")[0]
    language = _LANGUAGES.get(script, "english")
    with _stemming:
        if language == "english":
            return str(_stemmer(language).stemWord(_without_marks(word)))
        return _without_marks(_stemmer(language).stemWord(word))


def prefix(word: str) -> str:
    """Return the term for the word's first letters, or "" if it is short or has digits."""
    plain = _without_marks(word)
    return (
        f"{plain[:PREFIX_LETTERS]}*" if len(plain) >= PREFIX_LETTERS and not is_code(word) else ""
    )


def repeated(term: str) -> str:
    """Return the term that a passage has if it holds `term` more than once."""
    return f"{term} again"


def passage_terms(text: str) -> set[str]:
    counts = Counter(term for chunk in chunks(text) for term in _terms(chunk))
    return {*counts, *(repeated(term) for term, count in counts.items() if count > 1)}


def token(term: str, salt: str) -> str:
    """Return the salted digest that stands for a term in the index.

    One salt's tokens begin alike, which keeps them on the same few pages of the index.
    """
    return salt[:3] + hashlib.blake2s(f"{salt}{term}".encode(), digest_size=4).hexdigest()


def tokens(terms: Iterable[str], salt: str) -> str:
    """Return a passage's entry for the index. It is sorted, and so keeps no order of words."""
    return " ".join(sorted({token(term, salt) for term in terms}))


def clear_caches() -> None:
    """Forget the words that were seen last."""
    _spaced_terms.cache_clear()
    _word_terms.cache_clear()


def _terms(chunk: str) -> tuple[str, ...]:
    if is_unspaced(chunk):
        return (*pairs(chunk), *(ideographs(chunk) if len(chunk) > 1 else ()))
    return _spaced_terms(chunk)


@lru_cache(maxsize=8192)
def _spaced_terms(chunk: str) -> tuple[str, ...]:
    parts = words(chunk)
    whole = (chunk,) if parts != [chunk] and is_code(chunk) else ()
    return whole + tuple(term for word in parts for term in _word_terms(word))


@lru_cache(maxsize=2048)  # for the parts that addresses and dates have in common
def _word_terms(word: str) -> tuple[str, ...]:
    return (word,) if word.isdigit() else tuple(filter(None, (stem(word), prefix(word))))


@cache
def _stemmer(language: str) -> Stemmer.Stemmer:
    return Stemmer.Stemmer(language, 0)


def _without_marks(word: str) -> str:
    return word if word.isascii() else _OPTIONAL_MARKS.sub("", unicodedata.normalize("NFD", word))
