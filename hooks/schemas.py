"""Checks data against a JSON Schema, without ever fetching one."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

if TYPE_CHECKING:
    from jsonschema.protocols import Validator


def validator_for(schema: dict[str, Any]) -> Validator:
    """Return a validator of the draft that the schema names, or else of 2020-12."""
    import jsonschema
    import referencing

    kind = jsonschema.validators.validator_for(schema, jsonschema.Draft202012Validator)
    # An empty registry, or a `$ref` to a URL would be fetched.
    validator: Validator = kind(schema, registry=referencing.Registry())
    return validator


def find_mismatch(validator: Validator, value: Any) -> str:
    """Return the end of a sentence, as in " at age: 'x' is not a number", or "" if it fits."""
    import jsonschema

    error = jsonschema.exceptions.best_match(validator.iter_errors(value))
    if error is None:
        return ""
    where = f" at {error.json_path.removeprefix('$.')}" if error.absolute_path else ""
    # The message quotes the value first, which may be long.
    return f"{where}: {error.message[-300:]}"


def referenced_part(schema: dict[str, Any], root: dict[str, Any]) -> Any:
    """Return the part of `root` that the schema's `$ref` points to, or None if there is none.

    It follows only a JSON pointer, and imports no library, so the event loop may call it.
    """
    if not (reference := str(schema.get("$ref"))).startswith("#/"):
        return None
    part: Any = root
    try:
        for step in unquote(reference).split("/")[1:]:
            key = step.replace("~1", "/").replace("~0", "~")
            part = part[int(key)] if isinstance(part, list) else part[key]
    except (LookupError, TypeError, ValueError):
        return None
    return part


def check_schema(schema: dict[str, Any]) -> None:
    """Raise `ValueError` if the schema is malformed, or has a `$ref` to anything outside it."""
    import jsonschema
    import referencing.exceptions
    import referencing.jsonschema

    try:
        if not isinstance(schema.get("$schema", ""), str):
            raise ValueError("'schema' needs a URL as its $schema")
        validator_for(schema).check_schema(schema)
    except jsonschema.SchemaError as error:
        raise ValueError(f"'schema' is not valid JSON Schema at {error.json_path}") from None
    root = referencing.Resource.from_contents(schema, referencing.jsonschema.DRAFT202012)
    waiting = [(root, referencing.Registry[Any]().resolver_with_root(root))]
    while waiting:
        part, resolver = waiting.pop()
        if isinstance(part.contents, dict) and (reference := part.contents.get("$ref")):
            try:
                resolver.lookup(reference)
            except referencing.exceptions.Unresolvable:
                cause = "'schema' has a $ref to something that is not in it, and none is fetched"
                raise ValueError(cause) from None
        waiting += [(it, resolver.in_subresource(it)) for it in part.subresources()]
