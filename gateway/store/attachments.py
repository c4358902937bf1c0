"""The files that people have sent, kept in the workspace as `.attachments/PERSON/SESSION/NAME`.

The folders are the whole record, so no row can disagree with them, and a file's time is when it was
last sent. Tools see only their caller's folder, and cannot write to it. Every method blocks.
"""

import contextlib
import itertools
import os
import shutil
import unicodedata
from collections.abc import Iterable
from pathlib import Path, PurePath

from msgspec import Struct

from agent.tools.builtin.folder import Folder
from agent.tools.builtin.workspace import GUESTS, Workspace
from agent.tools.results import ToolError
from gateway.config.settings import Config
from gateway.schedule import DAY
from gateway.store.sessions import folder_name

QUOTA_FILES = 1000
QUOTA_IN_LARGEST_FILES = 10  # a person's bytes, as a multiple of `limits.attachment_bytes`
RESERVED_BYTES = 256 * 2**20  # of the disk, so that attachments never starve the store
STEM_BYTES = 120


class NotKept(Exception):
    """The file could not be saved. The message names the cause."""


class KeptFile(Struct, frozen=True):
    path: str  # as its sender's tools open it
    evicted: int  # how many of their older files were deleted to stay within the quota


class AttachmentFiles:
    """The kept attachments of one home."""

    def __init__(self, config: Config, largest_file: int | None = None) -> None:
        """`largest_file` is the limit of the person for whom files are kept, if it is their own."""
        self._workspace = Workspace(config.home, config.settings.tools.workspace)
        self._root = self._workspace.attachments_root
        self._quota = QUOTA_IN_LARGEST_FILES * (
            largest_file or config.settings.limits.attachment_bytes
        )
        self._days = config.settings.storage.history_days

    def keep(self, person: str, session: str, name: str, data: bytes, now: float) -> KeptFile:
        """Save a file under a harmless name. Saving the same one again only renews it."""
        workspace, own = self._workspace, self._root / folder_name(person)
        try:
            workspace.root.mkdir(parents=True, exist_ok=True)
            if shutil.disk_usage(workspace.root).free < len(data) + RESERVED_BYTES:
                raise NotKept("the disk is nearly full")
            target = _free_path(own / session, name, data)
            path = str(target.relative_to(workspace.root))
            if not target.exists():
                Folder(workspace.root).write(path, data)
            os.utime(target, (now, now))
            return KeptFile(path, self._evict(own, target))
        except (OSError, ToolError) as error:
            raise NotKept("it could not be written to the workspace") from error

    def discard(self, paths: Iterable[str]) -> None:
        """Delete files by the paths that `keep` has returned."""
        for path in paths:
            (self._workspace.root / path).unlink(missing_ok=True)

    def sessions(self) -> set[str]:
        """Return the ids of the sessions that have a folder."""
        return {folder.name for folder in self._find("*/*")}

    def erase_sessions(self, sessions: Iterable[str]) -> None:
        """Delete all that was sent in these sessions, whoever sent it."""
        unwanted = set(sessions)
        for folder in self._find("*/*"):
            if folder.name in unwanted:
                with contextlib.suppress(FileNotFoundError):  # another node came first
                    shutil.rmtree(folder)
                with contextlib.suppress(OSError):  # its person has other sessions
                    folder.parent.rmdir()

    def of_person(self, person: str) -> list[str]:
        """Return the paths of what a person has sent, and of what their tools wrote as a guest."""
        root = self._workspace.root
        return [
            str(folder.relative_to(root) / path)
            for folder in self._folders_of(person)
            for path in Folder(folder).walk(".")
        ]

    def read(self, path: str) -> bytes:
        """Read a file that `of_person` has listed, and follow no link out of their folder."""
        *above, inside = path.split("/", 2)
        return Folder(self._workspace.root.joinpath(*above)).read(inside)

    def erase_people(self, people: Iterable[str]) -> None:
        """Delete the folders that `of_person` lists, however a guest has set their modes."""
        for folder in (it for person in people for it in self._folders_of(person)):
            with contextlib.suppress(FileNotFoundError):  # another node came first
                folder.chmod(0o700)
                for parent, names, _ in os.walk(folder):
                    for inner in (Path(parent, it) for it in names):
                        if not inner.is_symlink():
                            inner.chmod(0o700)
                shutil.rmtree(folder)

    def _folders_of(self, person: str) -> list[Path]:
        parents = (self._root, self._workspace.root / GUESTS)
        folders = (it / folder_name(person) for it in parents)
        return [it for it in folders if it.is_dir() and it.resolve() == it]

    def expire(self, now: float) -> None:
        """Delete what was sent longer ago than history is kept."""
        if self._days is None:
            return
        for sent, _, file in _newest_first(self._find("*/*/*")):
            if sent < now - self._days * DAY:
                file.unlink(missing_ok=True)

    def _find(self, pattern: str) -> list[Path]:
        # What is found here may be deleted, so a link must not lead the search elsewhere.
        return [it for it in self._root.glob(pattern) if it.resolve() == it]

    def _evict(self, own: Path, newest: Path) -> int:
        older = _newest_first(it for it in self._find(f"{own.name}/*/*") if it != newest)
        used, evicted = newest.stat().st_size, 0
        for count, (_, size, file) in enumerate(older, 2):
            used += size
            if used > self._quota or count > QUOTA_FILES:
                file.unlink(missing_ok=True)
                evicted += 1
        return evicted


def _newest_first(files: Iterable[Path]) -> list[tuple[float, int, Path]]:
    """Return each file's time, size and path."""
    found = []
    for file in files:
        with contextlib.suppress(FileNotFoundError):
            status = file.stat()
            found.append((status.st_mtime, status.st_size, file))
    return sorted(found, reverse=True)


def _free_path(folder: Path, name: str, data: bytes) -> Path:
    """Number the name if another file has it, since history may still refer to that one."""
    stem, ending = harmless_name(name)
    numbers = itertools.chain([""], (f"-{number}" for number in itertools.count(2)))
    paths = (folder / f"{stem}{number}{ending}" for number in numbers)
    return next(
        it
        for it in paths
        if not it.exists() or (it.stat().st_size == len(data) and it.read_bytes() == data)
    )


def harmless_name(name: str) -> tuple[str, str]:
    """Return a stem and an ending that mean nothing to a file system, a shell or a program."""
    last = unicodedata.normalize("NFC", name.replace("\\", "/").rpartition("/")[2][-1000:])
    plain = "".join(c if unicodedata.category(c)[0] in "LMN" or c in ".-" else "_" for c in last)
    file = PurePath(plain.strip(".-_") or "file")
    return file.stem.encode()[:STEM_BYTES].decode(errors="ignore"), file.suffix[:16]
