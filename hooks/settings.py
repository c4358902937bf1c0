"""The parts of `config.yaml` that shape the pipeline."""

from collections.abc import Sequence
from itertools import count
from typing import Annotated, Any, ClassVar, Literal, get_args

from msgspec import UNSET, Meta, Struct

ChatSurface = Literal["final", "commentary", "status", "progress", "notice"]
# What people send, a call's arguments and a tool's result. They have gates, and no other stage.
InnerSurface = Literal["message", "call", "result"]
Surface = Literal[ChatSurface, InnerSurface]
ALL_SURFACES: frozenset[Surface] = frozenset(get_args(Surface))
PiiKind = Literal["email", "phone", "card", "iban", "ssn", "ip"]
FilterKind = Literal["secrets", "patterns", PiiKind]
BuiltinKind = Literal["words", "policy", "json"]
Action = Literal["block", "nudge", "review"]
StreamMode = Literal["hold", "sentence", "ahead"]
Timeout = Annotated[float, Meta(gt=0, le=86_400)]

_BY_KIND: Any = UNSET  # `GateEntry.__post_init__` replaces it
_BUILTIN_DEFAULTS: dict[BuiltinKind | None, dict[str, Any]] = {
    # A search cannot hang, so its limit is far past what the longest text takes.
    "words": {"on_error": "block", "timeout": 600.0, "stream": "sentence"},
    "policy": {"on_error": "block", "timeout": 60.0},
    "json": {"on_error": "block", "timeout": 60.0},
}


class HookOptions(Struct, kw_only=True, forbid_unknown_fields=True):
    """The options that gates and plugins have in common."""

    enabled: bool = True
    surfaces: list[Surface] | None = None
    platforms: list[str] | None = None
    stream: StreamMode = "hold"
    timeout: Timeout = 5.0
    on_error: Literal["skip", "block"] = "skip"
    passive: bool = False
    shadow: bool = False


class GateEntry(HookOptions, kw_only=True):
    """One entry of `agent.gates` or `agent.post_response_hooks`.

    It has either a `module` or a `builtin`, and each kind of built-in gate has defaults of its own.
    """

    module: str = ""
    builtin: BuiltinKind | None = None
    stream: StreamMode = _BY_KIND
    timeout: Timeout = _BY_KIND
    on_error: Literal["skip", "block"] = _BY_KIND
    on_spent: Literal["deliver", "block"] = "deliver"
    options: dict[str, Any] = {}

    def __post_init__(self) -> None:
        if bool(self.module) == bool(self.builtin):
            raise ValueError("a gate needs 'module' or 'builtin', and not both")
        usual, own = HookOptions(), _BUILTIN_DEFAULTS.get(self.builtin, {})
        for key in ("stream", "timeout", "on_error"):
            if getattr(self, key) is UNSET:
                setattr(self, key, own.get(key, getattr(usual, key)))
        if self.builtin == "json" and self.surfaces is None:
            self.surfaces = ["final"]


def name_gates(entries: Sequence[GateEntry]) -> list[tuple[str, GateEntry]]:
    """Pair each entry with its `module`, or with a name such as `words`, `words-2` and so on.

    Disabled entries count too, so that switching one off renames no other.
    """
    taken = {entry.module for entry in entries}
    named = []
    for entry in entries:
        numbered = (f"{entry.builtin}-{it}".removesuffix("-1") for it in count(1))
        name = entry.module or next(it for it in numbered if it not in taken)
        taken.add(name)
        named.append((name, entry))
    return named


class PluginEntry(HookOptions, kw_only=True):
    """One entry of `plugins.entries`."""

    derived: ClassVar[tuple[str, ...]] = ("written", "unfit")  # the fields that are no keys

    preserve: bool = False
    allow_tool_override: bool = False
    tool_names: Literal["hermes", "sluice"] | None = None  # None goes by the plugin's code
    settings: dict[str, Any] = {}
    written: dict[str, Any] = {}  # the whole entry, with the plugin's own keys
    unfit: list[str] = []  # its keys that have an option's name, and a value that it does not take


class PluginSettings(Struct, kw_only=True, forbid_unknown_fields=True):
    """The `plugins` section. A plugin runs only if `enabled` names it and `disabled` does not."""

    enabled: list[str] = []
    disabled: list[str] = []
    entries: dict[str, PluginEntry] = {}


class FilterSettings(Struct, kw_only=True, forbid_unknown_fields=True):
    """The `filters` section."""

    secrets: bool = True
    pii: list[PiiKind] = []
    patterns: list[str] = []
    mask: list[FilterKind] = []
    allow: list[str] = []
