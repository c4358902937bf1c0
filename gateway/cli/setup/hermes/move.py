"""Hermes's home as it is being read, and the report of what became of each part."""

import io
import re
from pathlib import Path
from typing import Any

import click
import yaml
from dotenv.parser import parse_stream

from adapters.terminal.view import escape_controls
from agent.decoding import decode_text
from gateway.cli.setup.editing import Edit
from gateway.cli.setup.zone import machine_zone
from gateway.config.document import read_document
from gateway.config.environment import ConfigError, Environment
from gateway.config.settings import Config

OURS = "Sluice has its own"
UNUSED = "the import does not read it"
MAX_NAMED_KEYS = 4


class Move:
    """One import. `theirs` holds the settings and variables that nothing has taken yet."""

    def __init__(self, source: Path, config: Config) -> None:
        self.source, self.home, self.config = source, config.home, config
        self.handled = {"config.yaml", "plugins", "skills", "SOUL.md", "memories", "cron"}
        self.zone = machine_zone()  # of Hermes's jobs, until its config names another
        self.done: list[str] = []
        self.left: list[str] = []
        self.theirs: dict[str, Any] = {}
        try:
            self.theirs |= mapping(yaml.safe_load(self.text("config.yaml")))
        except (ValueError, RecursionError, yaml.YAMLError):
            self.left.append("config.yaml: it cannot be read")
        lines = parse_stream(io.StringIO(self.text(".env")))
        self.theirs |= {it.key: it.value for it in lines if it.key}
        # Nothing is taken out of this copy. Hermes also reads variables at the top of its config.
        self.variables = dict(self.theirs)

    def text(self, name: str) -> str:
        """Read a file in whichever encoding it was saved. One that is missing is empty."""
        try:
            decoded = decode_text((self.source / name).read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            return ""
        except OSError:
            decoded = None
        if decoded is None:
            self.left.append(f"{name}: it cannot be read")
            return ""
        text = re.sub(r"\r+\n|\r", "\n", decoded.text)
        return re.sub(r"[\0-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ufeff]", "", text)

    def take(self, name: str) -> Any:
        return take(self.theirs, name)

    def carry(self, what: str, settings: dict[str, Any], variables: dict[str, str]) -> bool:
        """Save what Sluice lacks, and tell whether it did. Either way, the report names `what`."""
        env = Environment(self.home / ".env")
        ours = read_document(self.home / "config.yaml", lambda text, _: text)
        if any(ours.at(it).value for it in settings) or any(map(env.get, variables)):
            self.left.append(f"{what}: {OURS}")
            return False
        return self.save(what, settings, variables)

    def save(self, what: str, settings: dict[str, Any], variables: dict[str, str]) -> bool:
        try:
            Edit(self.home, settings, variables).save()
        except ConfigError as error:
            self.left.append(f"{what}: {error}")
            return False
        self.done.append(what)
        return True

    def leave_the_rest(self) -> None:
        """Name what nothing took. Hermes writes hundreds of defaults, so these share one line."""
        unset: tuple[object, ...] = (None, "", [], {})
        if unused := [_summary(name, it) for name, it in self.theirs.items() if it not in unset]:
            self.left.append(f"{', '.join(unused)}: Sluice does not use these settings")
        if rest := {path.name for path in self.source.glob("[!.]*")} - self.handled:
            self.left.append(f"{', '.join(sorted(rest))}: Sluice does not read these files")

    def report(self) -> None:
        """Print what has happened since the last report."""
        for title, items in (("Imported", self.done), ("Not carried over", self.left)):
            click.echo(escape_controls("\n  ".join([f"{title}:", *(items or ["nothing"])])))
            items.clear()


def _summary(name: str, value: object) -> str:
    """Name a setting, or a section with its keys or, if they are many, their number."""
    keys = [str(it) for it in mapping(value)]
    inner = f"{len(keys)} keys" if len(keys) > MAX_NAMED_KEYS else ", ".join(keys)
    return f"{name} ({inner})" if keys else str(name)


def mapping(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def is_on(value: object) -> bool:
    return bool(value) and str(value).lower() not in ("false", "0", "no", "off")


def listed(value: object) -> list[str]:
    """Read a list, which Hermes also takes as one text with commas."""
    items = value if isinstance(value, list) else str(value or "").split(",")
    return [text for it in items if (text := str(it).strip())]


def take(tree: object, name: str) -> Any:
    """Remove the value of this dotted name, with the sections that are empty without it."""
    key, _, rest = name.partition(".")
    section = mapping(tree)
    value = take(section.get(key), rest) if rest else section.pop(key, None)
    if section.get(key) == {}:
        del section[key]
    return value
