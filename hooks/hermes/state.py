"""Copies what a plugin has kept in Hermes's home to Sluice's, once."""

import contextlib
import hashlib
import os
import re
import shutil
import tempfile
from collections.abc import Collection, Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from hooks.hermes.source import Source
from hooks.importing import given_environment

SETTINGS_FILE = "hermes.yaml"  # plugins' own sections, which `config.yaml` would refuse
RECORD_FILE = "hermes-imported.txt"
# Sluice's own files, and Hermes's program, sign-ins and conversations.
_NOT_STATE = re.compile(
    r"(config\.ya?ml|\.env|auth\.(json|lock)|state\.db|sluice\.|hermes\.yaml|gateway\.pid).*"
    r"|hooks|tools|plugins|skills|documents|workspace|platforms|mcp-tokens|(store|wake)\.lock"
    r"|hermes-agent|node|venv|bin|profiles|sessions|sandboxes|checkpoints|backups|\.git"
)
# These set up Hermes itself, and some hold the keys of its models and bots.
_NOT_PLUGINS_SECTIONS = re.compile(
    r"model|fallback_.*|.*providers|auxiliary|delegation|mcp_servers|platforms|gateway|agent"
    r"|timezone|plugins|enabled|disabled|entries|telegram|discord|slack|matrix|display|goals"
    r"|terminal|memory|skills|tools|toolsets|web|browser|cron|approvals|compression|logging"
    r"|hooks|sessions"
)
_SQLITE_LOG = re.compile(r"-(wal|shm|journal)$")


def hermes_home() -> Path:
    """Return Hermes's own home, wherever plugins have since been told that it is."""
    given = given_environment().get("HERMES_HOME", "").strip()
    return Path(os.path.expanduser(given or "~/.hermes")).absolute()  # noqa: PTH111 - never raises


class Record:
    """What has come over from Hermes, so that nothing returns after it was deleted here."""

    def __init__(self, home: Path) -> None:
        self._path = home / RECORD_FILE
        self._known = set(self._path.read_bytes().split()) if self._path.exists() else set()

    def __contains__(self, what: str) -> bool:
        return self._digest(what) in self._known

    def add(self, what: str) -> None:
        self._known.add(self._digest(what))
        with self._path.open("ab") as file:
            file.write(self._digest(what) + b"\n")

    @staticmethod
    def _digest(what: str) -> bytes:
        return hashlib.sha256(what.encode(errors="surrogatepass")).hexdigest()[:32].encode()


class CopiedState(NamedTuple):
    files: list[str]  # and folders, by their place in the home
    sections: list[str]  # of Hermes's config


def copy_state(old: Path, home: Path, source: Source, names: Collection[str]) -> CopiedState:
    """Copy the files and sections that the code mentions or that bear one of its `names`.

    Return the names of those that were new. Raises `OSError`, and goes on from there the next time.
    """
    if not source.asks_for_home or not old.is_dir() or old.samefile(home):
        return CopiedState([], [])
    record, copied = Record(home), []
    places = [it.name for it in mentioned_in(old, source, names)]
    if source.folder.is_relative_to(home / "plugins"):
        places.append(source.folder.relative_to(home).as_posix())
    wanted = [it for it in places if f"{old}/{it}" not in record and (old / it).exists()]
    # All are planned first, so that a database and its log are judged together.
    for place, files in [(it, list(_missing_files(old / it, home / it))) for it in wanted]:
        for theirs, ours in files:
            if not (place.startswith("plugins/") and theirs.suffix in (".py", ".pyc")):
                _copy_file(theirs, ours)
        record.add(f"{old}/{place}")
        copied += [place] * bool(files)
    if not source.asks_for_config:
        return CopiedState(copied, [])
    return CopiedState(copied, _copy_sections(old, home, source.strings | set(names), record))


def mentioned_in(home: Path, source: Source, names: Collection[str]) -> list[Path]:
    """List the entries of a home that code may keep its state in."""
    texts = [it.split(".hermes/")[-1].split("HERMES_HOME/")[-1] for it in source.strings]
    starts = {it.lstrip("/").partition("/")[0] for it in texts if len(it) < 200} - {""}
    starts |= {name.replace(a, b) for name in names for a, b in ("-_", "_-")} | set(names)
    # Such as "audit-" of f"audit-{day}.log", and "audit-*.log" or "audit-%s.log".
    patterns = [re.sub(r"%\w|\{\w*\}|(?<=[-_.])$", "*", it) for it in starts if it[:3].isalnum()]
    patterns = [it for it in patterns if "*" in it]

    def is_mentioned(name: str) -> bool:
        forms = {name, _SQLITE_LOG.sub("", name), name.lstrip(".").partition(".")[0]}
        return bool(forms & starts) or any(fnmatchcase(name, it) for it in patterns)

    entries = sorted(home.iterdir(), reverse=True)
    return [it for it in entries if is_mentioned(it.name) and not _NOT_STATE.fullmatch(it.name)]


def read_settings(path: Path) -> dict[str, Any]:
    """Read a YAML file of sections, which need not exist. Raises `OSError` if it is not one."""
    try:
        sections = yaml.safe_load(path.read_bytes()) or {}
    except FileNotFoundError:
        return {}
    except (ValueError, RecursionError, yaml.YAMLError):  # whose message may quote a secret
        sections = None
    if not isinstance(sections, dict):
        raise OSError(f"{path} is not YAML with keys and values")
    return sections


def write_settings(home: Path, sections: Mapping[str, Any]) -> None:
    with _draft_of(home / SETTINGS_FILE) as draft:
        draft.touch(0o600)
        draft.write_text(yaml.safe_dump(sections, sort_keys=False, allow_unicode=True), "utf-8")


def _copy_sections(old: Path, home: Path, words: set[str], record: Record) -> list[str]:
    theirs, ours = read_settings(old / "config.yaml"), read_settings(home / SETTINGS_FILE)
    words = words | {part for it in words if " " not in it for part in it.split(".")}
    copied = []
    for prefix, sections in (("", theirs), ("plugins.", theirs.get("plugins"))):
        for key, value in sections.items() if isinstance(sections, dict) else ():
            is_new = f"{old}/config.yaml {prefix}{key}" not in record
            if key in words and is_new and not _NOT_PLUGINS_SECTIONS.fullmatch(key):
                (ours.setdefault("plugins", {}) if prefix else ours).setdefault(key, value)
                copied.append(f"{prefix}{key}")
    if copied:
        write_settings(home, ours)
    for section in copied:
        record.add(f"{old}/config.yaml {section}")
    return copied


def _missing_files(theirs: Path, ours: Path) -> Iterator[tuple[Path, Path]]:
    """Pair each file that Sluice's home lacks with its place there."""
    if theirs.is_dir():
        for it in sorted(theirs.iterdir(), reverse=True):  # a database's log goes before it
            if it.is_symlink() and not os.path.lexists(ours / it.name):
                yield it, ours / it.name
            elif not it.is_symlink() and it.name not in ("__pycache__", ".git"):
                yield from _missing_files(it, ours / it.name)
    elif theirs.is_file():
        database = ours.with_name(_SQLITE_LOG.sub("", ours.name))  # another's log would corrupt it
        if not os.path.lexists(ours) and not database.exists():
            yield theirs, ours


def _copy_file(theirs: Path, ours: Path) -> None:
    ours.parent.mkdir(parents=True, exist_ok=True)
    if theirs.is_file():
        with _draft_of(ours) as draft:
            shutil.copy2(theirs, draft)
    else:
        ours.symlink_to(os.path.realpath(theirs))  # a link to a folder, which may be anywhere


@contextlib.contextmanager
def _draft_of(path: Path) -> Iterator[Path]:
    """Yield a place to write the file, from which it is moved once it is whole."""
    with tempfile.TemporaryDirectory(prefix=".sluice-", dir=path.parent) as folder:
        yield Path(folder, path.name)
        Path(folder, path.name).replace(path)
