"""Runs one of Sluice's modules in a child process, which takes its memory with it when it ends."""

import os
import subprocess
import sys


def run_module(
    module: str, *arguments: str, data: bytes, timeout: float
) -> subprocess.CompletedProcess[bytes]:
    """Run a module with `data` as its input, and none of this process's variables.

    It blocks. Raises `subprocess.TimeoutExpired`, or `OSError` if the child cannot start.
    """
    return subprocess.run(
        [sys.executable, "-P", "-m", module, *arguments],
        input=data,
        capture_output=True,
        timeout=timeout,
        env={"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
    )


def last_line(output: bytes) -> str:
    """Return the last line of a child's standard error, which usually says why it failed."""
    return output.decode(errors="replace").strip().rpartition("\n")[2]
