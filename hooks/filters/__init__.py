"""Redacts secrets, PII and the operator's patterns, in whole texts and in streams.

A `Rule` finds matches in plain text: see `secrets`, `pii` and `patterns`. Markdown can split a
secret that a reader still sees whole, so `markup` lists the ways in which a source can be read. A
`ReadingScanner` runs the rules over one such reading, and `stream` replaces what any of them found.

These must always hold:

- However a text is cut into deltas, the released pieces add up to the same result.
- No character is released while it could still become part of a match.
- A filter that runs out of time withholds the text.
"""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from hooks.filters.rules import Literals, Rule
from hooks.filters.secrets import redact_private_key_tails, secret_rules
from hooks.filters.stream import REDACTED, WITHHELD, FilterStream
from hooks.settings import FilterSettings
from hooks.surrogates import repair_surrogates

__all__ = ["REDACTED", "WITHHELD", "FilterStream", "Filters"]


class Filters:
    """The configured filters. Raises `ValueError` for a pattern that does not compile."""

    def __init__(self, settings: FilterSettings, credentials: Iterable[str] = ()) -> None:
        self._rules: list[Rule] = secret_rules(credentials) if settings.secrets else []
        self._secrets = settings.secrets
        self.holds: list[str] = []  # the patterns that need the whole text
        if settings.pii:
            from hooks.filters.pii import pii_rule

            self._rules += map(pii_rule, dict.fromkeys(settings.pii))
        if settings.patterns:
            from hooks.filters.patterns import OperatorPattern

            patterns = [OperatorPattern(source) for source in settings.patterns]
            self.holds = [pattern.source for pattern in patterns if pattern.unbounded]
            # A match inside an earlier replacement merges with it, and so changes nothing.
            self._rules += [*patterns, Literals("pattern", [REDACTED, WITHHELD])]

    def stream(self) -> FilterStream:
        """Start redacting a text that arrives in deltas."""
        return FilterStream(self._rules, hold=bool(self.holds))

    def scan(self, text: str) -> tuple[str, list[str]]:
        """Return the redacted text, and the kinds found in order of first appearance."""
        stream = FilterStream(self._rules, hold=True)
        stream.feed(text)
        return stream.finish(), stream.kinds

    def redact(self, text: str) -> str:
        """Replace every match, or return `WITHHELD` if a pattern ran out of time."""
        return self.scan(text)[0]

    def redact_data(self, value: Any) -> Any:
        """Return a redacted copy of JSON-like data. A number that matches becomes a string."""
        if value is None or isinstance(value, bool):
            return value
        if isinstance(value, str):
            text = self.redact(self._redact_embedded(value))
            return redact_private_key_tails(text, REDACTED) if self._secrets else text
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
