"""Decides which folder a caller's tools work in, and which of Sluice's own files stay hidden."""

import os
import re
import sys
from pathlib import Path, PurePath

from agent.tools.builtin.folder import Folder, as_tool_error, real_path
from agent.tools.caller import current_caller
from agent.tools.results import ToolError

TOKEN_FOLDER = "mcp-tokens"  # in the home folder
ATTACHMENTS, GUESTS = ".attachments", "guests"  # in the workspace
_HOME_ENTRIES = (
    *("config.yaml", ".env", "sluice.db", TOKEN_FOLDER, "platforms"),
    *("hooks", "plugins", "tools", "skills"),
)


class Workspace:
    """Where `files` and `terminal` work: all of it for owners, one folder of it for a guest.

    Attachments are hidden from all of them, except that callers may read those that they themselves
    sent in the present session. For a guest, these appear as if they lay in the guest's folder.
    """

    def __init__(self, home: Path, configured: str) -> None:
        self.home = real_path(home)
        self.root = real_path(home / Path(configured).expanduser())
        self.attachments_root = self.root / ATTACHMENTS
        own = {real_path(home / name) for name in _HOME_ENTRIES}
        self.problem = None
        if self.root == self.home or any(self.root.is_relative_to(path) for path in own):
            self.problem = f"tools.workspace: {self.root} holds Sluice's own files; choose another"
        secret_files = {
            real_path(value)
            for name, value in os.environ.items()
            if name.endswith("_FILE") and not name.endswith("CERT_FILE") and value
        }
        # Whoever can write to Sluice's code can read its keys at the next start.
        code = {real_path(sys.prefix), real_path(sys.base_prefix), real_path(__file__).parents[3]}
        self.hidden = frozenset(
            {self.home, self.attachments_root, *own, *secret_files}
            | {p for p in code if self.root in p.parents}
        )

    def lies_in(self, folder: Path) -> bool:
        """Whether showing `folder` would also show the workspace or the home folder."""
        return self.root.is_relative_to(folder) or self.home.is_relative_to(folder)

    def contains(self, path: Path) -> bool:
        """Whether an owner's tools can change or replace `path`, which is not resolved again."""
        return path.is_relative_to(self.root) and not Folder(self.root, self.hidden).hides(path)

    def folder(self) -> Folder:
        """Return the current caller's folder, creating it if need be."""
        root, caller = self.root, current_caller.get()
        if not caller.owner:
            if not re.fullmatch(r"\w[\w.:@=-]*", caller.user):
                raise ToolError("this guest has no folder")
            root = root / GUESTS / caller.user
        if real_path(root) != root:
            raise ToolError("the workspace folder has been replaced by a link")
        with as_tool_error("the workspace"):
            root.mkdir(parents=True, exist_ok=True)
        return Folder(root, self.hidden)

    def attachments(self) -> Folder | None:
        """Return the folder of what the current caller has sent in this session, if anything."""
        caller = current_caller.get()
        root = self.attachments_root / caller.user / caller.session
        if not (caller.user and caller.session and root.is_dir() and real_path(root) == root):
            return None
        return Folder(root, prefix=f"{root.relative_to(self.root)}/")

    def locate(self, path: str, *, writing: bool = False) -> tuple[Folder, str]:
        """Return the current caller's folder that a model's `path` means, and the path for it."""
        folder = self.folder()
        meant = _as_meant(folder.root, PurePath(path))
        if meant.parts[:1] != (ATTACHMENTS,):
            return folder, path if meant == PurePath(path) else str(meant)
        if writing:
            raise ToolError(f"{ATTACHMENTS} is read-only; write a copy elsewhere")
        if (sent := self.attachments()) is None:
            raise ToolError("this user has no attachments here; old ones are deleted")
        # The two folders in the middle may be left out, since a caller has no others.
        above = sent.prefix if meant.is_relative_to(sent.prefix) else ATTACHMENTS
        return sent, sent.prefix + "/".join(meant.relative_to(above).parts)


def _as_meant(root: Path, path: PurePath) -> PurePath:
    """Drop a leading `workspace/`, which models often add, unless it names a real folder."""
    if path.is_relative_to(root):
        return path.relative_to(root)
    for name in ("workspace", "/workspace"):
        if path.is_relative_to(name):
            short = path.relative_to(name)
            could_be_literal = not path.is_absolute() and (root / name).is_dir()
            only_short_exists = os.path.lexists(root / short) and not os.path.lexists(root / path)
            return path if could_be_literal and not only_short_exists else short
    return path
