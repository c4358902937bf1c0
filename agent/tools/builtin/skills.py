"""The `skills` toolset: instructions in the Agent Skills format, opened when needed."""

import os
import re
import shlex
from collections import deque
from collections.abc import Iterable
from pathlib import Path

import yaml

from agent.tools.builtin.folder import Folder, real_path
from agent.tools.builtin.workspace import Workspace
from agent.tools.decorator import tool_from_function
from agent.tools.registry import Tool
from agent.tools.results import ToolError
from hooks.plugins import PluginSkill
from hooks.surrogates import repair_surrogates

MAX_DESCRIPTION_CHARS = 1024  # the format's own limit
MAX_LISTED = 100
MAX_DEPTH = 4  # of a skill's folder below `skills/`

# Skills write `python scripts/x.py` for files that they expect in the workspace, and their scripts
# import one another from the skill's root. Changing directory would serve only the second.
_HOW_TO_USE = """\
This skill's folder is {folder}, and its instructions give paths relative to that.
Read its files with open_skill. In the terminal the folder is read-only, so stay in the workspace \
and run a script by its full path. PYTHONPATH lets Python import the skill's modules:
PYTHONPATH={folder} python {folder}/SCRIPT.py"""


class Skills:
    """The skills of a home and its plugins. A skill's folder may be a link to elsewhere."""

    def __init__(self, workspace: Workspace, from_plugins: Iterable[PluginSkill] = ()) -> None:
        self.problems: list[str] = []
        self._workspace = workspace
        root = workspace.home / "skills"
        self._folders: dict[str, Folder] = {}
        self._lone_files: dict[str, Path] = {}  # of skills that have no folder to themselves
        self._index: list[str] = []
        for path in find_skills(root):
            try:
                self._add(path)
            except ToolError as error:
                self.problems.append(f"skills/{path.relative_to(root)}: {error}")
        has_own = bool(self._folders)
        for skill in from_plugins:
            try:
                self._add_from_plugin(skill)
            except ToolError as error:
                self.problems.append(f"skill {skill.name}: {error}")
        heading = "Skills. When one fits the task, read it with open_skill first."
        self.prompt = "\n".join([heading, *self._index]) if self._index else ""
        # All of `skills/`, since skills may share files, and the folders that are linked into it.
        roots = {it.root for it in self._folders.values()}
        if has_own and not workspace.lies_in(real_path(root)):
            roots.add(real_path(root))
        self.paths = [path for path in roots if roots.isdisjoint(path.parents)]

    def tools(self) -> list[Tool]:
        reason = None if self._index else "no skill is loaded from skills/NAME/SKILL.md"
        return [tool_from_function(self.open_skill, "skills", unavailable=reason)]

    def open_skill(self, name: str, file: str = "SKILL.md") -> str:
        """Read a skill's instructions, or one of its files or folders."""
        if path := self._lone_files.get(name):
            if file not in ("SKILL.md", path.name):
                raise ToolError("this skill has no other files")
            return Folder(path.parent).read_text(path.name)
        if name not in self._folders:
            known = [*self._folders, *self._lone_files]
            raise ToolError(f"there is no skill {name!r}; there are {known}")
        folder = self._folders[name]
        target = folder.resolve(file)
        if target.is_dir():
            return "\n".join(_listing(folder, file)) or "The folder is empty."
        text = folder.read_text(file)
        if target != folder.resolve("SKILL.md") or (files := _listing(folder, ".")) == ["SKILL.md"]:
            return text
        how_to_use = _HOW_TO_USE.format(folder=shlex.quote(str(folder.root)))
        return "\n".join([how_to_use, "", "Files:", *files, "", text])

    def _add(self, path: Path) -> None:
        folder = Folder(real_path(path), self._workspace.hidden)
        if self._workspace.lies_in(folder.root):
            raise ToolError(f"it links to {folder.root}, which holds the home folder or workspace")
        fields = front_matter(folder.read_text("SKILL.md"))
        if not fields.get("description"):
            raise ToolError("SKILL.md must begin with front matter that has a description")
        name = repair_surrogates(str(fields.get("name") or path.name))
        self._list(name, fields["description"])
        self._folders[name] = folder

    def _add_from_plugin(self, skill: PluginSkill) -> None:
        path = real_path(skill.path)
        folder = Folder(path.parent, self._workspace.hidden)
        fields = front_matter(folder.read_text(path.name))
        self._list(skill.name, skill.description or fields.get("description") or skill.name)
        # Beside a plugin's code lie its state and perhaps its keys, which are not for the model.
        is_shared = any(folder.root.glob("plugin.y*ml")) or self._workspace.lies_in(folder.root)
        if is_shared or path.name != "SKILL.md":
            self._lone_files[skill.name] = path
        else:
            self._folders[skill.name] = folder

    def _list(self, name: str, description: object) -> None:
        if name in self._folders or name in self._lone_files:
            raise ToolError(f"another skill is named {name!r}")
        line = " ".join(repair_surrogates(str(description)).split())
        self._index.append(f"- {name}: {line[:MAX_DESCRIPTION_CHARS]}")


def find_skills(root: Path) -> list[Path]:
    """List the folders of skills, those in categories last. A skill's own folders hold no more."""
    skills: list[Path] = []
    categories = [root]
    for depth in range(MAX_DEPTH):
        pattern = "[!.]*" if depth else "*"
        inside = [it for folder in categories for it in sorted(folder.glob(pattern))]
        skills += [it for it in inside if os.path.lexists(it / "SKILL.md")]
        categories = [it for it in inside if it not in skills and not it.name.startswith(".")]
    return skills


def _listing(folder: Folder, path: str) -> list[str]:
    """The files below `path`, and a last line that says so if some are left out.

    A subfolder that does not fit is named and not entered, so that a folder of fonts or schemas
    cannot crowd out the scripts.
    """
    entries = _visible(folder, path)
    shown = dict(entries[:MAX_LISTED])
    pending = deque(name for name, is_folder in shown.items() if is_folder)
    while pending:
        name = pending.popleft()
        try:
            inner = _visible(folder, name)
        except ToolError:
            continue  # it stays in the list, and opening it gives the reason
        if len(shown) - 1 + len(inner) <= MAX_LISTED:
            del shown[name]
            shown.update(inner)
            pending += (child for child, is_folder in inner if is_folder)
    lines = sorted(name + "/" * is_folder for name, is_folder in shown.items())
    if len(entries) > MAX_LISTED:
        lines.append(f"[The list is cut: {len(entries) - MAX_LISTED} more are not shown.]")
    elif any(shown.values()):
        lines.append("[The list is cut: open a name that ends in / to see what it holds.]")
    return lines


def _visible(folder: Folder, path: str) -> list[tuple[str, bool]]:
    """The entries of one folder, without those that version control and Python leave there."""
    entries = folder.entries(path)
    return [it for it in entries if not Path(it[0]).name.startswith((".", "__pycache__"))]


def front_matter(text: str) -> dict[str, object]:
    if not (header := re.match(r"\s*---\s*\n(.*?)^---\s*$", text, re.S | re.M)):
        return {}
    try:
        fields = yaml.load(header[1], yaml.BaseLoader)  # every value stays a string
        return fields if isinstance(fields, dict) else {}
    except yaml.YAMLError:
        # Skills written for other agents often have a bare colon in their description.
        found = re.findall(r"^(\w+): +(\w.*(?:\n +.*)*)", header[1], re.M)
        return {key: value.strip() for key, value in found}
