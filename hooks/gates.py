"""Adapts gates, which are classes with `check(response, context)`, to pipeline steps."""

import copy
import inspect
from collections.abc import Awaitable
from dataclasses import asdict, dataclass
from functools import partial
from types import ModuleType
from typing import Any

import msgspec

from hooks.plugins import Registrations
from hooks.settings import ALL_SURFACES, Action, GateEntry
from hooks.step import HookAnswer, HookInfo, PendingText, PipelineStep
from hooks.surrogates import repair_surrogates

DEFAULT_HINT = "Your last response did not pass a check. Write it again."


@dataclass(frozen=True, slots=True)
class HookResult:
    """A gate's verdict. `message` stands in for a text that is blocked or waits for review.

    For a nudge, it is the hint that the model gets.
    """

    passed: bool
    action: Action = "block"
    message: str = ""


class Hook:
    """An optional base class for gates. `check` may also be an `async def`."""

    module_name: str = ""
    system_prompt_addition: str = ""
    nudge_message: str = ""

    def check(
        self, response: str, context: dict[str, Any]
    ) -> HookResult | bool | Awaitable[HookResult | bool]:
        """Judge a text. True passes it, and False nudges with `nudge_message`."""
        raise NotImplementedError


class GateAdapter:
    """Wraps a user's gate object. Raises `TypeError` if that is malformed."""

    def __init__(self, instance: Any, entry: GateEntry) -> None:
        try:
            inspect.signature(instance.check).bind("", {})
        except (AttributeError, TypeError) as error:
            name = type(instance).__name__
            raise TypeError(f"{name}.check must take (response, context): {error}") from None
        self.name = _text_attribute(instance, "module_name")
        self.prompt = _text_attribute(instance, "system_prompt_addition")
        self._hint = _text_attribute(instance, "nudge_message") or DEFAULT_HINT
        self._check = instance.check
        self._entry = entry

    def register(self, hook: HookInfo, into: Registrations) -> None:
        """Add the gate's step and its part of the system prompt. The gate may rename `hook`."""
        hook.name = self.name or hook.name
        into.steps.append(PipelineStep(hook, "gate", ALL_SURFACES, partial(self._ask, hook)))
        if self.prompt and not self._entry.shadow:
            into.prompts.append((hook, self.prompt))

    def _ask(self, hook: HookInfo, pending: PendingText) -> HookAnswer:
        result = hook.call_blocking(
            partial(self._check, pending.text, gate_context(pending, self._entry.options))
        )
        match result:
            case True:
                return HookAnswer("pass")
            case HookResult(passed) if passed:
                return HookAnswer("pass")
            case None if self._entry.passive:
                return HookAnswer("pass")
            case False:
                return HookAnswer("nudge", self._hint)
            case HookResult(_, "nudge", str() | None as hint):
                return HookAnswer("nudge", repair_surrogates(hint or self._hint))
            case HookResult(_, "block" | "review" as action, str() | None as message):
                return HookAnswer(action, repair_surrogates(message or "").strip())
            case HookResult():
                raise TypeError('action must be "block", "nudge" or "review", and message a str')
        raise TypeError(f"check returned {type(result).__name__}, not a HookResult or a bool")


def instantiate_gate(module: ModuleType, entry: GateEntry) -> GateAdapter:
    """Create the one gate that a module defines, passing it the entry's `options`."""
    cls = _gate_class(module)
    takes_options = cls.__init__ is not object.__init__ and inspect.signature(cls).parameters
    return GateAdapter(cls(**copy.deepcopy(entry.options)) if takes_options else cls(), entry)


def _gate_class(module: ModuleType) -> Any:
    """Find the gate in a module, passing over imported, base and private classes if it can."""
    classes = {
        value
        for value in vars(module).values()
        if inspect.isclass(value)
        and callable(check := getattr(value, "check", None))
        and check is not Hook.check
    }
    found = {cls for cls in classes if cls.__module__ == module.__name__} or classes
    found -= {base for cls in found for base in cls.__mro__[1:]}
    found = {cls for cls in found if not cls.__name__.startswith("_")} or found
    if not found:
        raise TypeError("it holds no class with a check(response, context) method")
    if len(found) > 1:
        names = ", ".join(sorted(cls.__name__ for cls in found))
        raise TypeError(f"it holds several gates ({names}); give each a file of its own")
    return found.pop()


def _text_attribute(instance: object, name: str) -> str:
    value = getattr(instance, name, None) or ""
    if not isinstance(value, str):
        raise TypeError(f"{name} must be a str, not {type(value).__name__}")
    return repair_surrogates(value)


def gate_context(pending: PendingText, options: dict[str, Any]) -> dict[str, Any]:
    """Return the `context` of one call of `check`. It is plain data, and the gate's to change."""
    origin = pending.origin
    context = {
        "user_message": origin.user_message,
        "surface": pending.surface,
        "platform": origin.platform,
        "model": origin.model,
        "session_id": origin.session_id,
        "sender": origin.sender,
        "chat": origin.chat,
        "role": origin.role,
        "attempt": origin.attempt,
        "segments": list(origin.segments),
        "tool_calls": [
            asdict(call) | {"arguments": _as_dict(call.arguments)} for call in origin.tool_calls
        ],
        "partial": pending.partial,
        "verdict": pending.verdict,
        "options": copy.deepcopy(options) if options else {},
        "visible_text": pending.visible(),
    }
    if pending.surface in ("call", "result"):
        context |= {"tool": pending.tool, "arguments": _as_dict(pending.arguments)}
    return context


def _as_dict(arguments: str) -> dict[str, Any]:
    """Parse a call's arguments. If they are no JSON object, the call never ran and has none."""
    try:
        return msgspec.json.decode(arguments, type=dict)
    except (msgspec.DecodeError, RecursionError):
        return {}
