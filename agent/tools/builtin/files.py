"""The `files` toolset. Its docstrings are what the model reads, so they are short."""

import contextlib
import threading
import time
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice
from pathlib import PurePath
from typing import Any

from agent.documents.parts import DocumentText, Part, Unreadable
from agent.documents.reading import read_document
from agent.tools.builtin.folder import Folder
from agent.tools.builtin.workspace import ATTACHMENTS, Workspace
from agent.tools.decorator import tool_from_function
from agent.tools.registry import Tool
from agent.tools.results import ToolError, ToolOutput
from hooks.word_breaks import REACH, between_words

PAGE_CHARS = 12_000
MAX_ENTRIES = 300
MAX_MATCHES = 50
SEARCH_SECONDS = 10


def page(text: str, offset: int) -> dict[str, Any]:
    """Return one page of a long text, and the offset of the next if there is more."""
    return _page_of(DocumentText([Part("", text)]), offset)


def _page_of(document: DocumentText, offset: int) -> dict[str, Any]:
    start = max(offset, 0)
    excerpt = document.excerpt(start, PAGE_CHARS + REACH)
    content = excerpt.text[: between_words(excerpt.text, PAGE_CHARS)]
    end, total = start + len(content), excerpt.total_chars
    more = {"next_offset": end, "total_chars": total} if end < total else {}
    return {**more, "content": content}


class Files:
    """The tools that read and write in the caller's part of the workspace."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        # A model's calls run side by side, and two edits of one file must both land.
        self._writing = threading.Lock()

    def tools(self) -> list[Tool]:
        tool = partial(tool_from_function, toolset="files", unavailable=self._workspace.problem)
        # Nothing says who wrote a file: it may be an attachment, a download or a copy of a page.
        readers = (self.read_file, self.search_files)
        others = (self.write_file, self.edit_file, self.list_files, self.send_file)
        return [*(tool(it, untrusted=True) for it in readers), *map(tool, others)]

    def read_file(self, path: str, offset: int = 0) -> dict[str, Any]:
        """Read a text, PDF or office file in the workspace, from a character offset."""
        folder, path = self._workspace.locate(path)
        try:
            return _page_of(_document(folder, path), offset)
        except Unreadable as why:
            raise ToolError(f"{path} cannot be read: {why}") from None

    def write_file(self, path: str, content: str) -> dict[str, Any]:
        """Create or replace a file in the workspace."""
        folder, path = self._workspace.locate(path, writing=True)
        data = content.encode()
        with self._writing:
            folder.write(path, data)
        return {"written": path, "bytes": len(data)}

    def edit_file(self, path: str, old: str, new: str) -> dict[str, Any]:
        """Replace the one occurrence of old in a file with new."""
        folder, path = self._workspace.locate(path, writing=True)
        with self._writing:
            folder.replace_once(path, old, new)
        return {"edited": path}

    def list_files(self, path: str = ".") -> dict[str, Any]:
        """List a folder in the workspace."""
        folder, path = self._workspace.locate(path)
        entries = [it for it in folder.entries(path) if it[0] != ATTACHMENTS]
        if self._attachments_below(folder, path):
            entries.insert(0, (ATTACHMENTS, True))
        names = [name + "/" * is_folder for name, is_folder in entries]
        more = {"not_shown": len(names) - MAX_ENTRIES} if len(names) > MAX_ENTRIES else {}
        return {"entries": names[:MAX_ENTRIES], **more}

    def search_files(self, text: str, path: str = ".") -> dict[str, Any]:
        """Find the file names and lines that contain text, in any case."""
        start, path = self._workspace.locate(path)
        files = ((start, name) for name in start.walk(path))
        sent = self._attachments_below(start, path)
        attached = [(sent, name) for name in sent.walk(sent.prefix)] if sent else []
        deadline = time.monotonic() + SEARCH_SECONDS
        matches: list[str] = []
        for folder, name in chain(files, attached):
            matches += islice(_matches(folder, name, text.lower()), MAX_MATCHES + 1)
            if len(matches) > MAX_MATCHES or time.monotonic() > deadline:
                return {"matches": matches[:MAX_MATCHES], "incomplete": True}
        return {"matches": matches}

    def send_file(self, path: str) -> ToolOutput:
        """Send a workspace file to the chat."""
        folder, path = self._workspace.locate(path)
        name = PurePath(path).name
        return ToolOutput(f"Attached {name}.", files={name: folder.read(path)})

    def _attachments_below(self, folder: Folder, path: str) -> Folder | None:
        """Return the caller's attachments, if `path` is the top of their workspace."""
        is_top = not folder.prefix and folder.resolve(path) == folder.root
        return self._workspace.attachments() if is_top else None


def _document(folder: Folder, path: str) -> DocumentText:
    # A web page stays source, since that is what `edit_file` must be given.
    return read_document(folder.read(path), path, render_html=False)


def _matches(folder: Folder, name: str, wanted: str) -> Iterator[str]:
    """Yield the file's name if it matches, and each line that does with its number or page."""
    if wanted in PurePath(name).name.lower():
        yield name
    first = 1
    with contextlib.suppress(ToolError, Unreadable):
        for label, text in _document(folder, name).parts:
            lines = text.split("\n") if wanted in text.lower() else []
            for number, line in enumerate(lines, first):
                if (at := line.lower().find(wanted)) >= 0:
                    start, end = (between_words(line, it) for it in (max(at - 80, 0), at + 120))
                    yield f"{name}:{label or number}: {line[start:end].strip()}"
            first += text.count("\n")
