"""Runs `sluice` in a process that is forked from one which has already imported the libraries.

Importing is most of what a short process costs. The child is real in every other way: it has its
own environment, streams and session, and takes signals. Tests that run `SLUICE` itself, such as
those with a terminal and the first of `test_chaos.py`, cover a cold start.
"""

import asyncio
import contextlib
import functools
import multiprocessing
import os
import signal
from multiprocessing.connection import Connection
from subprocess import DEVNULL, PIPE

from tests.fakes.chat import until

PRELOADED = "tests.gateway.preloaded"


class ForkedProcess:
    """Has what the tests use of `asyncio.subprocess.Process`."""

    def __init__(self, child, stdin, stdout, stderr):
        self._child, self.pid = child, child.pid
        self.stdin, self.stdout, self.stderr = stdin, stdout, stderr

    @property
    def returncode(self):
        return self._child.exitcode

    def send_signal(self, how):
        if self.returncode is None:
            os.kill(self.pid, how)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    async def wait(self):
        await until(lambda: self.returncode is not None, None)  # several tasks may wait for it
        if self.stdin:
            self.stdin.close()
        return self.returncode

    async def communicate(self, typed):
        self.stdin.write(typed)
        self.stdin.close()
        out, err, _ = await asyncio.gather(self.stdout.read(), self.stderr.read(), self.wait())
        return out, err


async def fork_sluice(*arguments, env, stdin, stdout, stderr):
    """Start the command. Each stream is `PIPE`, `DEVNULL` or an open file."""
    context = await asyncio.to_thread(_context)
    with contextlib.ExitStack() as stack:
        ends = [await _input(stdin), await _output(stdout), await _output(stderr)]
        # A `Connection` is how multiprocessing passes a file descriptor on.
        theirs = [stack.enter_context(Connection(it)) for it, _ in ends]
        child = context.Process(target=_run, args=(arguments, env, theirs), daemon=True)
        child.start()
    return ForkedProcess(child, *(ours for _, ours in ends))


@functools.cache
def _context():
    """Return once the server has imported everything, so that no later start blocks the loop."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([__name__, PRELOADED])
    (first := context.Process()).start()
    first.join()
    return context


def _run(*how):
    from tests.gateway import preloaded

    preloaded.run(*how)


async def _input(kind):
    """Return the child's descriptor, and what writes to it if it is a pipe."""
    if kind != PIPE:
        return _descriptor(kind), None
    theirs, ours = os.pipe()
    loop = asyncio.get_running_loop()
    writer, _ = await loop.connect_write_pipe(asyncio.Protocol, os.fdopen(ours, "wb"))
    return theirs, writer


async def _output(kind):
    """Return the child's descriptor, and what reads from it if it is a pipe."""
    if kind != PIPE:
        return _descriptor(kind), None
    (ours, theirs), reader = os.pipe(), asyncio.StreamReader()
    protocol = asyncio.StreamReaderProtocol(reader)
    await asyncio.get_running_loop().connect_read_pipe(lambda: protocol, os.fdopen(ours, "rb"))
    return theirs, reader


def _descriptor(kind):
    return os.open(os.devnull, os.O_RDWR) if kind == DEVNULL else os.dup(kind.fileno())
