"""From the toolset names in the config to the toolsets that tools are in."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping

CORE = "core"


class Toolsets:
    def __init__(self, registered: Iterable[str], named: Mapping[str, list[str]]) -> None:
        registered = set(registered)
        self._named = named
        self._includes = {CORE: sorted(registered - {CORE}), **named}
        self.names = frozenset({*registered, *self._includes})

    def expand(self, names: Iterable[str]) -> set[str]:
        """`names`, and all that they include."""
        found: set[str] = set()
        pending = list(names)
        while pending:
            if (name := pending.pop()) not in found:
                found.add(name)
                pending += self._includes.get(name, ())
        return found

    def problems(self) -> Iterator[str]:
        for name, members in self._named.items():
            for member in members:
                if member not in self.names:
                    known = ", ".join(sorted(self.names))
                    yield f"tools.toolsets.{name}: there is no toolset {member!r} (known: {known})"
                elif name in self.expand([member]):
                    yield f"tools.toolsets.{name}: includes itself through {member!r}"
