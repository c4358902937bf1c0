"""The `files` toolset. Its docstrings are what the model reads, so they are short."""

import threading
import time
from itertools import islice
from pathlib import PurePath
from typing import Any

from agent.tools.builtin.folder import Folder, Workspace
from agent.tools.decorator import tool_from_function
from agent.tools.registry import Tool
from agent.tools.results import ToolError, ToolOutput

PAGE_CHARS = 12_000
MAX_ENTRIES = 300
MAX_MATCHES = 50
SEARCH_SECONDS = 10


def page(text: str, offset: int) -> dict[str, Any]:
    """Return one page of a long text, and the offset of the next if there is more."""
    start = max(offset, 0)
    end = start + PAGE_CHARS
    more = {"next_offset": end, "total_chars": len(text)} if end < len(text) else {}
    return {**more, "content": text[start:end]}


class Files:
    """The tools that read and write in the caller's part of the workspace."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        # A model's calls run side by side, and two edits of one file must both land.
        self._writing = threading.Lock()

    def tools(self) -> list[Tool]:
        methods = (
            self.read_file,
            self.write_file,
            self.edit_file,
            self.list_files,
            self.search_files,
            self.send_file,
        )
        return [
            tool_from_function(it, "files", unavailable=self._workspace.problem) for it in methods
        ]

    def read_file(self, path: str, offset: int = 0) -> dict[str, Any]:
        """Read a text file in the workspace, from a character offset."""
        return page(self._workspace.folder().read_text(path), offset)

    def write_file(self, path: str, content: str) -> dict[str, Any]:
        """Create or replace a file in the workspace."""
        data = content.encode()
        with self._writing:
            self._workspace.folder().write(path, data)
        return {"written": path, "bytes": len(data)}

    def edit_file(self, path: str, old: str, new: str) -> dict[str, Any]:
        """Replace the one occurrence of old in a file with new."""
        with self._writing:
            self._workspace.folder().replace_once(path, old, new)
        return {"edited": path}

    def list_files(self, path: str = ".") -> dict[str, Any]:
        """List a folder in the workspace."""
        entries = self._workspace.folder().entries(path)
        names = [name + "/" * is_folder for name, is_folder in entries]
        more = {"not_shown": len(names) - MAX_ENTRIES} if len(names) > MAX_ENTRIES else {}
        return {"entries": names[:MAX_ENTRIES], **more}

    def search_files(self, text: str, path: str = ".") -> dict[str, Any]:
        """Find the file names and lines that contain text, in any case."""
        folder = self._workspace.folder()
        deadline = time.monotonic() + SEARCH_SECONDS
        matches: list[str] = []
        for name in folder.walk(path):
            matches += _matches(folder, name, text.lower())
            if len(matches) > MAX_MATCHES or time.monotonic() > deadline:
                return {"matches": matches[:MAX_MATCHES], "incomplete": True}
        return {"matches": matches}

    def send_file(self, path: str) -> ToolOutput:
        """Send a workspace file to the chat."""
        name = PurePath(path).name
        return ToolOutput(f"Attached {name}.", files={name: self._workspace.folder().read(path)})


def _matches(folder: Folder, name: str, wanted: str) -> list[str]:
    by_name = [name] if wanted in PurePath(name).name.lower() else []
    try:
        lines = folder.read_text(name).split("\n")
    except ToolError:
        return by_name
    by_line = (
        f"{name}:{number}: {line[max(at - 80, 0) : at + 120].strip()}"
        for number, line in enumerate(lines, 1)
        if (at := line.lower().find(wanted)) >= 0
    )
    return [*by_name, *islice(by_line, MAX_MATCHES + 1)]
