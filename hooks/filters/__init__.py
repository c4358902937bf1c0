"""Redacts secrets, PII and the operator's patterns, in whole texts and in streams.

A `Rule` finds matches in plain text: see `secrets`, `pii` and `patterns`. A reader can see a secret
that the source does not spell out, so a `Finder` runs the rules over another view of it: `scanner`
reads through markup, `tables` puts a column's label before each value, and `joints` reads on from
the previous segment. `matcher` merges what they find and leaves out what is allowed, and `stream`
replaces the rest.

These must always hold:

- However a text is cut into deltas, the released pieces add up to the same result.
- No character is released while it could still become part of a match.
- A filter that runs out of time withholds the text.
- A long text is scanned in windows, so that a scan on a thread never holds the GIL for long.
"""

import json
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple, cast, get_args

from hooks.filters.matcher import Matcher, allow_rules
from hooks.filters.rules import Literals, Rule
from hooks.filters.secrets import (
    CREDENTIAL,
    credential_rules,
    redact_private_key_tails,
    secret_rules,
)
from hooks.filters.stream import REDACTED, WITHHELD, FilterStream, redact_whole
from hooks.settings import FilterKind, FilterSettings, PiiKind
from hooks.surrogates import repair_surrogates

__all__ = ["REDACTED", "WITHHELD", "FilterStream", "Filters"]


class Found(NamedTuple):
    """A value that `Filters.find` found at `text[start:end]`."""

    start: int
    end: int
    kind: FilterKind
    own_credential: bool
    """Whether it holds one of Sluice's own credentials, in which case its kind is `secrets`."""


class Filters:
    """The configured filters. Raises `ValueError` for a pattern that does not compile.

    Where a method takes `after`, that is the raw text just before this one, such as the previous
    segment of a turn. The rest of a secret that began there is redacted.
    """

    def __init__(self, settings: FilterSettings, credentials: Iterable[str] = ()) -> None:
        self.settings = settings
        self._credentials = tuple(credentials)
        self._allowed = allow_rules(settings.allow, self._credentials)
        self._patterns: list[Rule] = []
        self.holds: list[str] = []  # the patterns that need the whole text
        if settings.patterns:
            from hooks.filters.patterns import OperatorPattern

            patterns = [OperatorPattern(source) for source in settings.patterns]
            self.holds = [pattern.source for pattern in patterns if pattern.unbounded]
            self._patterns += patterns
        kinds: list[FilterKind] = ["secrets"] if settings.secrets else []
        self._rules = self._rules_for([*kinds, *settings.pii, "patterns"])
        if settings.patterns:
            # A match inside an earlier replacement merges with it, and so changes nothing.
            self._rules.append(Literals("pattern", [REDACTED, WITHHELD]))

    def stream(self, after: str = "") -> FilterStream:
        """Start redacting a text that arrives in deltas."""
        return FilterStream(self._rules, hold=bool(self.holds), after=after)

    def scan(self, text: str, after: str = "", *, continues: bool = False) -> tuple[str, list[str]]:
        """Return the redacted text, and the kinds found in order of first appearance.

        `continues` says that another text will follow this one. If this one ends in what is
        clearly the beginning of a secret, that is then redacted too.
        """
        return redact_whole(Matcher(self._rules, after), text, continues)

    def redact(self, text: str, after: str = "") -> str:
        """Replace every match, or return `WITHHELD` if a pattern ran out of time."""
        return self.scan(text, after)[0]

    def find(self, text: str, kinds: Iterable[FilterKind]) -> list[Found]:
        """Return the values of these kinds in order, whether or not the settings redact them.

        Values that overlap become one, and allowed ones are left out. Sluice's own credentials
        are found under any kinds. Raises `TimeoutError` if a pattern runs out of time.
        """
        kinds = list(kinds)
        rules = self._rules_for(kinds)
        if "secrets" not in kinds:
            rules += credential_rules(self._credentials)
        found = []
        for spans in Matcher(rules).search(text):
            for span in spans:
                own = CREDENTIAL in span.kinds
                kind = "secrets" if own else _filter_kind(span.kinds[0])
                found.append(Found(span.start, span.end, kind, own))
        return found

    def _rules_for(self, kinds: Iterable[FilterKind]) -> list[Rule]:
        rules = []
        for kind in dict.fromkeys(kinds):
            if kind == "secrets":
                rules += secret_rules(self._credentials)
            elif kind == "patterns":
                rules += self._patterns
            else:
                from hooks.filters.pii import pii_rule

                rules.append(pii_rule(kind))
        return rules + self._allowed

    def redact_data(self, value: Any) -> Any:
        """Return a redacted copy of JSON-like data. A number that matches becomes a string."""
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, str):
            text = self.redact(self._redact_embedded(value))
            return redact_private_key_tails(text, REDACTED) if self.settings.secrets else text
        if isinstance(value, Mapping):
            return self._redact_mapping(value)
        if isinstance(value, list | tuple):
            return [self.redact_data(item) for item in value]
        redacted, kinds = self.scan(str(value))
        return redacted if kinds else value

    def _redact_mapping(self, mapping: Mapping[Any, Any]) -> dict[Any, Any]:
        result: dict[Any, Any] = {}
        for key, item in mapping.items():
            name = self.redact_data(key)
            # Two redacted keys look alike, and must not cost an entry.
            result[f"{name} {len(result)}" if name in result else name] = self.redact_data(item)
        return result

    def _redact_embedded(self, text: str) -> str:
        """Look inside JSON that travels as a string, however many times it was escaped."""
        if "\\" not in text or not text.startswith(("{", "[", '"')):
            return text
        try:
            data = repair_surrogates(json.loads(text))
            redacted = self.redact_data(data)
        except (ValueError, RecursionError):
            return text
        return text if redacted == data else json.dumps(redacted, ensure_ascii=False)


def _filter_kind(kind: str) -> FilterKind:
    """Return the name under which the settings know a match's kind."""
    if kind in get_args(PiiKind):
        return cast(PiiKind, kind)
    return "patterns" if kind == "pattern" else "secrets"
