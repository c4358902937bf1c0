"""Secrets: Sluice's own credentials, and tokens that can be told by their shape."""

import re
import shlex
from collections.abc import Iterable
from functools import cache, cached_property
from itertools import groupby

from hooks.filters.rules import Literals, PrefixFinder, Rule, RuleMatch, SearchRule, compile_probe
from hooks.filters.shapes import SHAPES

CREDENTIAL = "credential"
"""The kind of a match of Sluice's own credentials."""

# Shorter ones would redact ordinary words: local servers take keys such as "none" or "ollama".
_CREDENTIAL = re.compile(r"(?s).{8,}|(?=.*\d)(?=.*[^\W\d]).{6,}")
# "sk-" also ends ordinary words. Longer prefixes are telling even in the middle of one.
_DISTINCTIVE_PREFIX = 4
_WORD_START = "(?<![A-Za-z0-9])"
# Too long and too irregular to be a word or a placeholder.
_RANDOM = r"(?=.{0,40}[A-Za-z])(?=.{0,40}(?:[0-9]|[a-z][A-Z].{0,40}[A-Z]))\S{8,}+"


def distinctive_credentials(credentials: Iterable[str]) -> set[str]:
    """Keep the credentials that are safe to redact, since they cannot be ordinary words."""
    return set(filter(_CREDENTIAL.fullmatch, map(str.strip, credentials)))


def secret_rules(credentials: Iterable[str]) -> list[Rule]:
    """Return the rules for known token shapes and for these exact credentials."""
    return [*_SHAPE_RULES, *credential_rules(credentials)]


def credential_rules(credentials: Iterable[str]) -> list[Rule]:
    """Return the rule for these exact credentials, if any of them is distinctive."""
    values = distinctive_credentials(credentials)
    return [_Credentials(CREDENTIAL, values)] if values else []


def redact_private_key_tails(text: str, replacement: str) -> str:
    """Redact the end of a private key whose first line is missing.

    Clipping a stored tool result can remove the line by which the rules recognise a key.
    """
    if "-----END " not in text:
        return text
    import regex

    gap, material = r"(?:\\+[nr]?|\s)++", "[A-Za-z0-9+/=]"
    lines = rf"(?:{material}{{16,}}+{gap})*+{material}++{gap}"
    ending = "-----END [A-Z0-9 ]{0,24}PRIVATE KEY[A-Z ]*-----"
    return regex.sub(f"(?r){lines}{ending}", replacement, text)  # backwards, so that it is linear


_compile = cache(re.compile)
_compile_probe = cache(compile_probe)


class _Credentials(Literals):
    def beginning(self, text: str) -> RuleMatch | None:
        return _random_end(text, self.undecided(text, 0), CREDENTIAL)


class _PrefixedTokens(Rule):
    """One search for all the prefixes. A body is compiled when its prefix first turns up.

    Only a prefix that starts a word is redacted with its token. Otherwise every word that ends
    in "s" or "g" would have to wait for the next delta.
    """

    cue = "[Ss]ecret|SECRET|AccountKey|SharedAccessKey"

    def __init__(self) -> None:
        self._shapes = {prefix: shape for shape in SHAPES for prefix in shlex.split(shape.prefixes)}
        self.context = max(map(len, self._shapes)) + 1

    @cached_property
    def _prefix(self) -> re.Pattern[str]:
        return re.compile(_any_of(self._shapes))

    @cached_property
    def _prefixes(self) -> PrefixFinder:
        prefixes = (prefix for prefix, shape in self._shapes.items() if not shape.labelled)
        return PrefixFinder(prefixes, after=_WORD_START)

    def scan(self, text: str, position: int, final: bool) -> tuple[list[RuleMatch], int]:
        findings: list[RuleMatch] = []
        limit = len(text) if final else self._prefixes.find(text, position)
        at = max(0, position - self.context + 1)
        while (prefix := self._prefix.search(text, at)) and prefix.start() < limit:
            at = prefix.start() + 1
            start = self._start(prefix)
            if start is None or start < position:
                continue
            shape = self._shapes[prefix[0]]
            if not final and _compile_probe(shape.body).match(text, prefix.end(), partial=True):
                return findings, max(position, prefix.start())
            if body := _compile(shape.body).match(text, prefix.end()):
                start, end = body.span("secret") if shape.labelled else (start, body.end())
                findings.append(_finding(text, start, end, shape.kind))
                position = end
                at = max(at, position - self.context + 1)
                if position > limit:
                    limit = self._prefixes.find(text, position)
        return findings, limit

    def beginning(self, text: str) -> RuleMatch | None:
        prefix = self._prefix.match(text, self.scan(text, 0, final=False)[1])
        if not prefix or self._shapes[prefix[0]].labelled:
            return None
        return _random_end(text, prefix.start(), self._shapes[prefix[0]].kind)

    def _start(self, prefix: re.Match[str]) -> int | None:
        """Where redaction could begin, or None if this prefix is just part of a word."""
        if self._shapes[prefix[0]].labelled:
            return prefix.end()
        if _compile(_WORD_START).match(prefix.string, prefix.start()):
            return prefix.start()
        return prefix.end() if len(prefix[0]) >= _DISTINCTIVE_PREFIX else None


class _BotTokens(SearchRule):
    """Telegram's and Discord's tokens, which begin with the bot's id and not with a prefix."""

    _TOKEN = (
        r"(?a)[0-9MNO](?:"
        r"(?<=\d)(?<!\d\d)(?P<telegram>\d{5,15}:(?:AA[\w-]{30,}|[\w-]{35}(?![A-Za-z0-9-])))"
        r"|(?<![A-Za-z0-9].)(?<!\d)[\w-]{22,27}\.[\w-]{6}\.(?=[a-z_]*+[A-Z0-9-])[\w-]{27,})"
    )
    _BEGINNING = (
        r"(?a)[0-9MNO](?:"
        r"(?<=\d)(?<!\d\d)(?:\d{0,15}|\d{5,15}:[\w-]*+)"
        r"|(?<![A-Za-z0-9].)(?<!\d)(?:[\w-]{0,27}|[\w-]{22,27}\.[\w-]{0,6}(?:\.[\w-]*+)?))\Z"
    )
    # Trying every digit of a log is slow, so a search starts just before a token's last part.
    _LAST_PART = r"(?a)[:.][\w-]{27}"
    _BEFORE_LAST_PART = 35

    def find(self, text: str, position: int, limit: int) -> RuleMatch | None:
        if not (last := _compile(self._LAST_PART).search(text, position)):
            return None
        position = max(position, last.start() - self._BEFORE_LAST_PART)
        match = _compile(self._TOKEN).search(text, position)
        if not match or match.start() >= limit:
            return None
        return _finding(text, *match.span(), "telegram" if match["telegram"] else "discord")

    def undecided(self, text: str, position: int) -> int:
        last_word = max(position, text.rfind(" ", position), text.rfind("\n", position))
        match = _compile(self._BEGINNING).search(text, last_word)
        return match.start() if match else len(text)


def _any_of(words: Iterable[str]) -> str:
    """Return a pattern for the longest of the words. As a tree, it is searched much faster."""
    choices = [
        re.escape(initial) + _any_of(word[1:] for word in group) if initial else ""
        for initial, group in groupby(sorted(words, reverse=True), key=lambda word: word[:1])
    ]
    return choices[0] if len(choices) == 1 else f"(?:{'|'.join(choices)})"


def _random_end(text: str, start: int, kind: str) -> RuleMatch | None:
    return RuleMatch(start, len(text), kind) if _compile(_RANDOM).fullmatch(text, start) else None


def _finding(text: str, start: int, end: int, kind: str) -> RuleMatch:
    """Make a finding without trailing underscores, which more likely close an emphasis."""
    return RuleMatch(start, start + (len(text[start:end].rstrip("_")) or end - start), kind)


_SHAPE_RULES = (_PrefixedTokens(), _BotTokens())
