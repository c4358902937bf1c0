"""The bubblewrap command line that confines a command to one folder."""

import functools
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path

from agent.tools.builtin.folder import Folder
from agent.tools.builtin.workspace import ATTACHMENTS

_PROGRAMS = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store")
# Only what programs need to run, since /etc is also where services keep their keys.
_ETC = (
    "alternatives",
    "ca-certificates",
    "fonts",
    "group",
    "hosts",
    "ld.so.cache",
    "localtime",
    "mime.types",
    "nsswitch.conf",
    "os-release",
    "passwd",
    "pki/ca-trust",
    "pki/tls/certs",
    "protocols",
    "resolv.conf",
    "services",
    "ssl/cert.pem",
    "ssl/certs",
    "ssl/openssl.cnf",
)
_SYSTEM = tuple(map(Path, (*_PROGRAMS, *(f"/etc/{name}" for name in _ETC))))


@functools.cache
def find_problem(network: bool) -> str | None:
    """Try the sandbox once, and return why it cannot work on this machine, or None."""
    if not shutil.which("bwrap"):
        return "bubblewrap is not installed"
    try:
        probe = subprocess.run(
            [*_base(network), "/bin/sh", "-c", ":"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=10,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"bubblewrap does not start here ({type(error).__name__})"
    if probe.returncode:
        return f"bubblewrap does not work here ({probe.stderr.decode(errors='replace').strip()})"
    return None


def command_prefix(
    folder: Folder, network: bool, read_only: Iterable[Path] = (), sent: Folder | None = None
) -> list[str]:
    """Return the arguments that go before a command to confine it to `folder`.

    The `read_only` folders appear at their own paths, even below a hidden one. A symlink in them is
    resolved inside the sandbox, so it leads to nothing that a command could not see anyway.
    `sent` holds the caller's attachments, and the folder that they appear in must exist.
    """
    argv = _base(network)
    hidden = sorted(path for path in folder.hidden if path.exists())
    hidden = [
        path
        for path in hidden
        if not any(above in path.parents and folder.root in above.parents for above in hidden)
    ]
    inside = [path for path in hidden if folder.root in path.parents]
    for path in hidden:
        if path not in inside and any(system in path.parents for system in _SYSTEM):
            argv += _cover(path)
    # A mount point cannot be renamed, so no command can move a hidden path from under its cover.
    above_hidden = {p for path in inside for p in path.parents if folder.root in p.parents}
    for path in sorted({folder.root, *above_hidden}):
        argv += ["--bind", str(path), str(path)]
    for path in inside:
        argv += _cover(path)
    argv += _cover(folder.root / ATTACHMENTS)
    if sent:
        argv += ["--ro-bind-try", str(sent.root), str(folder.root / sent.prefix)]
    for path in sorted(read_only):
        argv += ["--ro-bind-try", str(path), str(path)]
        for secret in sorted(folder.hidden, reverse=True):  # a folder after what it contains
            if path in secret.parents and secret.exists():
                argv += _cover(secret)
    return [*argv, "--chdir", str(folder.root), "--"]


def _cover(path: Path) -> list[str]:
    """Return the arguments that mount something empty over a path."""
    return ["--tmpfs", str(path)] if path.is_dir() else ["--ro-bind", "/dev/null", str(path)]


def _base(network: bool) -> list[str]:
    argv = [shutil.which("bwrap") or "bwrap", "--unshare-all", "--die-with-parent"]
    argv += ["--cap-drop", "ALL", "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/tmp"]
    if network:
        argv.append("--share-net")
    for path in _SYSTEM:
        # /bin is often a link into /usr. Bound afresh, it would show what a cover in /usr hides.
        if path.parent == Path("/") and path.is_symlink():
            argv += ["--symlink", str(path.readlink()), str(path)]
        else:
            argv += ["--ro-bind-try", str(path), str(path)]
    return argv
