"""The `skills` toolset: instructions in the Agent Skills format, opened when needed."""

import re
from pathlib import Path

import yaml

from agent.tools.builtin.folder import Folder, real
from agent.tools.decorator import derive
from agent.tools.registry import Tool
from agent.tools.results import ToolError

MAX_DESCRIPTION_CHARS = 1024  # the format's own limit


class Skills:
    def __init__(self, root: Path) -> None:
        self.problems: list[str] = []
        self._folders: dict[str, Folder] = {}
        self._index: list[str] = []
        for path in sorted(root.glob("*/SKILL.md")):
            try:
                self._add(path.parent)
            except ToolError as error:
                self.problems.append(f"skills/{path.parent.name}: {error}")
        heading = "Skills. When one fits the task, read it with open_skill first."
        self.prompt = "\n".join([heading, *self._index]) if self._index else ""

    def tools(self) -> list[Tool]:
        reason = None if self._folders else "no skill is loaded from skills/NAME/SKILL.md"
        return [derive(self.open_skill, "skills", unavailable=reason)]

    def open_skill(self, name: str, file: str = "SKILL.md") -> str:
        """Read a skill's instructions, or a file that they name."""
        if name not in self._folders:
            raise ToolError(f"there is no skill {name!r}; there are {list(self._folders)}")
        return self._folders[name].read_text(file)

    def _add(self, path: Path) -> None:
        folder = Folder(real(path))
        fields = _front_matter(folder.read_text("SKILL.md"))
        if not isinstance(fields, dict) or not fields.get("description"):
            raise ToolError("SKILL.md must begin with front matter that has a description")
        name = str(fields.get("name") or path.name)
        if name in self._folders:
            raise ToolError(f"another skill is named {name!r}")
        description = " ".join(str(fields["description"]).split())
        self._folders[name] = folder
        self._index.append(f"- {name}: {description[:MAX_DESCRIPTION_CHARS]}")


def _front_matter(text: str) -> object:
    if not (header := re.match(r"\ufeff?\s*---\s*\n(.*?)^---\s*$", text, re.S | re.M)):
        return None
    try:
        return yaml.load(header[1], yaml.BaseLoader)  # every value stays a string
    except yaml.YAMLError:
        # Skills written for other agents often have a bare colon in their description.
        return dict(re.findall(r"^(\w+): +(\w.*(?:\n +.*)*)", header[1], re.M))
