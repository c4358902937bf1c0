"""JSON as models write it. What is cut short or ambiguous is refused, and never guessed at."""

import ast
import json
import re
from typing import Any

_WORDS = {"true": True, "false": False, "null": None}
# Python reads any other escape differently from JSON, or not at all.
_SHARED_ESCAPES = re.compile(r"""\\(?:[\\"'nrt]|u[0-9A-Fa-f]{4})""")


def loads(text: str) -> Any:
    """Like `json.loads`, but it takes line breaks in strings, single quotes, bare keys, a trailing
    comma and Python's `True`. Raises `ValueError`."""
    try:
        try:
            return json.loads(text, strict=False)
        except ValueError:
            if "\\" in _SHARED_ESCAPES.sub("", text):
                raise
            return literal(ast.parse(text.strip(), mode="eval").body)
    except (SyntaxError, RecursionError, MemoryError) as error:  # how Python's parser gives up
        raise ValueError("this is not JSON") from error


def literal(node: ast.expr) -> Any:
    """The JSON value that a Python expression spells. Raises `ValueError`."""
    match node:
        case ast.Name(id=word) if word in _WORDS:
            return _WORDS[word]
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [literal(item) for item in items]
        case ast.Dict(keys=keys, values=values):
            return dict(zip(map(_key, keys), map(literal, values), strict=True))
        case ast.Constant(value=str() | int() | float() | None as value):
            return value
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
            return -number
    raise ValueError("this is not a literal")


def _key(node: ast.expr | None) -> str:
    match node:
        case ast.Name(id=key) | ast.Constant(value=str() as key):
            return key
    raise ValueError("a key is not a string")
