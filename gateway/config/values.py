"""Converts a document into the structs that its types name, or says which line does not fit.

`msgspec.convert` checks numbers and their bounds here, but cannot do the walk over the document:

- Its errors quote an unknown key or a wrong choice in full, and either may be a pasted secret.
- They name no line, and write `[...]` for a mapping's key, so none can be looked up for a mistake
  under `chats` or `mcp_servers`. Nor do they list the valid keys or choices.
- Even when lax, it refuses what configs have always been allowed: `off` for false, `1_000`,
  `DEBUG`, an empty section, one word for a list, and ids with commas between them.

Making up for that takes a walk that knows each setting's type, which is this module.
"""

import difflib
import functools
import re
from collections.abc import Callable, Collection
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin
from urllib.parse import urlsplit

import msgspec
import yaml
from msgspec import Struct

from adapters.settings import IdForm
from agent.local_time import known_zone
from gateway.config.document import ConfigNode, describe_key

_BOOLEANS = yaml.constructor.SafeConstructor.bool_values | {"1": True, "0": False}
_ITEM = re.compile(r"""[^\s,;\[\]"']+""")


def build(node: ConfigNode, kind: Any, path: str = "") -> Any:
    """Return the value of type `kind` that `node` describes. `path` is its dotted name."""
    origin, arguments = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return _union(node, arguments, path)
    if origin in (list, tuple):
        return origin(_items(node, arguments[0], path))
    if origin is dict:
        keys, values = arguments
        return {
            build(ConfigNode(key, item.where), keys, path): build(item, values, f"{path}.{key}")
            for key, item in mapping_entries(node, path).items()
        }
    if kind is Any:
        return _untyped(node)
    if _is_struct(kind):
        return _struct(node, kind, path)
    if not isinstance(node.value, str | None):
        raise node.error(f"{path} takes a single value; put text with ': ' or brackets in quotes")
    return _scalar(node, node.value or "", kind, path)


def mapping_entries(
    node: ConfigNode, path: str, keys: Collection[str] | None = None
) -> dict[str, ConfigNode]:
    """Return the entries of a mapping, which may be empty. Given `keys`, it refuses any other."""
    name = path or "the file"
    if not isinstance(node.value, dict | None):
        such_as = f", such as {', '.join(list(keys)[:3])}" if keys else ""
        raise node.error(f"{name} takes 'key: value' lines{such_as}")
    for key, item in (node.value or {}).items():
        if keys is not None and key not in keys:
            raise item.error(f"unknown key {describe_key(key)} in {name}. {_hint(key, keys)}")
    return node.value or {}


def _hint(word: str, choices: Collection[str]) -> str:
    if nearest := difflib.get_close_matches(word.lower(), choices, n=1):
        return f"Did you mean '{nearest[0]}'?"
    return f"Choose from: {', '.join(choices)}"


def _is_struct(kind: Any) -> bool:
    return isinstance(kind, type) and issubclass(kind, Struct)


@functools.cache  # since msgspec evaluates every annotation anew
def _fields_by_key(kind: type[Struct]) -> dict[str, msgspec.structs.FieldInfo]:
    return {field.encode_name: field for field in msgspec.structs.fields(kind)}


def _struct(node: ConfigNode, kind: type[Struct], path: str) -> Struct:
    fields = _fields_by_key(kind)
    given = mapping_entries(node, path, fields)
    values = {}
    for key, field in fields.items():
        item = given.get(key)
        if item and (item.value is not None or NoneType in get_args(field.type)):
            values[field.name] = build(item, field.type, f"{path}.{key}".lstrip("."))
        elif field.required:
            raise node.error(f"{path} needs '{key}'")
    try:
        return kind(**values)
    except ValueError as error:  # a struct's own `__post_init__`
        raise node.error(f"{path}: {error}") from None


def _union(node: ConfigNode, kinds: tuple[Any, ...], path: str) -> Any:
    """Build the member of a union whose shape the node has, or else the first."""
    if node.value is None and NoneType in kinds:
        return None

    def fits(kind: Any) -> bool:
        shape = dict if _is_struct(kind) else get_origin(kind)
        return isinstance(node.value, shape if shape in (dict, list) else str)

    kinds = tuple(kind for kind in kinds if kind is not NoneType)
    return build(node, next(filter(fits, kinds), kinds[0]), path)


def _items(node: ConfigNode, kind: Any, path: str) -> list[Any]:
    if isinstance(node.value, dict) or (isinstance(node.value, str) and _is_struct(kind)):
        raise node.error(f"{path} takes a list; start each entry with '- '")
    items = node.value if isinstance(node.value, list) else [node]
    if form := _id_form(kind):
        return [_id(item, word, form, path) for item in items for word in _words(item, path)]
    if isinstance(node.value, str):
        if get_origin(kind) is Literal:
            items = [ConfigNode(word, node.where) for word in _words(node, path)]
        elif re.search(r"[\s,]", node.value):
            raise node.error(f"{path} takes a list, such as [one, two]")
    return [build(item, kind, path) for item in items if item.value is not None]


def _words(node: ConfigNode, path: str) -> list[str]:
    if not isinstance(node.value, str | None):
        raise node.error(f"{path} takes a plain list")
    return _ITEM.findall(node.value or "")


def _id_form(kind: Any) -> IdForm | None:
    return next((it for it in get_args(kind) if isinstance(it, IdForm)), None)


def _id(node: ConfigNode, text: str, form: IdForm, path: str) -> str:
    if not form.matches(text):
        raise node.error(f"{path} takes {form.description}")
    return text


def _untyped(node: ConfigNode) -> Any:
    """Return a hook's or a provider's own options, with the types that YAML gives them."""
    if isinstance(node.value, list):
        return [_untyped(item) for item in node.value]
    if isinstance(node.value, dict):
        return {key: _untyped(item) for key, item in node.value.items()}
    if node.tag.endswith((":int", ":float", ":bool")):
        try:
            scalar = yaml.ScalarNode(node.tag, node.value)
            return yaml.constructor.SafeConstructor().construct_object(scalar)
        except (ValueError, KeyError, IndexError):
            raise node.error("not a valid number or boolean; put text in quotes") from None
    return node.value


def _scalar(node: ConfigNode, text: str, kind: Any, path: str) -> Any:
    if form := _id_form(kind):
        return _id(node, text.strip(), form, path)
    word = text.strip().lower()
    if kind is bool:
        if word not in _BOOLEANS:
            raise node.error(f"{path} takes true or false")
        return _BOOLEANS[word]
    if get_origin(kind) is Literal:
        if word not in get_args(kind):
            raise node.error(f"{path} cannot have that value. {_hint(word, get_args(kind))}")
        return word
    try:
        if (get_args(kind) or (kind,))[0] in (int, float):
            return msgspec.convert(word.replace("_", ""), kind, strict=False)
        return msgspec.convert(_validated(text, path), kind)
    except ValueError as error:
        cause = str(error).replace("`int`", "a whole number").replace("`float`", "a number")
        cause = re.sub(r", got `.*`| \| null", "", cause).replace("Expected", "takes")
        raise node.error(f"{path} {cause}") from None


def _validated(text: str, path: str) -> str:
    """Apply the check in `_CHECKS` that the setting's name calls for, if there is one."""
    if path.endswith(".base_url"):
        text = text.strip().rstrip("/")
    check = _CHECKS.get(path) or _CHECKS.get(re.split(r"[._]", path)[-1])
    # Below `env` and `headers`, the keys are not Sluice's.
    return check(text.strip()) if check and not re.search(r"\.(env|headers)\.", path) else text


def web_url(text: str) -> str:
    """Return the text if it is empty or an HTTP URL, and else raise `ValueError`."""
    try:
        url = urlsplit(text)
        valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        valid = False
    if text and (not valid or re.search(r"\s", text)):
        raise ValueError("takes a URL such as https://host/path or http://host:8080/path")
    return text


def _database_url(text: str) -> str:
    if text and not text.startswith(("postgresql://", "postgres://")):
        raise ValueError("takes a postgresql:// URL; leave it out to use SQLite")
    return text


def _time_zone(text: str) -> str:
    try:
        return known_zone(text)
    except ValueError:
        raise ValueError("takes a time zone's name, such as Europe/Berlin") from None


def _credential(text: str) -> str:
    if re.search(r"[^!-~]", text):
        raise ValueError("has a space, a curly quote or an invisible character in it")
    return text


# By a setting's whole name, or else by its last word.
_CHECKS: dict[str, Callable[[str], str]] = {
    "storage.url": _database_url,
    "url": web_url,
    "timezone": _time_zone,
    "token": _credential,
    "key": _credential,
}
