"""A real PostgreSQL on a free port: one server for each test process, one database for each test.

from tests.postgres import postgres  # noqa: F401

async def test_something(world, postgres):
    world.storage = postgres.url
"""

import asyncio
import atexit
import contextlib
import functools
import itertools
import os
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from gateway.store.opening import open_store
from tests.ports import reserved_port

ABSENT = "PostgreSQL is not installed: no pg_ctl in /usr/lib/postgresql/*/bin or on the PATH"
MOST_FOR_A_TEST = 4  # databases


def programs():
    """The folder that has the server's programs, or None."""
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"))
    found = debian[-1] if debian else shutil.which("pg_ctl")
    return found and Path(found).parent


def pgbouncer():
    return shutil.which("pgbouncer", path=f"{os.environ['PATH']}:/usr/sbin")


class Server:
    """Its methods block, so call them in a thread while a gateway runs in this process."""

    def __init__(self, durable=False):
        self._folder = Path(tempfile.mkdtemp(prefix="sluice-postgres-"))
        self._user = _user()
        self._names = (f"sluice_{number}" for number in itertools.count())
        self.running = False
        self.port = reserved_port()
        if self._user:
            shutil.chown(self._folder, self._user)
        locale = "en_US.UTF-8" if sys.platform == "darwin" else "C.UTF-8"
        self._run("initdb", "-U", "sluice", "-A", "trust", "--locale", locale, "--no-sync")
        with (self._folder / "data/postgresql.conf").open("a") as settings:
            settings.write(
                f"port = {self.port}\nlisten_addresses = '127.0.0.1'\n"
                f"unix_socket_directories = ''\nfsync = {durable}\nautovacuum = {durable}\n"
            )
        atexit.register(self.remove)
        self.start()

    @property
    def log(self):
        return (self._folder / "log").read_text()

    @property
    def pid(self):
        return int((self._folder / "data/postmaster.pid").read_text().split()[0])

    def start(self):
        if not self.running:
            self._run("pg_ctl", "start", "--log", "log")
            self.running = True

    def stop(self, mode="fast"):
        """The mode `immediate` is a crash, from which the next start recovers."""
        if self.running:
            self._run("pg_ctl", "stop", "--mode", mode)
            self.running = False

    def restart(self, mode="fast"):
        self.stop(mode)
        self.start()

    def remove(self):
        self.stop("immediate")
        shutil.rmtree(self._folder, ignore_errors=True)

    def new_database(self, template="template1"):
        """Return the URL of a copy of a database, which by default is an empty one."""
        name = next(self._names)
        with self._connect() as connection:
            # From version 15 on, the default copies each page through the log, which is slower.
            how = "STRATEGY FILE_COPY" if connection.info.server_version >= 150_000 else ""
            connection.execute(f"CREATE DATABASE {name} TEMPLATE {template} {how}")
        return self._url(name)

    def drop_database(self, url):
        with self._connect() as connection:
            connection.execute(f"DROP DATABASE {url.rpartition('/')[2]} WITH (FORCE)")

    @functools.cached_property
    def store_template(self):
        """The name of a database that has a store's tables and no rows."""

        async def migrate():
            async with open_store(self._folder, url):
                pass

        url = self.new_database()
        with ThreadPoolExecutor() as thread:  # since the caller's thread may be running a loop
            thread.submit(asyncio.run, migrate()).result()
        return url.rpartition("/")[2]

    def _url(self, name):
        return f"postgresql://sluice@127.0.0.1:{self.port}/{name}"

    def _connect(self):
        import psycopg

        return psycopg.connect(self._url("postgres"), autocommit=True)

    def _run(self, program, *arguments):
        done = subprocess.run(
            [programs() / program, "-D", "data", *arguments],
            cwd=self._folder,
            user=self._user,
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise RuntimeError(f"{program} failed: {done.stdout}{done.stderr}")


@contextlib.contextmanager
def pooled(url, mode="transaction"):
    """Put a real PgBouncer in front of a database, and yield the URL that leads through it."""
    if not (program := pgbouncer()):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("PgBouncer is not installed")
    server_port, port = urlsplit(url).port, reserved_port()
    with tempfile.NamedTemporaryFile("w", suffix=".ini") as config:
        config.write(
            f"[databases]\n* = host=127.0.0.1 port={server_port} user=sluice\n[pgbouncer]\n"
            f"listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n"
            f"pool_mode = {mode}\nserver_round_robin = 1\n"
        )
        config.flush()
        os.chmod(config.name, 0o644)  # noqa: PTH101
        process = subprocess.Popen([program, config.name], user=_user(), stderr=subprocess.DEVNULL)
        try:
            while not _accepts(port):
                assert process.poll() is None, "PgBouncer did not start"
                time.sleep(0.01)
            yield url.replace(f":{server_port}/", f":{port}/")
        finally:
            process.kill()
            process.wait()


def _user():
    return "nobody" if os.geteuid() == 0 else None  # neither server runs as root


def _accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@dataclass(frozen=True)
class Postgres:
    server: Server
    url: str


_server = functools.cache(Server)
_lent = []


def migrated():
    """Return a new database that has a store's tables, which is quicker than making them."""
    server = _running_server()
    return _lend(server, server.new_database(server.store_template))


def fresh():
    """Return a new database that has no tables."""
    server = _running_server()
    return _lend(server, server.new_database())


def _lend(server, url):
    """Drop the databases of earlier tests, before the system spends time on writing them out."""
    _lent.append(url)
    if len(_lent) > MOST_FOR_A_TEST:
        server.drop_database(_lent.pop(0))
    return Postgres(server, url)


def _running_server():
    if not programs():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(ABSENT)
    server = _server()
    server.start()  # an earlier test may have left it stopped
    return server


@pytest.fixture
def postgres():
    return fresh()
