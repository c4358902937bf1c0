"""The one shape that gates and transforms are adapted to, with its input and its answer."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal, NamedTuple, get_args

import msgspec

from hooks.command_names import spell_commands
from hooks.offload import offload
from hooks.outcome import AskModel, Origin, Verdict
from hooks.runner import HookRunner
from hooks.settings import ChatSurface, GateEntry, PluginEntry, Surface
from hooks.visible import visible_text

_MODEL_SURFACES = frozenset(get_args(ChatSurface)) - {"notice"}


@dataclass(eq=False)
class HookInfo:
    """A gate or plugin that the configuration enables, whether or not it loaded."""

    name: str
    kind: Literal["gate", "plugin"]
    options: GateEntry | PluginEntry
    key: str  # its name from `name_gates`, or its folder under plugins/
    problems: list[str] = field(default_factory=list)  # why it, or a part of it, did not load
    remarks: list[str] = field(default_factory=list)  # what it may miss; these refuse no start
    parts: int = 0  # how many checks, callbacks, tools, commands and skills of it are in use
    runner: HookRunner = field(default_factory=HookRunner, repr=False)
    ask_model: AskModel | None = field(default=None, repr=False)  # where an `Origin` has none

    @property
    def error(self) -> str | None:
        """Its problems in one line, if it has any."""
        return spell_commands("; ".join(self.problems)) or None

    @property
    def fault(self) -> Literal["limited", "broken"] | None:
        """It is limited if it works in part, and broken if nothing of it does."""
        if not (self.problems or self.remarks):
            return None
        return "limited" if self.parts else "broken"

    def reasons(self, command_prefix: str = "/") -> str:
        """Say all that lies behind its `fault`."""
        return spell_commands("; ".join([*self.problems, *self.remarks]), command_prefix)

    def describe_fault(self, command_prefix: str = "/") -> str:
        return f"{self.kind} {self.name}: {self.reasons(command_prefix)} (it is {self.fault})"

    @property
    def enforced(self) -> bool:
        """Whether its answers take effect. Those of a passive or shadow hook are only recorded."""
        return not (self.options.passive or self.options.shadow)

    @property
    def fails_closed(self) -> bool:
        """Whether its own failure withholds the text."""
        return self.enforced and self.options.on_error == "block"

    def applies_to(self, origin: Origin) -> bool:
        """Tell whether the hook is selected for this platform and chat."""
        platforms = self.options.platforms
        if platforms is not None and origin.platform not in platforms:
            return False
        return origin.hooks is None or self.name in origin.hooks or self.key in origin.hooks

    def call_blocking(self, call: partial[Any]) -> object:
        """Call a gate or transform, sync or async, and block this thread until it answers."""
        # A passive hook is there for its side effects, which must not happen twice.
        return self.runner.call_blocking(call, self.options.timeout, not self.options.passive)

    def hold_stream(self) -> None:
        """Allow no live preview, whatever `stream` the config gives the hook."""
        self.options = msgspec.structs.replace(self.options, stream="hold")

    def add_problem(self, problem: str) -> None:
        """Add a problem to `error`, where the operator will see it."""
        if not any(f": {problem}".endswith(f": {it}") for it in self.problems):
            self.problems.append(problem)

    def add_remark(self, remark: str) -> None:
        if remark not in self.remarks:
            self.remarks.append(remark)


@dataclass(slots=True)
class PendingText:
    """A text that the pipeline has yet to clear."""

    text: str
    surface: Surface
    origin: Origin
    by_model: bool = True  # false for progress that Sluice wrote; a notice is never a model's
    partial: bool = False  # the start of a segment that is still streaming
    verdict: Verdict | None = None  # for passive hooks: what became of the text
    tool: str = ""  # this and `arguments` are for a `call` or a `result`
    arguments: str = "{}"  # as JSON, so that each gate can have a copy of its own
    _visible: str | None = field(default=None, init=False)

    def visible(self) -> str:
        """Return the text without its Markdown, or a tool's JSON without its escapes.

        All gates share one parse.
        """
        if self._visible is None:
            of_tool = self.surface in ("call", "result")
            self._visible = visible_text(_unescaped(self.text) if of_tool else self.text)
        return self._visible

    async def parse(self) -> None:
        """Work out `visible` before any gate is asked, so that it takes none of a gate's time."""
        await offload(len(self.text), self.visible)


def _unescaped(text: str) -> str:
    """Return each key and value of a JSON text as a paragraph, and any other text as it is."""
    try:
        return "\n\n".join(_scalars(msgspec.json.decode(text)))
    except (msgspec.DecodeError, RecursionError):
        return text


def _scalars(data: object) -> Iterator[str]:
    if isinstance(data, dict | list | tuple):
        for item in data.items() if isinstance(data, dict) else data:
            yield from _scalars(item)
    else:
        yield data if isinstance(data, str) else msgspec.json.encode(data).decode()


class HookAnswer(NamedTuple):
    """What one gate or transform said about a text, before its options are applied."""

    verdict: Verdict
    text: str | None = None  # a rewrite, a nudge's hint, or the message of a block or a review
    problem: str = ""  # why it cannot be used: an error, or a protected token that changed
    reason: str = ""  # for an owner, if the gate has more to say than its message


@dataclass(frozen=True, slots=True, eq=False)
class PipelineStep:
    """One gate, or one transform of a plugin.

    A plain `ask` runs on a thread, where it may block or raise. An `async def` runs on the caller's
    event loop, which only a built-in gate may do.

    `watch` is for a gate that can follow a stream by itself, and need not be asked about each
    sentence. It makes a function that takes one segment's deltas and returns what may be shown.
    """

    hook: HookInfo
    stage: Literal["transform", "gate"]
    surfaces: frozenset[Surface]  # the most that its style of hook can see
    ask: Callable[[PendingText], Any]  # gives a `HookAnswer`
    reads_visible: bool = True  # whether a gate needs `PendingText.visible`
    watch: Callable[[], Callable[[str], str]] | None = None

    @property
    def on_loop(self) -> bool:
        """Whether `ask` is awaited, and needs no thread."""
        return inspect.iscoroutinefunction(self.ask)

    def sees(self, surface: Surface, origin: Origin, *, by_model: bool = True) -> bool:
        """Tell whether the step is asked about such a text.

        By default it gets only what the model wrote for a chat. All else needs `surfaces`.
        """
        named = self.hook.options.surfaces
        wanted = by_model and surface in _MODEL_SURFACES if named is None else surface in named
        return wanted and surface in self.surfaces and self.hook.applies_to(origin)
