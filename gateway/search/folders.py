"""Lists and reads the operator's documents and people's attachments. Everything here blocks."""

import os
import socket
import stat
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from agent.documents.parts import Unreadable
from agent.documents.reading import read_document
from agent.tools.builtin.folder import Folder
from agent.tools.builtin.workspace import Workspace
from agent.tools.results import ToolError
from gateway.config.settings import Config
from gateway.search import places, splitting
from gateway.search.splitting import Piece
from gateway.store.search_sources import SourceOrigin
from gateway.store.sessions import folder_name
from hooks.surrogates import repair_surrogates


@dataclass(slots=True)
class Listing:
    """The files that are there just now, each with its path, and why any others are left out."""

    files: dict[SourceOrigin, Path] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=dict)


class Folders:
    """The searchable files of one home.

    Nodes that share a store may each have a home, so the owner of documents in the index names the
    machine and the home, and a node searches only its own. They share their attachments.
    """

    def __init__(self, config: Config) -> None:
        self._workspace = Workspace(config.home, config.settings.tools.workspace)
        self._documents = Path(os.path.realpath(places.documents_folder(config)))
        place = f"{socket.gethostname()}:{self._workspace.home}"
        home = folder_name(ascii(place)) if config.settings.storage.url else "home"
        self.documents_owner = f"{home}/{places.DOCUMENTS}"

    def documents(self) -> Listing:
        """List `documents/`, without hidden files and without whatever a link leads out to."""
        listing, root = Listing(), self._documents

        def leave_out(path: Path, why: str) -> None:
            listing.problems[repair_surrogates(str(path.relative_to(root)))] = why

        pending, entered = [root] * root.is_dir(), set[Path]()
        while pending:
            path = pending.pop()
            try:
                real = Path(os.path.realpath(path))
                if why := self._refusal(real):
                    leave_out(path, why)
                elif not stat.S_ISDIR((status := real.stat()).st_mode):
                    name = repair_surrogates(str(path.relative_to(root)))
                    # A copy can keep its size and its time, but not the time of its inode.
                    version = f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}"
                    listing.files[SourceOrigin("document", self.documents_owner, name, version)] = (
                        real
                    )
                elif real not in entered:
                    entered.add(real)
                    pending += sorted(it for it in path.iterdir() if not it.name.startswith("."))
            except OSError as error:
                leave_out(path, f"it cannot be opened ({error.strerror})")
        return listing

    def _refusal(self, real: Path) -> str:
        if not real.is_relative_to(self._documents):
            return "it is a link that leads out of the folder"
        if real in (self._workspace.root, self._workspace.home):
            return "it is the workspace or the home, which hold people's own files"
        return ""

    def attachments(
        self, people: Iterable[str], sessions: Iterable[str]
    ) -> dict[SourceOrigin, Path]:
        """List what these people sent in these sessions."""
        files, wanted = {}, set(sessions)
        for owner in map(folder_name, people):
            for path in (self._workspace.attachments_root / owner).glob("*/[!.]*"):
                if (session := path.parent.name) in wanted and (version := _version(path)):
                    name = f"{session}/{path.name}"
                    files[SourceOrigin("attachment", owner, name, version, session)] = path
        return files

    def still_kept(self, attachments: Iterable[SourceOrigin]) -> dict[SourceOrigin, Path]:
        """Return those whose file is still there as it was indexed."""
        paths = {it: self._workspace.attachments_root / it.owner / it.name for it in attachments}
        return {it: path for it, path in paths.items() if _version(path) == it.version}

    def read(self, origin: SourceOrigin, path: Path) -> Iterator[Piece]:
        """Yield a listed file's passages. Raises `Unreadable`."""
        root = self._documents if origin.kind == "document" else self._workspace.attachments_root
        try:
            data = Folder(root).read(str(path.relative_to(root)))
        except ToolError as error:
            raise Unreadable(repair_surrogates(str(error))) from None
        pieces = splitting.pieces(read_document(data, origin.name).parts, origin.name)
        if (first := next(pieces, None)) is None:
            raise Unreadable("it has no text")
        yield first
        yield from pieces


def _version(path: Path) -> str:
    try:
        status = path.lstat()
    except OSError:
        return ""
    return f"{status.st_size}:{status.st_mtime_ns}"
