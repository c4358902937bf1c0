"""The parts of `config.yaml` that shape the pipeline."""

from typing import Annotated, Any, Literal

from msgspec import Meta, Struct

ChatSurface = Literal["final", "commentary", "status", "progress", "notice"]
# What people send, a call's arguments and a tool's result. They have gates, and no other stage.
InnerSurface = Literal["message", "call", "result"]
Surface = Literal[ChatSurface, InnerSurface]
PiiKind = Literal["email", "phone", "card", "iban", "ssn", "ip"]


class HookOptions(Struct, kw_only=True, forbid_unknown_fields=True):
    """The options that gates and plugins have in common."""

    enabled: bool = True
    surfaces: list[Surface] | None = None
    platforms: list[str] | None = None
    stream: Literal["hold", "sentence", "ahead"] = "hold"
    timeout: Annotated[float, Meta(gt=0, le=86_400)] = 5.0
    on_error: Literal["skip", "block"] = "skip"
    passive: bool = False
    shadow: bool = False


class GateEntry(HookOptions, kw_only=True):
    """One entry of `agent.gates` or `agent.post_response_hooks`."""

    module: str
    on_spent: Literal["deliver", "block"] = "deliver"
    options: dict[str, Any] = {}


class PluginEntry(HookOptions, kw_only=True):
    """One entry of `plugins.entries`."""

    preserve: bool = False
    allow_tool_override: bool = False
    settings: dict[str, Any] = {}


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
    allow: list[str] = []
