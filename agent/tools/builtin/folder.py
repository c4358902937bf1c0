"""File access that cannot leave one folder."""

import contextlib
import os
import stat
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from agent.decoding import DecodedText, decode_text
from agent.tools.results import ToolError

MAX_FILE_BYTES = 20 * 2**20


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
            as_tool_error(path),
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
        with as_tool_error(path), self._open_folder(target.parent, create=True) as folder:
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
        with as_tool_error(path), self._open_folder(target) as folder, os.scandir(folder) as found:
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
        with as_tool_error(path):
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
def as_tool_error(path: str) -> Iterator[None]:
    """Turn an `OSError` into a `ToolError` that names `path`."""
    try:
        yield
    except OSError as error:
        raise ToolError(f"{path}: {error.strerror}") from None
