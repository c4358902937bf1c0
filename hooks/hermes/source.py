"""Reads the names that a user's code mentions, without running it."""

import ast
import contextlib
import os
import re
import sys
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

MAX_DATA_BYTES = 2**18  # a larger file is no list of rules
_DATA = (".yaml", ".yml", ".json", ".toml", ".txt", ".ini", ".cfg", ".conf")
_NOT_ITS_OWN = re.compile(r"\..*|tests?|test_.*|conftest\.py|docs|venv|node_modules|__pycache__")
_WORD = re.compile(r"[\w./-]+")
_FINDS_HOME = re.compile(r"(\$\{?)?HERMES_HOME|hermes_constants|hermes_cli")
_GUARDING = ("pre_tool_call", "tool_request", "tool_execution")  # a hook, and two middlewares
_ASKS_ELSEWHERE = re.compile(
    r"urllib\.request|urllib3|http\.client|requests|httpx|aiohttp|grpc|socket|websockets?"
    r"|subprocess|sqlite3|redis|psycopg2?"
)
_CONFIG_PATH = ("hermes_constants", "get_config_path")


@dataclass
class Source:
    """The strings and imports of some code. Docstrings are not among its strings."""

    folder: Path
    texts: set[str] = field(default_factory=set)  # its strings, and the values in its data files
    keys: set[str] = field(default_factory=set)  # the strings that it only looks up, as in `a["b"]`
    imports: set[tuple[str, str]] = field(default_factory=set)  # a module, and a name or ""
    ctx_members: set[str] = field(default_factory=set)  # such as `llm`, from `self._ctx.llm`
    own_modules: set[str] = field(default_factory=set)  # the names of its files and folders
    editors: set[str] = field(default_factory=set)  # its functions that write to `args[...]`
    hosts: set[str] = field(default_factory=set)  # "hermes" and "sluice", if it says so anywhere
    _libraries: set[str] = field(default_factory=set)

    @classmethod
    def read(cls, folder: Path) -> "Source":
        source = cls(folder)
        source._add_folder(folder)
        return source

    @property
    def strings(self) -> set[str]:
        return self.texts | self.keys

    @property
    def asks_for_home(self) -> bool:
        """Whether it finds Hermes's home or config in a way that Sluice answers."""
        return any(map(_FINDS_HOME.match, (*self.strings, *(it for it, _ in self.imports))))

    @property
    def calls_load_config(self) -> bool:
        return any(module.startswith("hermes_cli") for module, _ in self.imports)

    @property
    def asks_for_config(self) -> bool:
        opens_it = any(it.endswith("config.yaml") for it in self.strings)
        return self.calls_load_config or opens_it or _CONFIG_PATH in self.imports

    @property
    def spells_out_home(self) -> bool:
        return any(".hermes" in it.split("/") for it in self.strings)

    @property
    def is_for_hermes(self) -> bool:
        """Whether it speaks of Hermes, and not of Sluice."""
        return self.hosts == {"hermes"}

    @property
    def means_to_guard(self) -> bool:
        """Whether it names one of Hermes's ways to stop a tool call."""
        return not self.texts.isdisjoint(_GUARDING)

    @property
    def asks_elsewhere(self) -> bool:
        """Whether it can reach a server, a program or a database, which may hold its rules."""
        names = (it for module, name in self.imports for it in (module, f"{module}.{name}"))
        return any(map(_ASKS_ELSEWHERE.fullmatch, names))

    def add_library_of(self, function: object) -> None:
        """Read the installed package that a callback comes from, if a plugin only wraps one."""
        while isinstance(function, partial):
            function = function.func
        package = str(getattr(function, "__module__", "")).partition(".")[0]
        file = getattr(sys.modules.get(package), "__file__", None)
        if file and package not in (*sys.stdlib_module_names, "hooks", "agent", *self._libraries):
            self._libraries.add(package)
            path = Path(file)
            if path.stem == "__init__":
                self._add_folder(path.parent)
            else:
                self._add_file(path)

    def _add_folder(self, folder: Path) -> None:
        for parent, folders, files in os.walk(folder):
            folders[:] = [it for it in folders if not _NOT_ITS_OWN.fullmatch(it)]
            self.own_modules.update(Path(it).stem for it in (*folders, *files))
            for name in files:
                if not _NOT_ITS_OWN.fullmatch(name):
                    self._add_file(Path(parent, name))

    def _add_file(self, path: Path) -> None:
        # What is wrong with a file is reported when it is imported.
        self.texts.update(data_values(path))
        if path.suffix != ".py" and path.stem != "plugin":
            return
        try:
            text = path.read_bytes()
        except OSError:
            return
        self.hosts.update(it for it in ("hermes", "sluice") if it.encode() in text.lower())
        if path.suffix == ".py":
            try:
                with warnings.catch_warnings(action="ignore"):
                    self._add_code(ast.parse(text))
            except (SyntaxError, ValueError, RecursionError):
                self.texts.update(it for it in _GUARDING if it.encode() in text)

    def _add_code(self, tree: ast.AST) -> None:
        comments: set[ast.AST] = set()
        keys: set[ast.AST] = set()
        for node in ast.walk(tree):  # which gives each node before its children
            match node:
                case ast.Constant(value=str(text)) if node not in comments:
                    (self.keys if node in keys else self.texts).add(text)
                case ast.Expr(value=value):
                    comments.add(value)
                case ast.Subscript(slice=key):
                    keys.add(key)
                case ast.Call(func=ast.Attribute(attr="get" | "pop"), args=[key, *_]):
                    keys.add(key)
                case ast.Attribute(value=ast.Name(id=name) | ast.Attribute(attr=name)):
                    self.ctx_members.update([node.attr] if name.endswith("ctx") else [])
                case ast.FunctionDef() | ast.AsyncFunctionDef() if _writes_to_args(node):
                    self.editors.add(node.name)
                case ast.Import(names=names):
                    self.imports.update((it.name, "") for it in names)
                case ast.ImportFrom(module=str(module), names=names, level=0):
                    self.imports.update((module, it.name) for it in names)


def _writes_to_args(function: ast.AST) -> bool:
    items = (it for it in ast.walk(function) if isinstance(it, ast.Subscript))
    return any(not isinstance(it.ctx, ast.Load) and ast.unparse(it.value) == "args" for it in items)


def data_values(path: Path) -> list[str]:
    """Return the keys and values of a small file of settings, in any of the usual formats."""
    with contextlib.suppress(OSError):
        if path.suffix in _DATA and path.is_file() and path.stat().st_size <= MAX_DATA_BYTES:
            text = path.read_bytes().replace(b"\0", b"").decode("ascii", "ignore")
            values = re.split(r"""(?m)#.*|^\s*- |[\n:="']""", text)
            return [it.strip() for it in values]
    return []


def strings_in(value: object) -> Iterator[str]:
    """Yield the keys and texts of nested settings."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.items() if isinstance(value, dict) else value:
            yield from strings_in(item)


def names_in(texts: Iterable[str], telling: frozenset[str]) -> set[str]:
    """Return the names that stand alone or in a list or pattern, and not in a sentence.

    Words with spaces between them count as a list if one of them is among `telling`.
    """
    names: set[str] = set()
    for text in texts:
        words = _WORD.findall(re.sub(r"\\.|\.[*+]", "|", text))
        if not re.search(r"\w +\w", text) or not telling.isdisjoint(words):
            names.update(words)
    return names
