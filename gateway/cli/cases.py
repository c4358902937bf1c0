"""Reads texts and the verdicts expected for them, from YAML, JSON, JSON Lines or a table."""

from __future__ import annotations

import csv
import difflib
import io
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from msgspec import Struct

from agent.messages import mend
from gateway.config.document import Node, read_document
from gateway.config.environment import ConfigError, read_text
from gateway.config.values import build
from hooks.settings import Surface

_BETWEEN = re.compile(r"(?:[\s,\[\]]|(?:#|//).*)*")  # two JSON objects


class Case(Struct, kw_only=True):
    text: str
    expect: Literal["pass", "block", "nudge", "rewrite"]
    surface: Surface = "final"
    platform: str = ""
    user_message: str = ""

    def __post_init__(self) -> None:
        if not self.text.strip():
            raise ValueError("its text is blank, and no hook sees a blank text")


def read_cases(path: Path) -> list[tuple[str, Case]]:
    """Each with its file and line. Raises `ConfigError`, which names those of a bad one."""
    text, suffix = read_text(path), path.suffix.lower()
    if not text.strip():
        nodes = []
    elif suffix in (".yaml", ".yml"):
        root = read_document(path, lambda value, _: value)
        if not isinstance(root.value, list | None):
            raise root.error("expected a list of cases, each starting with '- '")
        nodes = root.value or []
    elif suffix.startswith(".json") or text.lstrip()[0] in "[{":
        nodes = list(_objects(path, text))
    else:
        nodes = list(_table(path, text))
    if not nodes:
        raise ConfigError(f"{path}: has no cases")
    return [(node.where, build(node, Case, "case")) for node in nodes]


def _objects(path: Path, text: str) -> Iterator[Node]:
    end, line = 0, 1
    while (between := _BETWEEN.match(text, end)) and (start := between.end()) < len(text):
        line += between[0].count("\n")
        where = f"{path}, line {line}"
        try:
            case, end = json.JSONDecoder().raw_decode(text, start)
        except (ValueError, RecursionError) as error:
            raise ConfigError(f"{where}: broken JSON: {error}") from None
        if not isinstance(case, dict) or not all(
            isinstance(it, str | None) for it in case.values()
        ):
            raise ConfigError(f'{where}: a case is like {{"text": "Hello", "expect": "pass"}}')
        yield Node({key: Node(it and mend(it), where) for key, it in case.items()}, where)
        line += text.count("\n", start, end)


def _table(path: Path, text: str) -> Iterator[Node]:
    lines = io.StringIO(text).readlines()
    start, delimiter, names = _header(path, lines)
    # Another column is the author's own, unless it looks like a misspelling.
    known = [
        name for name in names if difflib.get_close_matches(name, Case.__struct_fields__, 1, 0.8)
    ]
    reader = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True, strict=True)
    where = f"{path}, line {start + 1}"
    try:
        for cells in reader:
            if any(map(str.strip, cells[len(names) :])):
                raise ConfigError(
                    f"{where}: does not fit the header; quote a text with {delimiter!r}"
                )
            if any(map(str.strip, cells)):
                row = {name: it for name, it in zip(names, cells, strict=False) if it.strip()}
                yield Node({name: Node(row.get(name), where) for name in known}, where)
            where = f"{path}, line {start + reader.line_num + 1}"
    except csv.Error as error:
        raise ConfigError(f"{where}: broken CSV: {error}") from None


def _header(path: Path, lines: list[str]) -> tuple[int, str, list[str]]:
    """Its line, delimiter and names. A title may stand above it."""
    for number, line in enumerate(lines, 1):
        for delimiter in ",;\t|":
            cells = next(csv.reader([line[:10_000]], delimiter=delimiter, skipinitialspace=True))
            names = ["_".join(cell.lower().split()) for cell in cells]
            if "text" in names and len(names) > 1:
                return number, delimiter, names
    raise ConfigError(f"{path}, line 1: expected a header with the columns text and expect")
