"""Carries plugins with their state, and skills."""

import filecmp
import hashlib
import os
import shutil
import tempfile
from pathlib import Path

from agent.decoding import decode_text
from agent.tools.builtin.skills import find_skills, front_matter
from gateway.cli.setup.editing import Edit
from gateway.cli.setup.hermes.move import OURS, Move, listed, mapping
from hooks.hermes.source import Source
from hooks.hermes.state import copy_state
from hooks.loading import PluginFolder, find_plugins


def carry_plugins(move: Move) -> None:
    off = listed(move.take("plugins.disabled"))
    on = [it for it in listed(move.take("plugins.enabled")) if it not in off]
    chosen, plugins = list(move.config.settings.plugins.enabled), find_plugins(move.source)
    for path in _loose(move.source / "plugins", [it.path for it in plugins]):
        _copy(move, path, str(path.relative_to(move.source)))
    for plugin in plugins:
        names = {plugin.key, plugin.name}
        wanted, on = names.intersection(on), [it for it in on if it not in names]
        is_new = _copy(move, plugin.path, f"plugin {plugin.key}")
        if is_new or _has_same_code(move, plugin):
            _carry_entry_and_state(move, plugin)
        if is_new and wanted and names.isdisjoint(off) and names.isdisjoint(chosen):
            chosen.append(plugin.key)
            Edit(move.home, {"plugins.enabled": chosen}, {}).save()
    why = f"it is not in {move.source / 'plugins'}, so it came with Hermes or through pip"
    move.left += [f"plugin {name}: {why}" for name in on]


def carry_skills(move: Move) -> None:
    off, root = listed(move.take("skills.disabled")), move.source / "skills"
    ours = our_skills(move)
    shipped = {line.strip() for line in move.text("skills/.bundled_manifest").splitlines()}
    untouched, skills = [], find_skills(root)
    for skill in skills:
        name = _skill_name(skill)
        if skill.name.startswith("."):
            continue
        if name in off or skill.name in off:
            move.left.append(f"skill {name}: it is disabled in Hermes")
        elif shipped and f"{name}:{_checksum(skill)}" in shipped:
            untouched.append(name)
        elif name in ours:
            move.left.append(f"skill {name}: {OURS}")
        elif _copy(move, skill, f"skill {name}"):
            ours.add(name)
    for path in _loose(root, skills):
        if not path.name.startswith(".") and not (path / "DESCRIPTION.md").exists():
            _copy(move, path, str(path.relative_to(move.source)))
    if untouched:
        why = "they came with Hermes, are unchanged, and are written for its tools"
        move.left.append(f"skills {', '.join(untouched)}: {why}")


def _carry_entry_and_state(move: Move, plugin: PluginFolder) -> None:
    source, names = Source.read(move.home / "plugins" / plugin.key), {plugin.name, plugin.path.name}
    entries = mapping(mapping(move.theirs.get("plugins")).get("entries"))
    key = next((it for it in (plugin.key, plugin.name) if it in entries), plugin.key)
    entry = mapping(move.take(f"plugins.entries.{key}"))
    if "pre_tool_call" in source.texts and "." not in key:
        entry["tool_names"] = "hermes"  # its code may not show that, and here it is certain
    if entry and plugin.name not in move.config.settings.plugins.entries.keys() - {key}:
        move.carry(f"plugins.entries.{key}", {f"plugins.entries.{key}": entry}, {})
    try:
        copied = copy_state(move.source, move.home, source, names)
    except OSError as error:
        move.left.append(f"the state of plugin {plugin.key}: {error}")
        return
    move.handled.update(copied.files)
    for section in copied.sections:
        move.take(section)
    for what in (*copied.files, *(f"the section {it}" for it in copied.sections)):
        move.done.append(f"{what}, which plugin {plugin.key} mentions")


def _has_same_code(move: Move, plugin: PluginFolder) -> bool:
    ours = move.home / "plugins" / plugin.key
    return bool(filecmp.cmpfiles(plugin.path, ours, ["__init__.py"], shallow=False)[0])


def _loose(folder: Path, whole: list[Path]) -> list[Path]:
    """List what lies beside the folders in `whole`, such as a helper that several of them use."""
    found = []
    for path in sorted(folder.glob("*")):
        if any(path in it.parents for it in whole):
            found += _loose(path, whole)
        elif path not in whole and path.name not in ("__pycache__", ".git", "DESCRIPTION.md"):
            found.append(path)
    return found


def _copy(move: Move, path: Path, what: str) -> bool:
    """Copy a file or a folder to the same place in Sluice's home, whole or not at all."""
    target = move.home / path.relative_to(move.source)
    if os.path.lexists(target):
        move.left.append(f"{what}: {OURS}")
        return False
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".sluice-", dir=move.home) as folder:
            draft = Path(folder, "whole")
            if path.is_dir():
                shutil.copytree(path, draft, ignore=_not_files)
            else:
                shutil.copy2(path, draft)
            draft.rename(target)
    except OSError as error:
        move.left.append(f"{what}: it cannot be copied ({error.strerror or 'a file in it'})")
        return False
    move.done.append(what)
    return True


def _not_files(folder: str, names: list[str]) -> list[str]:
    """Name the sockets and the links to nothing, which hold nothing to lose."""
    return [it for it in names if not (Path(folder, it).is_file() or Path(folder, it).is_dir())]


def our_skills(move: Move) -> set[str]:
    """Return the names of the skills that Sluice's home has now."""
    return {_skill_name(it) for it in find_skills(move.home / "skills")}


def _skill_name(folder: Path) -> str:
    try:
        decoded = decode_text((folder / "SKILL.md").read_bytes())
    except OSError:
        return folder.name
    return str(front_matter(decoded.text if decoded else "").get("name") or folder.name)


def _checksum(skill: Path) -> str:
    """Return what Hermes records of a skill that it ships: MD5 of each file's path and bytes."""
    files = (it for it in sorted(skill.rglob("*")) if it.is_file() and os.access(it, os.R_OK))
    parts = (os.fsencode(it.relative_to(skill)) + it.read_bytes() for it in files)
    return hashlib.md5(b"".join(parts), usedforsecurity=False).hexdigest()
