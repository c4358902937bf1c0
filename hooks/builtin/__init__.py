"""The gates that need no Python: `words`, `policy` and `json`.

Each is a module with an `Options` struct and a function `register(hook, options, into)`, and is
imported only if the config names it. They are Sluice's own code, so unlike a user's gate they may
run on the caller's event loop, as long as they hand long work to a thread.
"""

import importlib
from typing import cast

import msgspec

from hooks.plugins import Registrations
from hooks.settings import BuiltinKind
from hooks.step import HookInfo

_MODULES = {"words": "words", "policy": "policy", "json": "valid_json"}


def options_type(kind: BuiltinKind) -> type[msgspec.Struct]:
    """Return the struct that says which `options` a kind of gate takes."""
    module = importlib.import_module(f"{__name__}.{_MODULES[kind]}")
    return cast("type[msgspec.Struct]", module.Options)


def register(hook: HookInfo, kind: BuiltinKind, given: object, into: Registrations) -> None:
    """Add a gate's step. Options that do not fit go into `hook.error` instead."""
    try:
        options = msgspec.convert(given, options_type(kind))
    except msgspec.ValidationError as error:
        hook.add_problem(f"its options do not fit: {error}")
    else:
        importlib.import_module(type(options).__module__).register(hook, options, into)
