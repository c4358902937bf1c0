"""One conversation's placeholders, and their use on the texts of a request."""

import asyncio
from collections.abc import Collection, Mapping, Sequence
from functools import partial
from typing import NamedTuple, Protocol

from hooks.filters import REDACTED, Filters, Found
from hooks.filters.secrets import redact_private_key_tails
from hooks.masking.locating import KnownValues, value_at
from hooks.masking.placeholders import new_placeholder
from hooks.offload import offload
from hooks.settings import FilterKind


class MaskedValue(NamedTuple):
    value: str
    kind: FilterKind
    placeholder: str  # empty if it has to be saved again before it is used


class MaskStore(Protocol):
    """Keeps a conversation's values for longer than one `Mask` lasts."""

    async def load(self) -> Sequence[MaskedValue]:
        """Return the values so far, oldest first."""

    async def save(self, values: Sequence[MaskedValue]) -> Sequence[MaskedValue]:
        """Keep these, and return them. One that has had a placeholder comes back with that."""


class MaskedTexts(NamedTuple):
    changed: Mapping[str, str]  # each text that held a value, and what it has become
    values: Mapping[str, str]  # those that the texts held, by placeholder


class Mask:
    """Masks the requests of one conversation. Without a `store`, its values end with it."""

    def __init__(self, filters: Filters, store: MaskStore | None = None) -> None:
        self._filters, self._store = filters, store
        self._known = KnownValues(filters)
        self._placeholders: dict[str, str] = {}  # by value
        self._loaded = False
        self._one_at_a_time = asyncio.Lock()  # gates ask beside the turn

    async def apply(self, texts: Collection[str]) -> MaskedTexts:
        """Mask texts that are sent together. Raises `TimeoutError` if a filter takes too long."""
        size = sum(map(len, texts))
        async with self._one_at_a_time:
            if self._store and not self._loaded:
                stored = await self._store.load()
                await offload(sum(len(it.value) for it in stored), partial(self._learn, stored))
                self._loaded = True
            located, new = await offload(size, partial(self._locate, texts))
            self._learn(await self._store.save(new) if self._store and new else new)
            return await offload(size, partial(self._replace, texts, located))

    def _learn(self, values: Sequence[MaskedValue]) -> None:
        for value, kind, placeholder in values:
            self._known.add(value, kind)
            if placeholder:
                self._placeholders[value] = placeholder

    def _locate(self, texts: Collection[str]) -> tuple[dict[str, list[Found]], list[MaskedValue]]:
        """Return where the values are, and a new placeholder for each that has none."""
        located = self._known.locate(texts)
        held = dict.fromkeys(
            value_at(text, span)
            for text, spans in located.items()
            for span in spans
            if not span.own_credential
        )
        kinds = {it: self._known.kinds[it] for it in held if it not in self._placeholders}
        return located, [MaskedValue(it, kind, new_placeholder(kind)) for it, kind in kinds.items()]

    def _replace(self, texts: Collection[str], located: dict[str, list[Found]]) -> MaskedTexts:
        changed: dict[str, str] = {}
        values: dict[str, str] = {}
        for text, spans in located.items():
            pieces, position = [], 0
            for span in spans:
                placeholder = REDACTED
                if not span.own_credential:
                    placeholder = self._placeholders[value := value_at(text, span)]
                    if values.setdefault(placeholder, value) != value:
                        values[placeholder] = REDACTED  # two values drew it, so it is neither
                pieces += [text[position : span.start], placeholder]
                position = span.end
            changed[text] = "".join([*pieces, text[position:]])
        for text in texts if "secrets" in self._filters.settings.mask else ():
            if (rest := redact_private_key_tails(changed.get(text, text), REDACTED)) != text:
                changed[text] = rest
        return MaskedTexts(changed, values)
