"""Changes a home's `config.yaml` and `.env` in place, keeping the rest and its comments."""

import io
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from dotenv.parser import parse_stream
from msgspec.structs import replace
from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap
from ruamel.yaml.error import YAMLError
from yaml import safe_load

from gateway.config import load_config
from gateway.config.document import RESTORE_BRACES, prepare_yaml
from gateway.config.environment import ConfigError, Environment, read_text
from gateway.config.settings import Config
from gateway.store.backups import publish

MODEL_KEY = "MODEL_API_KEY"  # for a server that is none of the vendors'
_VALUE = re.compile(r"""=(?:[ \t]*(['"])(?:\\.|(?!\1).)*\1|[^\n]*?(?=[ \t]+#|\n|$))""", re.DOTALL)


class Edit:
    """A change to settings and variables, which is tried at once and written by `save`.

    `config` is the home's config with the change. Raises `ConfigError` if that is not valid.
    """

    def __init__(self, home: Path, settings: Mapping[str, Any], variables: Mapping[str, str]):
        real = Environment(home / ".env").real
        for name, value in variables.items():
            if real.get(name, value) != value:
                raise ConfigError(f"{name} is set in the environment, which wins; unset it first")
        # In this order, so that no setting ever names a variable which is not there yet.
        self._texts = {
            home / ".env": with_variables(read_text(home / ".env"), variables),
            home / "config.yaml": with_settings(read_text(home / "config.yaml"), settings),
        }
        with tempfile.TemporaryDirectory(prefix=".sluice-", dir=home) as trial:
            for path, text in self._texts.items():
                Path(trial, path.name).write_bytes(text.encode(errors="surrogateescape"))
            try:
                self.config = replace(load_config(Path(trial), unfinished=True), home=home)
            except ConfigError as error:  # its line is not in any file that the user has
                raise ConfigError(re.sub(rf"{re.escape(trial)}.*?: ", "", str(error))) from None

    def save(self) -> Config:
        for path, text in self._texts.items():
            if text != read_text(path):
                keeps_mode = path.name != ".env" and path.exists()
                _replace(path.resolve(), text, path.stat().st_mode if keeps_mode else 0o600)
        return self.config


def is_written(home: Path, section: str, key: str) -> bool:
    """Whether `config.yaml` has this key. The settings cannot tell a choice from the default."""
    document = safe_load(prepare_yaml(read_text(home / "config.yaml"))) or {}
    return key in (document.get(section) or {})


def _replace(path: Path, text: str, mode: int) -> None:
    try:
        with tempfile.TemporaryDirectory(prefix=".sluice-", dir=path.parent) as private:
            draft = Path(private, path.name)
            draft.write_text(text, "utf-8")
            draft.chmod(mode)
            publish(draft, path)
    except OSError as error:
        raise ConfigError(f"{path}: cannot be written: {error.strerror}") from None


def with_variables(text: str, variables: Mapping[str, str]) -> str:
    lines = [(it.key or "", it.original.string) for it in parse_stream(io.StringIO(text))]
    text = "".join(_assigned(it, variables[key]) if key in variables else it for key, it in lines)
    for name, value in variables.items():
        if name not in dict(lines):
            text += ("\n" if text[-1:] not in "\n" else "") + _assigned(f"{name}=\n", value)
    return text


def _assigned(line: str, value: str) -> str:
    # Bare where it can be, since `docker run --env-file` keeps quotes.
    if not re.fullmatch(r"[\w.,:/@+=-]*", value):
        value = "'" + value.replace("\\", "\\\\").replace("'", "\\'") + "'"
    return _VALUE.sub(lambda _: f"={value}", line, count=1)


def with_settings(text: str, settings: Mapping[str, Any]) -> str:
    """Set each dotted name in a YAML text. An empty value clears a key, and adds none."""
    if not settings:
        return text
    # ruamel.yaml would drop the comments before a `---`, and those of an otherwise empty file.
    _, head, body = re.split(r"\A((?: *(?:---)? *(?:#.*)?\n)*)", text.removesuffix("\n") + "\n")
    yaml, out = _in_the_style_of(text), io.StringIO()
    try:
        root = yaml.load(prepare_yaml(body)) or {}
    except YAMLError:
        raise ConfigError("config.yaml has YAML that setup cannot edit; edit it by hand") from None
    for name, value in settings.items():
        _put(root, name.split("."), value, top=True)
    yaml.dump(root, out)
    return head.lstrip("\n") + out.getvalue().translate(RESTORE_BRACES)


def _put(section: dict[str, Any], path: list[str], value: Any, *, top: bool = False) -> None:
    key, *rest = path
    if key not in section:
        if value == "":
            return
        if isinstance(section, CommentedMap) and not top:
            section.insert(0, key, None)  # after the last key comes the next section's comment
    if rest:
        section[key] = section.get(key) or {}
        _put(section[key], rest, value)
    else:
        section[key] = value


def _in_the_style_of(text: str) -> YAML:
    yaml = YAML()
    yaml.preserve_quotes, yaml.width = True, 2**16
    step = len(found[1]) if (found := re.search(r"(?m)^( +)\w", text)) else 2
    dash = 0 if re.search(r"(?m)^( *)\w.*:\n\1- ", text) else step
    yaml.indent(mapping=step, sequence=dash + 2, offset=dash)
    return yaml
