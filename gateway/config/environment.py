"""Variables: the real environment, the home's `.env`, and `NAME_FILE` forms."""

import io
import json
import os
import re
from collections.abc import Container
from pathlib import Path

from dotenv.parser import parse_stream

from hooks.importing import given_environment
from hooks.surrogates import repair_surrogates

NAME = r"[A-Za-z_][A-Za-z0-9_]*"
REFERENCE = re.compile(rf"(\$?)\$\{{({NAME})(?::-([^{{}}\n]*))?\}}")

# What `export` last put into os.environ, so that a reload can tell it from the real environment.
_exported: dict[str, str] = {}


class ConfigError(Exception):
    """A mistake in the config, and where it is. It never quotes a value, which may be a secret."""


def read_text(path: Path) -> str:
    """Return a file's text with plain line ends, or "" if there is no such file."""
    try:
        data = path.read_bytes()
    except OSError as error:
        if isinstance(error, FileNotFoundError) and not path.is_symlink():
            return ""
        raise ConfigError(f"{path}: cannot be read: {error.strerror}") from None
    try:
        # YAML names its encodings as JSON does: by a BOM, or by where the zero bytes are. Any other
        # is refused, since a guess could silently change a password.
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ConfigError(f"{path}, line {line}: not valid UTF-8; save it as UTF-8") from None
    text = re.sub(r"\r+\n|\r", "\n", text).replace("\ufeff", "").rstrip("\x1a\0")
    if control := re.search(r"[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f]", text):
        line = text.count("\n", 0, control.start()) + 1
        raise ConfigError(f"{path}, line {line}: has a control character; delete it")
    return text


class Environment:
    """The variables that one load sees. Nothing changes in the process until `export`."""

    def __init__(self, dotenv: Path) -> None:
        self.real = {k: v for k, v in given_environment().items() if v and _exported.get(k) != v}
        self.dotenv: dict[str, str] = {}
        self.used: dict[str, str] = {}
        self._lines: dict[str, str] = {}
        self._read(dotenv)

    def _read(self, path: Path) -> None:
        for name, value, (source, first), broken in parse_stream(io.StringIO(read_text(path))):
            if name is None and not broken:
                continue
            line = first + source.removesuffix(source.lstrip()).count("\n")
            where = f"{path}, line {line}"
            if name is None or value is None or not re.fullmatch(NAME, name):
                raise ConfigError(f"{where}: expected NAME=value, with any quotes closed")
            literal = source.partition("=")[2].lstrip().startswith("'")
            self.dotenv[name] = value if literal else self.expand(value, where)
            self._lines[name] = where

    def get(self, name: str) -> str:
        """Return the value of `name`, or the text of the file that `name_FILE` names, or ""."""
        for layer in (self.real, self.dotenv):
            value, file = layer.get(name, ""), layer.get(f"{name}_FILE", "")
            if value and file:
                raise ConfigError(f"{self.where(name)}: {name}_FILE is set too; keep only one")
            if file:
                path = Path(file.strip())
                if not os.path.exists(path):  # noqa: PTH110 - Path.exists raises for a long name
                    raise ConfigError(f"{self.where(f'{name}_FILE')}: there is no such file")
                value = read_text(path)
            # `docker run --env-file` leaves quotes and carriage returns in.
            if value := re.sub(r"""^(["'])(.*)\1$""", r"\2", value.strip()):
                self.used[name] = value = repair_surrogates(value)
                return value
        return ""

    def where(self, name: str) -> str:
        """Say where a variable was set, for an error."""
        if name in self._lines and name not in self.real:
            return f"{self._lines[name]} ({name})"
        return f"environment variable {name}"

    def expand(self, text: str, where: str, optional: Container[str] = ()) -> str:
        """Fill in `${NAME}` and `${NAME:-default}`. `$${NAME}` is the text `${NAME}`."""

        def value(reference: re.Match[str]) -> str:
            escaped, name, default = reference.groups()
            if escaped:
                return reference[0][1:]
            found = self.get(name)
            if not found and default is None and name not in optional:
                raise ConfigError(
                    f"{where}: the variable {name} is not set. Set it, give it a default with "
                    f"${{{name}:-default}}, or write $${{{name}}} to mean that very text"
                )
            return found or default or ""

        return REFERENCE.sub(value, text)

    def export(self) -> None:
        """Let tools and hooks see `.env`, in place of what an earlier load exported."""
        # Through bytes, since os.environ refuses text that the locale cannot encode.
        fresh = {
            name: os.fsdecode(value.encode(errors="surrogateescape"))
            for name, value in self.dotenv.items()
            if name not in self.real
        }
        for name in _exported.keys() - fresh.keys() - self.real.keys():
            os.environ.pop(name, None)
        os.environ.update(fresh)
        _exported.clear()
        _exported.update(fresh)
