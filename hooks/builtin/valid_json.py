"""The `json` gate, which has the model answer again unless it wrote JSON that fits a schema."""

from __future__ import annotations

import json
import re
from functools import partial
from typing import TYPE_CHECKING, Any, NoReturn

from msgspec import Struct

from hooks.plugins import Registrations
from hooks.schemas import check_schema, find_mismatch, validator_for
from hooks.settings import ALL_SURFACES
from hooks.step import HookAnswer, HookInfo, PendingText, PipelineStep

if TYPE_CHECKING:
    from jsonschema.protocols import Validator

PROMPT = "Give your final answer as one JSON value, with no other text and no code fence."
HINT = "Your response was not sent. {} Write it again, as JSON alone."

_FENCED = re.compile(r"(`{3,})(?:json)?[ \t]*\r?\n(.*)\1", re.DOTALL | re.IGNORECASE)


class Options(Struct, kw_only=True, forbid_unknown_fields=True):
    schema: dict[str, Any] | None = None

    def __post_init__(self) -> None:
        if self.schema is not None:
            check_schema(self.schema)


def register(hook: HookInfo, options: Options, into: Registrations) -> None:
    validator, prompt = None, PROMPT
    if options.schema is not None:
        validator = validator_for(options.schema)
        prompt += f" It must fit this JSON Schema: {json.dumps(options.schema, ensure_ascii=False)}"
    ask = partial(_ask, validator)
    into.steps.append(PipelineStep(hook, "gate", ALL_SURFACES, ask, reads_visible=False))
    if hook.enforced and "final" in (hook.options.surfaces or ()):
        into.prompts.append((hook, prompt))


def _ask(validator: Validator | None, pending: PendingText) -> HookAnswer:
    fault = "" if pending.partial else _fault(validator, pending)
    return HookAnswer("nudge", HINT.format(fault), reason=fault) if fault else HookAnswer("pass")


def _fault(validator: Validator | None, pending: PendingText) -> str:
    """Say in a sentence what is wrong with the text, or return "" if nothing is."""
    text, origin = pending.text.strip(), pending.origin
    if fenced := _FENCED.fullmatch(text):
        # A chat shows a fence as a block of code, but a program's parser would fail on it.
        if origin.platform and not origin.in_chat:
            return "It has a code fence around the JSON."
        text = fenced[2]
    try:
        value = json.loads(text, parse_constant=_refuse_constant)
        mismatch = find_mismatch(validator, value) if validator else ""
    except ValueError as error:
        return f"It is not valid JSON: {error}."
    except RecursionError:
        return "It is nested too deeply."
    return mismatch and f"It does not fit the schema{mismatch}."


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"JSON has no {name}")
