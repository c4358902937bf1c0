"""The `skills` toolset: instructions in the Agent Skills format, opened when needed."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace
from pathlib import Path

import yaml

from agent.tools.builtin.folder import Folder, real
from agent.tools.decorator import derive
from agent.tools.registry import Tool
from agent.tools.results import ToolError

MAX_DESCRIPTION_CHARS = 1024  # the format's own limit


@dataclass(frozen=True, slots=True)
class Skill:
    description: str
    folder: Folder


class Skills:
    def __init__(self, root: Path) -> None:
        self.problems: list[str] = []
        self._skills: dict[str, Skill] = {}
        for path in sorted(root.glob("*/SKILL.md")):
            try:
                self._add(path.parent)
            except (ToolError, yaml.YAMLError) as error:
                reason = " ".join(str(error).split())
                self.problems.append(f"skills/{path.parent.name}: {reason}")

    @property
    def prompt(self) -> str:
        lines = [f"- {name}: {skill.description}" for name, skill in self._skills.items()]
        heading = "Skills. When one fits the task, read it with open_skill first."
        return "\n".join([heading, *lines]) if lines else ""

    def tools(self) -> list[Tool]:
        off = None if self._skills else "there is no skills/NAME/SKILL.md"
        return [replace(derive(self.open_skill, "skills"), off=off)]

    def open_skill(self, name: str, file: str = "SKILL.md") -> str:
        """Read a skill's instructions, or a file that they name."""
        if name not in self._skills:
            raise ToolError(f"there is no skill {name!r}; there are {list(self._skills)}")
        return self._skills[name].folder.read_text(file)

    def _add(self, path: Path) -> None:
        folder = Folder(real(path))
        text = folder.read_text("SKILL.md")
        header = re.match(r"\ufeff?\s*---\s*\n(.*?)^---\s*$", text, re.S | re.M)
        fields = yaml.safe_load(header[1]) if header else None
        if not isinstance(fields, dict) or not fields.get("description"):
            raise ToolError("SKILL.md must begin with front matter that has a description")
        name = str(fields.get("name") or path.name)
        if name in self._skills:
            raise ToolError(f"another skill is named {name!r}")
        description = " ".join(str(fields["description"]).split())
        self._skills[name] = Skill(description[:MAX_DESCRIPTION_CHARS], folder)
