"""A gateway between a fake platform and a fake model, in this process or in one of its own."""

import asyncio
import contextlib
import functools
import os
import signal
import sys
import time
from pathlib import Path
from subprocess import DEVNULL, PIPE

import yaml

from gateway import app
from gateway.clock import Clock, wait
from gateway.config import load_config
from tests.fakes.chat import pauses, until
from tests.fakes.discord import FakeDiscord
from tests.fakes.model import NAME, FakeModel
from tests.fakes.telegram import FakeTelegram
from tests.gateway.forking import fork_sluice
from tests.new_stores import put_store_in

OWNER, OTHER_OWNER, GUEST, STRANGER = 101, 102, 201, 301
PLATFORMS = {"telegram": FakeTelegram, "discord": FakeDiscord}
SLUICE = str(Path(sys.executable).with_name("sluice"))
DUMPER = getattr(yaml, "CSafeDumper", yaml.SafeDumper)


class FakeClock(Clock):
    """The real time, plus however far a test has skipped ahead."""

    def __init__(self):
        self._ahead = 0
        self._sleepers = set()

    def now(self):
        return time.time() + self._ahead

    def skip(self, seconds):
        self._ahead += seconds
        for event in self._sleepers:
            event.set()

    async def wait(self, event, until):
        self._sleepers.add(event)
        try:
            await wait(event, until and until - self.now())
        finally:
            self._sleepers.discard(event)


def merged(base, over):
    both = {key for key, it in over.items() if isinstance(it, dict) and key in base}
    return base | over | {key: merged(base[key], over[key]) for key in both}


class World:
    def __init__(self, home, platforms):
        self.home = home
        self.platforms = [PLATFORMS[name]() for name in platforms]
        self.platform = self.platforms[0]
        self.model = FakeModel()
        self.clock = FakeClock()
        self.url = ""  # of the server that has every fake
        self.storage = None  # a PostgreSQL URL
        self.node = None
        self.processes = []
        self.forks = False  # see `forking.py`; whatever measures a process needs a cold start
        self._running = contextlib.AsyncExitStack()

    def configure(self, config=None, files=None, platform=None):
        """`platform` goes into the section of each platform, and `files` into the home."""
        sections = {
            it.name: it.settings(self.url)
            | {"allowed_users": [OWNER, OTHER_OWNER]}
            | (platform or {})
            for it in self.platforms
        }
        base = {
            "model": {"name": NAME, "base_url": f"{self.url}/v1", "api_key": "fake-model-key"},
            "platforms": sections,
            "http": {"port": 0},
            "storage": {"url": self.storage},
        }
        text = yaml.dump(merged(base, config or {}), Dumper=DUMPER)
        self.write({"config.yaml": text, **(files or {})})

    def write(self, files):
        for name, text in files.items():
            (self.home / name).parent.mkdir(parents=True, exist_ok=True)
            (self.home / name).write_text(text)

    async def start(self, config=None, files=None, platform=None):
        """Run the gateway in this process. With no arguments, an earlier config stands."""
        await self._connecting(self.enter, config, files, platform)
        return self

    async def stop(self):
        await self._running.aclose()

    async def restart(self):
        await self.stop()
        await self.start()

    async def spawn(self, config=None, files=None, platform=None):
        """Run `sluice run` as a process, whose output goes to `log`."""
        return await self._connecting(self.launch, config, files, platform)

    async def launch(self):
        """The same, without waiting for it to connect."""
        with (self.home / "output.log").open("ab") as log:
            return await self.begin("run", stdin=DEVNULL, output=log)

    async def begin(self, *arguments, stdin=PIPE, output=PIPE):
        """Start a command in a process of its own, which ends with the world at the latest."""
        cold = functools.partial(asyncio.create_subprocess_exec, SLUICE, start_new_session=True)
        start = fork_sluice if self.forks else cold
        process = await start(*arguments, env=self.env, stdin=stdin, stdout=output, stderr=output)
        self.processes.append(process)
        return process

    async def kill(self, process=None, how=signal.SIGKILL):
        process = process or self.processes[-1]
        with contextlib.suppress(ProcessLookupError):
            process.send_signal(how)
        return await process.wait()

    async def sluice(self, *arguments, stdin=b""):
        """Run a command to its end, and return its exit status, stdout and stderr."""
        process = await self.begin(*arguments)
        out, err = await process.communicate(stdin)
        self.processes.remove(process)
        return process.returncode, out.decode(), err.decode()

    @property
    def env(self):
        inherited = {key: os.environ[key] for key in ("PATH", "PYTHONPATH") if key in os.environ}
        return inherited | {"HOME": str(self.home), "SLUICE_HOME": str(self.home)}

    @property
    def log(self):
        return (self.home / "output.log").read_text()

    def chat(self, chat=OWNER):
        return self.platform.chats[chat]

    async def say(self, text, user=OWNER, **how):
        return await self.platform.say(user, text, **how)

    async def sees(self, text, chat=OWNER, times=1):
        try:
            await until(lambda: self.chat(chat).text.count(text) >= times)
        except TimeoutError:
            raise AssertionError(f"no {text!r} in {self.chat(chat).texts}") from None

    async def ask(self, text, user=OWNER, **how):
        """Send a message, let all the work that it causes end, and return the new messages."""
        chat = self.chat(how.get("chat") or user)
        before = set(chat.messages)
        await self.say(text, user, **how)
        await until(lambda: set(chat.messages) - before)
        await self.settled()
        return [it.text for key, it in chat.messages.items() if key not in before]

    async def settled(self):
        """Wait until the outbox is empty, and all work has ended, is parked or is behind that."""
        busy = (
            "SELECT 1 FROM inbox i WHERE due <= ? AND NOT EXISTS (SELECT 1 FROM inbox p"
            " WHERE (p.session, p.urgent, p.task) = (i.session, i.urgent, i.task)"
            " AND p.fence > 0 AND p.due > ?) UNION ALL SELECT 1 FROM outbox LIMIT 1"
        )
        async with asyncio.timeout(30):
            for pause in pauses(0.01):
                if not await self.query(busy, *[self.clock.now()] * 2):
                    return
                await asyncio.sleep(pause)

    async def query(self, sql, *params):
        return await self.node.services.db.write(lambda tx: tx.rows(sql, *params))

    async def close(self):
        for process in self.processes:
            await self.kill(process)
        await self.stop()

    async def enter(self):
        """`start`, without waiting for it to connect."""
        config = load_config(self.home)
        if not config.settings.storage.url and self.node is None:
            put_store_in(self.home)
        self.node = await self._running.enter_async_context(app.gateway(config, self.clock))

    async def _connecting(self, begin, config, files, platform):
        if config or files or platform or not (self.home / "config.yaml").exists():
            self.configure(config, files, platform)
        for it in self.platforms:
            it.connected = False
        started = await begin()
        await until(lambda: all(it.connected for it in self.platforms), 60)
        return started
