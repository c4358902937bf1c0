"""The one shape that every style of hook is adapted to when it loads."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, NamedTuple

from hooks.outcome import Origin, Verdict
from hooks.runner import Runner
from hooks.settings import GateEntry, PluginEntry, Surface
from hooks.visible import visible_text


@dataclass(eq=False)
class HookInfo:
    """A gate or plugin that the configuration enables."""

    name: str
    kind: Literal["gate", "plugin"]
    options: GateEntry | PluginEntry
    key: str  # its `module`, or its folder under plugins/
    error: str | None = None  # why it did not load, or which part of it does not work
    runner: Runner = field(default_factory=Runner, repr=False)

    @property
    def enforced(self) -> bool:
        return not (self.options.passive or self.options.shadow)

    @property
    def fails_closed(self) -> bool:
        return self.enforced and self.options.on_error == "block"

    def serves(self, origin: Origin) -> bool:
        platforms = self.options.platforms
        if platforms is not None and origin.platform not in platforms:
            return False
        return origin.hooks is None or self.name in origin.hooks or self.key in origin.hooks

    def ask(self, call: partial[Any]) -> object:
        """Make the call of a gate or transform, on this thread."""
        # A passive hook is there for its side effects, which must not happen twice.
        return self.runner.complete(call, self.options.timeout, not self.options.passive)

    def report(self, problem: str) -> None:
        self.error = f"{self.error}; {problem}" if self.error else problem


@dataclass(slots=True)
class Draft:
    """A text on its way out."""

    text: str
    surface: Surface
    origin: Origin
    by_model: bool = True  # false for progress that Sluice wrote; a notice is never a model's
    partial: bool = False  # the start of a segment that is still streaming
    verdict: Verdict | None = None  # for passive hooks: what became of the text
    _visible: str | None = field(default=None, init=False)

    def visible(self) -> str:
        if self._visible is None:
            self._visible = visible_text(self.text)
        return self._visible


class Answer(NamedTuple):
    verdict: Verdict
    text: str | None = None  # a rewrite, a block's message or a nudge's hint
    objection: str = ""  # why it cannot be used: an error, or a protected token that changed


@dataclass(frozen=True, slots=True, eq=False)
class Step:
    """One gate or transform."""

    hook: HookInfo
    stage: Literal["transform", "gate"]
    surfaces: frozenset[Surface]  # the most that its style of hook can see
    ask: Callable[[Draft], Answer]  # runs the hook's code, so it may block or raise

    def sees(self, surface: Surface, origin: Origin, *, by_model: bool = True) -> bool:
        named = self.hook.options.surfaces
        wanted = by_model and surface != "notice" if named is None else surface in named
        return wanted and surface in self.surfaces and self.hook.serves(origin)


def plain(text: str) -> str:
    """A hook's text as an exact `str` without lone surrogates, which nothing can store or send."""
    return str.encode(text, errors="replace").decode()
