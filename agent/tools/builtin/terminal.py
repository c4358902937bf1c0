"""The `terminal` toolset: commands that an owner has approved."""

import asyncio
import contextlib
import itertools
import math
import os
import re
import shutil
import signal
import subprocess
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any, cast

from agent.decoding import decode_output
from agent.tools.builtin import sandbox
from agent.tools.builtin.folder import Folder, real_path
from agent.tools.builtin.workspace import ATTACHMENTS, Workspace
from agent.tools.caller import Caller, current_caller
from agent.tools.decorator import tool_from_function
from agent.tools.registry import Arguments, Tool
from agent.tools.results import ToolError
from agent.tools.settings import ToolSettings

KEPT_BYTES = 6_000  # of each end of the output
MAX_SECONDS = 3_600
JOBS_PER_SESSION = 4
MAX_JOBS = 64
_LAST_CHARACTER = re.compile(rb"[\xc0-\xff][\x80-\xbf]{0,2}\Z")
_REST_OF_CHARACTER = re.compile(rb"\A[\x80-\xbf]{1,3}")
# Stand-ins for programs that a system may lack. They come last, so that a real one wins.
_FALLBACK_BIN = real_path(__file__).with_name("fallback_bin")
_PATH = f"/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin:{_FALLBACK_BIN}"


class ShellCommand(asyncio.SubprocessProtocol):
    """A running command, and the start and end of its output.

    When the shell exits, its whole process group is killed.
    """

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._head = b""
        self._tail = b""
        self._size = 0
        self._ended_by: str | None = None
        self._alive = False
        self.finished = asyncio.Event()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._process = cast(asyncio.SubprocessTransport, transport)
        self._timer = asyncio.get_running_loop().call_later(
            self._seconds, self.end, f"timed out after {self._seconds:g} s"
        )
        self._alive = True
        if self._ended_by:  # while it was starting
            self._kill()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        self._size += len(data)
        room = KEPT_BYTES - len(self._head)
        self._head += data[:room]
        self._tail = (self._tail + data[room:])[-KEPT_BYTES:]

    def process_exited(self) -> None:
        self._kill()
        self._alive = False
        self._timer.cancel()
        # Unconfined, a process that left the group can hold the pipe open for ever.
        self._timer = asyncio.get_running_loop().call_later(0.5, self._process.close)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        self._process.close()
        self.finished.set()

    def end(self, reason: str) -> None:
        """Kill the command, and give `reason` as its error. It may still be starting."""
        if not self.finished.is_set():
            self._ended_by = reason
        if self._alive:
            self._kill()

    async def state(self) -> dict[str, Any]:
        """Return the tool's result for the command as it stands now."""
        # Taken first, since the command may write more and end while its output is decoded.
        status, data = self._status(), self._output()
        return {**status, "output": await asyncio.to_thread(decode_output, data)}

    def _output(self) -> bytes:
        head, tail = self._head, self._tail
        if self._size == len(head) + len(tail):
            return head + tail
        # Half of a UTF-8 character at the cut would show as a stray byte.
        head, tail = _LAST_CHARACTER.sub(b"", head), _REST_OF_CHARACTER.sub(b"", tail)
        return head + f"\n[{self._size - len(head) - len(tail)} bytes cut]\n".encode() + tail

    def _status(self) -> dict[str, Any]:
        if not self.finished.is_set():
            return {"running": True}
        if self._ended_by:
            return {"error": self._ended_by}
        code = self._process.get_returncode()
        failure = {"error": f"exit code {code}"} if code else {}
        return {**failure, "exit_code": code}

    def _kill(self) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.get_pid(), signal.SIGKILL)


class Terminal:
    """The tools that run shell commands, and the background jobs that they have started."""

    def __init__(
        self,
        workspace: Workspace,
        settings: ToolSettings,
        readable: Callable[[Caller], Iterable[Path]],
    ) -> None:
        """`readable` gives the folders that a caller's commands may read beside the workspace."""
        self._workspace = workspace
        self._readable = readable
        self._settings = settings.terminal
        self._timeout = settings.timeout
        self._sandbox_problem = sandbox.find_problem(self._settings.network)
        self._running: dict[ShellCommand, str] = {}  # to its session
        self._jobs: dict[tuple[str, str, int], ShellCommand] = {}  # by session, user and id
        self._ids = itertools.count(1)
        self._starting = asyncio.Lock()  # keeps the count of jobs true

    @property
    def problem(self) -> str | None:
        """What to tell the operator if the sandbox does not work here."""
        if not (cause := self._sandbox_problem):
            return None
        if self._settings.unconfined:
            return f"{cause}, so commands run unconfined"
        return f"{cause}, so the terminal is off; tools.terminal.unconfined turns it on"

    def tools(self) -> list[Tool]:
        reason = self._workspace.problem or (None if self._settings.unconfined else self.problem)
        tool = partial(tool_from_function, toolset="terminal", unavailable=reason, untrusted=True)
        reaches_out = self._settings.network or bool(self._sandbox_problem)
        # A command keeps its own time, so that a timeout can still report the output.
        return [
            tool(
                self.terminal, needs_approval=_approval_text, outward=reaches_out, timeout=math.inf
            ),
            tool(self.job),
        ]

    async def terminal(
        self, command: str, timeout: float = 0, background: bool = False, *, session_id: str
    ) -> dict[str, Any]:
        """Run a shell command in the workspace, once approved. timeout is in seconds.
        background returns a job id at once."""
        default = MAX_SECONDS if background else self._timeout
        seconds = min(timeout, MAX_SECONDS) if timeout > 0 else default
        if background:
            async with self._starting:
                self._make_room(session_id)
                started = await self._start(command, seconds, session_id)
                job = next(self._ids)
                self._jobs[session_id, current_caller.get().user, job] = started
            return {"job": job}
        started = await self._start(command, seconds, session_id)
        try:
            await started.finished.wait()
        finally:
            started.end("stopped")
        return await started.state()

    async def job(self, id: int, kill: bool = False, *, session_id: str) -> dict[str, Any]:
        """Get a background job's state and output, or kill it."""
        command = self._jobs.get((session_id, current_caller.get().user, id))
        if command is None:
            raise ToolError(f"there is no job {id} in this session")
        if not kill:
            return await command.state()
        await _stop([command])
        return {"killed": id, "output": (await command.state())["output"]}

    async def stop(self, session_id: str) -> None:
        """Kill a session's commands, including its background jobs."""
        await _stop([c for c, session in self._running.items() if session == session_id])

    async def close(self) -> None:
        await _stop(list(self._running))

    def _make_room(self, session_id: str) -> None:
        done = [key for key, command in self._jobs.items() if command.finished.is_set()]
        live = [key[0] for key in self._jobs if key not in done]
        if live.count(session_id) >= JOBS_PER_SESSION or len(live) >= MAX_JOBS:
            raise ToolError("too many background jobs are running; kill one first")
        if len(self._jobs) >= MAX_JOBS:
            del self._jobs[done[0]]

    def _sandbox(self, folder: Folder) -> list[str]:
        wanted = (_FALLBACK_BIN, *self._readable(current_caller.get()))
        # A command could swap a folder of the workspace for a link, which a mount would follow.
        read_only = [path for path in wanted if not self._workspace.contains(path)]
        # Every sandbox mounts over this folder, so no command can see into it or replace it.
        mount_point = folder.root / ATTACHMENTS
        if mount_point.is_symlink():
            raise ToolError(f"{ATTACHMENTS} has been replaced by a link")
        mount_point.mkdir(exist_ok=True)
        sent = self._workspace.attachments()
        return sandbox.command_prefix(folder, self._settings.network, read_only, sent)

    async def _start(self, line: str, seconds: float, session_id: str) -> ShellCommand:
        folder = self._workspace.folder()
        argv = [] if self._sandbox_problem else self._sandbox(folder)
        argv += [shutil.which("bash", path=_PATH) or "/bin/sh", "-c", line]
        env = {"PATH": _PATH, "HOME": str(folder.root), "LANG": "C.UTF-8", "TERM": "dumb"}
        command = ShellCommand(seconds)
        # Listed before it starts, so that a stop in the meantime finds it.
        self._running = {c: s for c, s in self._running.items() if not c.finished.is_set()}
        self._running[command] = session_id
        try:
            await asyncio.get_running_loop().subprocess_exec(
                lambda: command,
                *argv,
                stdin=subprocess.DEVNULL,
                stderr=subprocess.STDOUT,
                cwd=folder.root,
                env=env | self._settings.env,
                start_new_session=True,
            )
        except BaseException:
            command.end("stopped")
            command.finished.set()
            raise
        return command


async def _stop(commands: list[ShellCommand]) -> None:
    for command in commands:
        command.end("stopped")
    # A process stuck in the kernel outlives SIGKILL, and must not hold up the caller.
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(2):
            for command in commands:
                await command.finished.wait()


def _approval_text(args: Arguments) -> str:
    command: str = args["command"]
    return f"# in the background\n{command}" if args.get("background") else command
