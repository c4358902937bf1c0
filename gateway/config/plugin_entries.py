"""Reads `plugins.entries`, where a plugin's own keys stand beside Sluice's options."""

import difflib
from typing import Any, get_args

import msgspec

from gateway.config.document import ConfigNode
from gateway.config.environment import ConfigError
from gateway.config.values import build, mapping_entries
from hooks.settings import PluginEntry


def build_entry(node: ConfigNode, path: str) -> PluginEntry:
    """Take the options that fit, and keep every key for the plugin.

    A plugin may have a key of an option's name, such as `stream: true`. So a value is refused only
    if it is a near miss of one of the option's choices.
    """
    given, options, unfit = mapping_entries(node, path), {}, []
    for field in msgspec.structs.fields(PluginEntry):
        item = given.get(field.name)
        if item is None or item.value is None or field.name in PluginEntry.derived:
            continue
        try:
            options[field.name] = build(item, field.type, f"{path}.{field.name}")
        except ConfigError:
            if any(_is_near_miss(text, field.type) for _, text in item.texts()):
                raise
            unfit.append(field.name)
    return PluginEntry(**options, written=build(node, Any) or {}, unfit=unfit)


def _is_near_miss(text: str, kind: Any) -> bool:
    if isinstance(kind, str):
        return text != kind and bool(difflib.get_close_matches(text.lower(), [kind], cutoff=0.75))
    return any(_is_near_miss(text, it) for it in get_args(kind))
