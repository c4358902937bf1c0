"""File access that cannot leave one folder."""

import contextlib
import os
import re
import stat
import sys
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePath

from agent.decoding import DecodedText, decode_text
from agent.tools.caller import current_caller
from agent.tools.results import ToolError

MAX_FILE_BYTES = 20 * 2**20
TOKEN_FOLDER = "mcp-tokens"  # in the home folder
ATTACHMENTS, GUESTS = ".attachments", "guests"  # in the workspace
_HOME_ENTRIES = (
    *("config.yaml", ".env", "sluice.db", TOKEN_FOLDER, "platforms"),
    *("hooks", "plugins", "tools", "skills"),
)


def real_path(path: Path | str) -> Path:
    """Resolve every symlink in a path, including dangling ones."""
    return Path(os.path.realpath(path))


@dataclass(frozen=True, slots=True)
class Folder:
    """Reads and writes below `root`, except in `hidden`. Every refusal is a `ToolError`."""

    root: Path  # resolved, like the hidden paths
    hidden: frozenset[Path] = frozenset()
    prefix: str = ""  # what paths begin with, if the caller knows the root by such a name

    def resolve(self, path: str) -> Path:
        """Return the real path of `path`, if it is one that may be used."""
        target = real_path(self.root / path.removeprefix(self.prefix))
        if not target.is_relative_to(self.root):
            raise ToolError(f"{path} is outside the folder that this tool may use")
        if self.hides(target):
            raise ToolError(f"{path} is one of Sluice's own files")
        return target

    def read(self, path: str) -> bytes:
        """Read a regular file. A hard link is refused, since it may be a file from elsewhere."""
        target = self._file(path)
        with (
            _as_tool_error(path),
            self._open_folder(target.parent) as folder,
            open(target.name, "rb", opener=partial(_open_in, folder)) as file,
        ):
            _require_regular_file(path, os.fstat(file.fileno()))
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise ToolError(f"{path} is larger than {MAX_FILE_BYTES // 2**20} MB")
        return data

    def read_text(self, path: str) -> str:
        """Read a text file in any encoding that `decode_text` knows."""
        return _decode(path, self.read(path)).text

    def replace_once(self, path: str, old: str, new: str) -> None:
        """Replace the one occurrence of `old`, and leave every other byte of the file as it is."""
        data = self.read(path)
        file = _decode(path, data)
        if (count := file.text.count(old)) != 1:
            raise ToolError(f"old must occur once in {path}, and it occurs {count} times")
        # A stray byte would be lost, as would one of Shift-JIS's two codes for some characters.
        if file.encode(file.text) != data:
            raise ToolError(f"{path} is in {file.encoding}, and saving it would alter other text")
        try:
            edited = file.encode(file.text.replace(old, new))
        except UnicodeEncodeError as error:
            missing = error.object[error.start]
            raise ToolError(f"{path} is in {file.encoding}, which has no {missing!r}") from None
        self.write(path, edited)

    def write(self, path: str, data: bytes) -> None:
        """Create or replace a file atomically, and create the folders above it."""
        if len(data) > MAX_FILE_BYTES:
            raise ToolError(f"{path} would be larger than {MAX_FILE_BYTES // 2**20} MB")
        target = self._file(path)
        with _as_tool_error(path), self._open_folder(target.parent, create=True) as folder:
            # A temporary file, so that a full disk or a stopped turn leaves the old one whole.
            temporary = f".{uuid.uuid4().hex}"
            try:
                with open(temporary, "xb", opener=partial(_open_in, folder)) as file:
                    with contextlib.suppress(FileNotFoundError):
                        old = os.lstat(target.name, dir_fd=folder)
                        _require_regular_file(path, old)
                        os.fchmod(file.fileno(), old.st_mode & 0o777)
                    file.write(data)
                os.replace(temporary, target.name, src_dir_fd=folder, dst_dir_fd=folder)
            finally:
                with contextlib.suppress(FileNotFoundError):
                    os.unlink(temporary, dir_fd=folder)

    def entries(self, path: str) -> list[tuple[str, bool]]:
        """List each entry's path from the root, and whether it is a folder. A link is not."""
        target = self.resolve(path)
        with _as_tool_error(path), self._open_folder(target) as folder, os.scandir(folder) as found:
            return sorted(
                (
                    f"{self.prefix}{child.relative_to(self.root)}",
                    entry.is_dir(follow_symlinks=False),
                )
                for entry in found
                if not self.hides(child := target / entry.name)
            )

    def walk(self, path: str) -> Iterator[str]:
        """Yield the files at or below `path`, skipping folders that cannot be read."""
        target = self.resolve(path)
        with _as_tool_error(path):
            pending = [(path, stat.S_ISDIR(target.stat().st_mode))]
        while pending:
            name, is_folder = pending.pop()
            if not is_folder:
                yield name
                continue
            with contextlib.suppress(ToolError):
                pending += reversed(self.entries(name))

    def hides(self, target: Path) -> bool:
        """Whether `target` is, or lies in, one of the hidden paths below the root."""
        # Compared without case, since some file systems open `.ENV` as `.env`.
        folded = Path(str(target).casefold())
        return any(
            folded.is_relative_to(str(path).casefold())
            for path in self.hidden
            if path.is_relative_to(self.root)
        )

    def _file(self, path: str) -> Path:
        if (target := self.resolve(path)) == self.root:
            raise ToolError(f"{path!r} is a folder")
        return target

    @contextlib.contextmanager
    def _open_folder(self, folder: Path, *, create: bool = False) -> Iterator[int]:
        """Open one step at a time, so that a link made after `resolve` is not followed."""
        descriptor = os.open(folder.anchor, os.O_RDONLY)
        try:
            for step in [*reversed(folder.parents), folder][1:]:
                inside = step.is_relative_to(self.root)
                if create and inside:
                    with contextlib.suppress(FileExistsError):
                        os.mkdir(step.name, dir_fd=descriptor)
                # Folders above the root may be searchable without being readable.
                access = os.O_RDONLY if inside else getattr(os, "O_PATH", os.O_RDONLY)
                flags = access | os.O_DIRECTORY | os.O_NOFOLLOW
                parent, descriptor = descriptor, os.open(step.name, flags, dir_fd=descriptor)
                os.close(parent)
            yield descriptor
        finally:
            os.close(descriptor)


def _decode(path: str, data: bytes) -> DecodedText:
    if (decoded := decode_text(data)) is None:
        raise ToolError(f"{path} is not text")
    return decoded


def _open_in(folder: int, name: str, flags: int) -> int:
    # Without O_NONBLOCK, opening a FIFO would wait for its other end.
    return os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o666, dir_fd=folder)


def _require_regular_file(path: str, status: os.stat_result) -> None:
    if not stat.S_ISREG(status.st_mode):
        raise ToolError(f"{path} is not a regular file")
    if status.st_nlink > 1:
        raise ToolError(f"{path} is a hard link, so it may be a file from elsewhere")


@contextlib.contextmanager
def _as_tool_error(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise ToolError(f"{path}: {error.strerror}") from None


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
        with _as_tool_error("the workspace"):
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
