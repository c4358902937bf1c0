"""`config.yaml` as a tree that remembers its lines.

Scalars stay text until their setting's type is known, so YAML cannot turn `off` into a boolean
or a token into a number, and a variable's value is never parsed as YAML.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import yaml

from gateway.config.environment import REFERENCE, ConfigError, read_text
from hooks.surrogates import repair_surrogates

_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_YAML = "tag:yaml.org,2002:"
_TAGS = {"str", "int", "float", "bool", "null", "timestamp", "value", "seq", "map"}
# YAML would take the braces of `[${NAME}]` for its own, so they hide as private-use characters.
_HIDE_BRACES = str.maketrans("{}", "\U0010fffc\U0010fffd")
RESTORE_BRACES = {0x10FFFC: "{", 0x10FFFD: "}"}
_LAYOUT = re.compile(r"(?m)^[- \xa0]*(?:\w+:[ \xa0]+)?")


@dataclass(slots=True)
class ConfigNode:
    """A value of the file, and where it stands: a line, or the variable that overrode it."""

    value: str | list[ConfigNode] | dict[str, ConfigNode] | None
    where: str
    tag: str = f"{_YAML}str"

    def error(self, cause: str) -> ConfigError:
        return ConfigError(f"{self.where}: {cause}")

    def at(self, path: str) -> ConfigNode:
        """Return the node with this dotted name, adding an empty one if the file has none."""
        key, _, rest = path.partition(".")
        if self.value is None:
            self.value = {}
        node = ConfigNode(None, self.where)
        if isinstance(self.value, dict):
            node = self.value.setdefault(key, node)
        return node.at(rest) if rest else node

    def texts(self, name: str = "") -> Iterator[tuple[str, str]]:
        """Yield every text below this node, with the key that it stands under."""
        if isinstance(self.value, str):
            yield name, self.value
        elif isinstance(self.value, list):
            for item in self.value:
                if not item.tag.endswith(":int"):  # ids, of which there can be thousands
                    yield from item.texts(name)
        elif self.value:
            for key, item in self.value.items():
                yield from item.texts(key)


def describe_key(key: str) -> str:
    """Quote a key for an error, cut short where a lost space or colon may have joined a secret."""
    word = re.split(r"[^\w.-]", key, maxsplit=1)[0]
    if len(word) > 32 or len(re.findall(r"\d", word)) > 2:
        word = ""
    return f"'{key}'" if word == key else f"'{word}…'"


def prepare_yaml(text: str) -> str:
    """Hide from YAML what it would misread. Translating with `RESTORE_BRACES` undoes that."""
    text = REFERENCE.sub(lambda reference: reference[0].translate(_HIDE_BRACES), text)
    # Text copied from a web page often has no-break spaces where YAML needs real ones.
    if "\xa0" in text:
        text = _LAYOUT.sub(lambda layout: layout[0].replace("\xa0", " "), text)
    return text


def read_document(path: Path, expand: Callable[[str, str], str]) -> ConfigNode:
    """Parse a YAML file. `expand` takes a text and where it stands, and fills in its variables."""
    text = prepare_yaml(read_text(path))
    try:
        root = yaml.compose(text, _Loader)
        return _TreeBuilder(str(path), expand).node(root) if root else ConfigNode(None, str(path))
    except yaml.MarkedYAMLError as error:
        raise _syntax_error(path, text, error) from None
    except (yaml.YAMLError, RecursionError):
        raise ConfigError(f"{path}: not YAML, or an alias refers to itself") from None


def _syntax_error(path: Path, text: str, error: yaml.MarkedYAMLError) -> ConfigError:
    lines = text.split("\n")
    line = min(error.problem_mark.line if error.problem_mark else 0, len(lines) - 1)
    cause = str(error.problem)
    if re.match(r" *\t", lines[line]):
        cause = "indented with a tab; use spaces"
    elif error.problem_mark and lines[line].startswith("@", error.problem_mark.column):
        cause = "put a value that starts with '@' in quotes"
    elif error.context_mark and error.context_mark.line != line:
        cause += f" ({error.context} that starts on line {error.context_mark.line + 1})"
    return ConfigError(f"{path}, line {line + 1}: broken YAML: {cause}")


@dataclass
class _TreeBuilder:
    file: str
    expand: Callable[[str, str], str]

    def _where(self, source: yaml.Node) -> str:
        return f"{self.file}, line {source.start_mark.line + 1}"

    def node(self, source: yaml.Node) -> ConfigNode:
        node = ConfigNode(None, self._where(source), source.tag)
        if source.tag.removeprefix(_YAML) not in _TAGS:
            raise node.error(
                "YAML tags are not supported; quote a key or value that starts with '!'"
            )
        if isinstance(source, yaml.MappingNode):
            node.value = self._mapping(source)
        elif isinstance(source, yaml.SequenceNode):
            node.value = [self.node(item) for item in source.value]
        elif "$" in source.value:
            expanded = self.expand(source.value.translate(RESTORE_BRACES), node.where)
            node.value = repair_surrogates(expanded) or None
        elif source.tag != f"{_YAML}null":
            node.value = repair_surrogates(source.value)
        return node

    def _mapping(self, source: yaml.MappingNode) -> dict[str, ConfigNode]:
        own: dict[str, ConfigNode] = {}
        merged: dict[str, ConfigNode] = {}
        for key_source, value_source in source.value:
            value = self.node(value_source)
            value.where = self._where(key_source)
            if key_source.tag == f"{_YAML}merge":
                for part in value.value if isinstance(value.value, list) else [value]:
                    if not isinstance(part.value, dict):
                        raise value.error("'<<' takes an alias of a section")
                    merged = part.value | merged
                continue
            key = self.node(key_source).value
            if not isinstance(key, str):
                raise value.error("a key must be a name")
            if key in own:
                first = own[key].where.removeprefix(f"{self.file}, ")
                raise value.error(f"duplicate key {describe_key(key)}, already given on {first}")
            own[key] = value
        return merged | own
