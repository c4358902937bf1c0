"""Plugins in Hermes Agent's format: `plugin.yaml`, and `register(ctx)` in `__init__.py`."""

import copy
import inspect
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

import structlog

from hooks.command_names import SLASH
from hooks.outcome import Origin
from hooks.prose import changed_token
from hooks.settings import PluginEntry, Surface
from hooks.step import HookAnswer, HookInfo, PendingText, PipelineStep
from hooks.surrogates import repair_surrogates

log = structlog.get_logger()

COMMAND_TIMEOUT = 30.0  # at least; somebody asked for it and is waiting

_TOOL_ARGUMENTS = (
    "name toolset schema handler check_fn requires_env is_async description emoji override"
)
_TOOL_CALL = "tool_name args task_id session_id tool_call_id turn_id api_request_id"
_TOOL_RESULT = f"{_TOOL_CALL} result duration_ms status error_type error_message"
_TURN = "session_id task_id turn_id model platform"
_HERMES_KEYWORDS = {
    "transform_llm_output": "response_text session_id model platform",
    "pre_llm_call": f"{_TURN} user_message conversation_history is_first_turn sender_id",
    "post_llm_call": (
        f"{_TURN} user_message assistant_response conversation_history content_segments"
    ),
    "pre_tool_call": f"{_TOOL_CALL} middleware_trace",
    "post_tool_call": f"{_TOOL_RESULT} middleware_trace",
    "transform_tool_result": _TOOL_RESULT,
    "on_session_start": "session_id model platform",
    "on_session_end": f"{_TURN} completed interrupted",
}
EVENT_KEYWORDS = {
    **{name: f"{words} telemetry_schema_version" for name, words in _HERMES_KEYWORDS.items()},
    "transform_interim_output": "text surface session_id model platform already_streamed",
}
VALID_HOOKS = frozenset(EVENT_KEYWORDS)

_TRANSFORMS: dict[str, frozenset[Surface]] = {
    "transform_llm_output": frozenset({"final"}),
    "transform_interim_output": frozenset({"commentary", "status", "progress"}),
}


class GuardNotLoaded(Exception):
    """The failure of each check by a guard that could not be loaded."""


def absent_guard() -> None:
    """Stand in for a guard that did not load, so that each call counts as a failure of it."""
    raise GuardNotLoaded("the call goes on without its check")


@dataclass(frozen=True, slots=True)
class Callback:
    """A function that a plugin has registered for an event."""

    hook: HookInfo
    event: str
    function: Callable[..., Any]
    keywords: tuple[str, ...]  # those of the event that it accepts
    # Gives a tool's name and arguments as this plugin knows them, if those are not Sluice's.
    show_call: Callable[[str, dict[str, Any]], tuple[str, dict[str, Any]]] | None = None

    def bind(self, origin: Origin, given: dict[str, Any]) -> partial[Any]:
        """Prepare the call with its own copy of the arguments. `origin` fills in the rest."""
        known = {
            "session_id": origin.session_id,
            "task_id": origin.session_id,
            "turn_id": origin.turn_id,
            "model": origin.model,
            "platform": origin.platform,
            "user_message": origin.user_message,
            "middleware_trace": [],
            "telemetry_schema_version": "hermes.observer.v1",
            **given,
        }
        if self.show_call and "tool_name" in given:
            shown = self.show_call(given["tool_name"], given.get("args") or {})
            known["tool_name"], known["args"] = shown
        return partial(self.function, **{k: copy.deepcopy(known.get(k)) for k in self.keywords})


@dataclass(frozen=True, slots=True)
class PluginCommand:
    """A chat command that a plugin has registered."""

    description: str
    args_hint: str
    hook: HookInfo
    handler: Callable[[str], Any]

    async def run(self, args: str) -> str | None:
        """Run the handler and return its reply, which is not yet cleared. It never raises."""
        timeout = max(self.hook.options.timeout, COMMAND_TIMEOUT)
        try:
            reply = (await self.hook.runner.call(partial(self.handler, args), timeout)).unwrap()
            return None if reply is None else repair_surrogates(str(reply))
        except Exception:
            log.exception("plugin command failed", hook=self.hook.name)
            return f"That command failed in the plugin {self.hook.name}. The log says why."


class PluginSkill(NamedTuple):
    """A skill that a plugin has registered."""

    name: str  # `plugin:skill`
    path: Path  # its instructions
    description: str  # if empty, that of the file's front matter


@dataclass
class Registrations:
    """All that gates and plugins have registered, each kind in the order in which it runs."""

    hooks: list[HookInfo] = field(default_factory=list)
    steps: list[PipelineStep] = field(default_factory=list)
    prompts: list[tuple[HookInfo, str]] = field(default_factory=list)
    callbacks: list[Callback] = field(default_factory=list)
    tools: list[dict[str, Any]] = field(default_factory=list)
    commands: dict[str, PluginCommand] = field(default_factory=dict)
    skills: list[PluginSkill] = field(default_factory=list)

    def count(self) -> int:
        return len([*self.steps, *self.callbacks, *self.tools, *self.commands, *self.skills])


class PluginContext:
    """The `ctx` of `register(ctx)`.

    A registration that Sluice cannot honour is reported as the plugin's problem and does not raise,
    so the rest of the plugin still works.
    """

    profile_name = "default"

    def __init__(
        self, hook: HookInfo, entry: PluginEntry, manifest: dict[str, Any], into: Registrations
    ) -> None:
        defaults = {"version": "", "description": "", "author": "", "kind": "standalone"}
        lists: dict[str, Any] = {"requires_env": [], "provides_tools": [], "provides_hooks": []}
        self.manifest = SimpleNamespace(**defaults | lists | manifest | {"name": hook.name})
        self._hook = hook
        self._entry = entry
        self._into = into

    def get_config(self, key: str, default: Any = None) -> Any:
        """Return a copy of one of the plugin's `settings`, or of its own keys beside them."""
        return copy.deepcopy((self._entry.written | self._entry.settings).get(key, default))

    def register_hook(self, hook_name: str, callback: Callable[..., Any]) -> None:
        """Subscribe to one of `VALID_HOOKS`. The callback gets only the keywords that it takes."""
        if hook_name not in VALID_HOOKS:
            self._hook.add_problem(f"Sluice has no hook named {hook_name}")
            return
        try:
            keywords = _accepted_keywords(callback, EVENT_KEYWORDS[hook_name].split())
        except (TypeError, ValueError) as error:
            self._hook.add_problem(f"its {hook_name} callback cannot be called: {error}")
            return
        bound = Callback(self._hook, hook_name, callback, keywords)
        if hook_name in _TRANSFORMS:
            ask = partial(_transform, bound)
            self._into.steps.append(
                PipelineStep(self._hook, "transform", _TRANSFORMS[hook_name], ask)
            )
        else:
            self._into.callbacks.append(bound)

    def register_tool(
        self, name: str, toolset: str, schema: object, handler: object, *args: Any, **options: Any
    ) -> None:
        """Add a tool. The arguments are those of the tool registry, which checks them later."""
        given = name, toolset, schema, handler, *args
        tool = dict(zip(_TOOL_ARGUMENTS.split(), given, strict=False), **options)
        if tool.get("override") and not self._entry.allow_tool_override:
            self._hook.add_problem(f"overriding the tool {name} needs allow_tool_override: true")
        else:
            self._into.tools.append(tool)

    def register_command(
        self, name: str, handler: Callable[[str], Any], description: str = "", args_hint: str = ""
    ) -> None:
        """Add a chat command. Its handler gets the text after the command's name."""
        # Telegram allows no dash in a command.
        key = "_".join(name.lower().lstrip("/").replace("-", " ").split())
        if not key or not callable(handler):
            self._hook.add_problem(f"the command {name!r} needs a name and a function")
        elif other := self._into.commands.get(key):
            self._hook.add_problem(f"the command {SLASH}{key} already belongs to {other.hook.name}")
        else:
            help_texts = repair_surrogates((description, args_hint))
            self._into.commands[key] = PluginCommand(*help_texts, self._hook, handler)

    def register_skill(
        self, name: str, path: Path | str, description: str = "", *_: object, **__: object
    ) -> None:
        """Add the skill `PLUGIN:name`. `path` is its `SKILL.md`, or the folder that holds it."""
        file = Path(path, "SKILL.md") if Path(path).is_dir() else Path(path)
        if not re.fullmatch(r"[\w-]+", name):
            self._hook.add_problem(f"the skill {name!r} needs a name of letters, digits, _ or -")
        elif not file.is_file():
            self._hook.add_problem(f"the skill {name} has no file {file}")
        else:
            skill = PluginSkill(f"{self._hook.name}:{name}", file.absolute(), description or "")
            self._into.skills.append(skill)

    def inject_message(self, content: str, role: str = "user") -> bool:
        """Refuse to inject a message, as Hermes's own gateway does."""
        return False

    def __getattr__(self, name: str) -> Callable[..., None]:
        lack = f"Sluice has no ctx.{name}"
        if not name.startswith("register_"):
            raise AttributeError(lack)
        return lambda *args, **kwargs: self._hook.add_problem(lack)


def _accepted_keywords(callback: Callable[..., Any], offered: list[str]) -> tuple[str, ...]:
    """Return the offered keywords that `callback` takes. Raises `TypeError` if it needs others."""
    signature = inspect.signature(callback)
    takes_all = any(p.kind is p.VAR_KEYWORD for p in signature.parameters.values())
    keywords = tuple(name for name in offered if takes_all or name in signature.parameters)
    signature.bind(**dict.fromkeys(keywords))
    return keywords


def _transform(callback: Callback, pending: PendingText) -> HookAnswer:
    """Ask a transform about a text. Any result but a non-blank string leaves the text alone."""
    given = {
        "response_text": pending.text,
        "text": pending.text,
        "surface": "commentary" if pending.surface == "commentary" else "status",
        "already_streamed": False,  # text that has streamed is not offered at all
    }
    result = callback.hook.call_blocking(callback.bind(pending.origin, given))
    if not isinstance(result, str) or not (text := repair_surrogates(result)).strip():
        return HookAnswer("pass")
    if text == pending.text:
        return HookAnswer("pass", text)
    return HookAnswer("rewrite", text)


def check_preserved(hook: HookInfo, before: str, answer: HookAnswer) -> HookAnswer:
    """Apply `preserve` to a rewrite. It is Sluice's own work, and takes none of the hook's time."""
    preserves = isinstance(hook.options, PluginEntry) and hook.options.preserve
    if (
        preserves
        and answer.verdict == "rewrite"
        and (kind := changed_token(before, answer.text or ""))
    ):
        return answer._replace(problem=f"changed a protected token ({kind})")
    return answer
