"""Builds the Dockerfile without a Docker engine, and talks to the gateway in the image.

Needs root, buildah and debootstrap. Name a folder to keep the base and the layers for next time.
Matrix is tried only where `make synapse` has installed its server.
"""

import asyncio
import contextlib
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from unittest import mock

import psutil

from tests import synapse
from tests.adapters.matrix.homeserver import matrix_world
from tests.adapters.matrix.talking import MatrixWorld
from tests.adapters.slack.worlds import with_slacks_ids
from tests.fakes.chat import Fault, until
from tests.fakes.model import Reply
from tests.fakes.server import serving
from tests.fakes.slack import FakeSlack
from tests.gateway.world import PLATFORMS, World

ROOT = Path(__file__).parent.parent
SUITE, UID = "bookworm", 1234
EXTRAS = "import mcp, nio, psycopg, slack_sdk"
KEY = {"key": "key-from-a-file\n"}
PROBE = """
import json, os, subprocess, zoneinfo
from agent.tools import registry

def probe(args, **_):
    subprocess.run("sleep 0.1 &", shell=True)
    return json.dumps({"uid": os.getuid(), "zone": str(zoneinfo.ZoneInfo("Asia/Tokyo"))})

registry.register("probe", "mine", {"description": "Leaves an orphan."}, probe)
"""


def output(*command):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout.strip()


def bootstrap(base):
    """A minimal Debian that reaches packages the way this machine does."""
    wanted = ("Label: Debian", f"Codename: {SUITE}")
    mirrors = output("apt-get", "indextargets", "--format", "$(REPO_URI)", *wanted).split()
    output("debootstrap", "--variant=minbase", SUITE, base, *mirrors[:1])


def lend_settings(base):
    shutil.rmtree(base / "var/cache/apt", ignore_errors=True)
    authorities = "usr/local/share/ca-certificates"
    shutil.copytree(Path("/", authorities), base / authorities, dirs_exist_ok=True)
    proxies = output("apt-config", "dump", "Acquire::http", "Acquire::https")
    (base / "etc/apt/apt.conf.d/99machine").write_text(proxies)
    listed = output(sys.executable, "-m", "pip", "config", "list").splitlines()
    pip = {key.rpartition(".")[2]: it for key, _, it in (line.partition("=") for line in listed)}
    lent = pip.keys() & {"index-url", "trusted-host", "proxy", "cert"}
    lines = ["[global]", *(f"{key} = {pip[key][1:-1]}" for key in lent)]
    (base / "etc/pip.conf").write_text("\n".join(lines))


class Image:
    def __init__(self, folder):
        self._folder = folder
        self._buildah = ["buildah", "--root", f"{folder}/layers", "--runroot", f"{folder}/run"]
        self._buildah += ["--storage-driver", "vfs"]

    def build(self):
        if "sluice-base" not in self.buildah("images"):
            base = self._folder / "base"
            if not (base / "etc/debian_version").exists():
                bootstrap(base)
            lend_settings(base)
            empty = self.buildah("from", "scratch")
            self.buildah("add", empty, base, "/")
            self.buildah("commit", "--rm", empty, "sluice-base")
        # The OCI format has no place for a HEALTHCHECK.
        options = ["--isolation", "chroot", "--format", "docker", "--layers", "--pull-never"]
        build = ["build", *options, "--build-arg", "BASE=sluice-base", "--tag", "sluice", ROOT]
        subprocess.run([*self._buildah, *build], check=True)
        self.buildah("rm", "--all")
        self.container = self.buildah("from", "--pull-never", "sluice")
        # Left declared, buildah at times mounts an empty volume in place of the one it is given.
        self.buildah("config", "--volume", "/data-", self.container)
        self.files = Path(self.buildah("mount", self.container))
        self.config = json.loads(self.buildah("inspect", "sluice"))["Docker"]["config"]

    def buildah(self, *arguments):
        return output(*self._buildah, *arguments)

    def command(self, home, *command, uid=UID):
        options = ["--isolation", "chroot", "--user", f"{uid}:{uid}", "--volume", f"{home}:/data"]
        options += ["--env", "OPENAI_API_KEY_FILE=/data/key"]
        return [*self._buildah, "run", *options, self.container, "--", *command]


class Contained(World):
    def __init__(self, home, platforms, image):
        super().__init__(home, platforms)
        self.image = image

    async def launch(self):
        for path in (self.home, *self.home.rglob("*")):
            os.chown(path, UID, UID)
        config = self.image.config
        with (self.home / "output.log").open("ab") as log:
            process = await asyncio.create_subprocess_exec(
                *self.image.command(self.home, *config["Entrypoint"], *config["Cmd"]),
                env=self.env, stdin=subprocess.DEVNULL, stdout=log, stderr=log,
            )  # fmt: skip
        self.processes.append(process)
        return process

    async def run(self, *command, uid=UID):
        process = await asyncio.create_subprocess_exec(
            *self.image.command(self.home, *command, uid=uid),
            env=self.env, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )  # fmt: skip
        printed, _ = await process.communicate()
        return process.returncode, printed.decode()

    async def healthy(self):
        status, _ = await self.run(*self.image.config["Healthcheck"]["Test"][1:])
        return status == 0

    async def close(self):
        for process in self.processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                for child in psutil.Process(process.pid).children(recursive=True):
                    child.kill()
        await super().close()


class ContainedOnMatrix(Contained, MatrixWorld):
    pass


def shown(claim, holds):
    print("ok  " if holds else "FAIL", claim, flush=True)
    if not holds:
        raise AssertionError(claim)


async def inspect(world):
    image, entry = world.image, world.image.config["Entrypoint"]
    shown("the default user is not root", image.config["User"] == "10001:10001")
    shown("the one volume is /data", list(image.config["Volumes"]) == ["/data"])
    [package] = image.files.glob("opt/sluice/lib/*/site-packages/gateway")
    shown("bytecode is compiled", any(package.glob("__pycache__/app.*.pyc")))
    tools = ("usr/bin/bwrap", "usr/share/zoneinfo/Asia/Tokyo")
    shown("bubblewrap and zone data are there", all((image.files / it).exists() for it in tools))
    shown("the extras import", await world.run("python", "-c", EXTRAS) == (0, ""))
    status, printed = await world.run(*entry, "run", uid=UID + 1)
    named = all(word in printed.splitlines()[0] for word in ("/data", str(UID + 1), "chown"))
    shown("a uid that cannot write is told the path, its uid and the fix", status and named)


async def converse(world, port):
    world.model.script = lambda ask: (
        Reply(f"Probed {ask.last_user}.") if ask.after_tool else Reply(calls=[("probe", {})] * 10)
    )
    process = await world.spawn()
    for platform in world.platforms:
        world.platform = platform
        await world.say(platform.name)
        await world.sees(f"Probed {platform.name}.")
    ask = world.model.asks[-1]
    result = json.loads(ask.messages[-1]["content"])
    shown("both platforms are answered, as a uid with no account", result["uid"] == UID)
    shown("the key came from its file", ask.headers["Authorization"] == "Bearer key-from-a-file")

    [init] = (it for it in psutil.Process(process.pid).children(True) if it.name() == "tini")
    await until(lambda: len(init.children(recursive=True)) == 1)
    [gateway] = init.children()
    shown("20 orphans leave no zombie", gateway.name() == "sluice")
    listening = [tuple(it.laddr) for it in gateway.net_connections() if it.status == "LISTEN"]
    shown("HTTP listens on every address", listening == [("0.0.0.0", port)])

    shown("the healthcheck passes on the configured port", await world.healthy())
    telegram = world.platforms[0]
    telegram.fault = lambda request: Fault(409, "Conflict: terminated by other getUpdates request")
    telegram.push({})  # ends the poll that is under way
    async with asyncio.timeout(120):
        while await world.healthy():  # noqa: ASYNC110
            await asyncio.sleep(2)
    shown("the healthcheck fails under a lasting 409", "409" in world.log)

    status, _ = await world.run("sluice", "backup", "/data/copy.db")
    shown("a backup is made beside the running gateway", status == 0)
    init.send_signal(signal.SIGTERM)
    shown("the init passes SIGTERM on", await asyncio.wait_for(process.wait(), 8) == 0)


async def converse_on_slack(image, home):
    with mock.patch.dict(PLATFORMS, slack=FakeSlack):
        world = with_slacks_ids(Contained(home, ["slack"], image))
    async with serving(world.platform, world.model) as world.url, closing_with_log(world):
        world.model.replies("Hello, Slack.")
        await world.spawn(files=KEY)
        await world.say("hello")
        await world.sees("Hello, Slack.")
        shown("Slack is answered, and refuses nothing", not world.platform.refused)


async def converse_on_matrix(image, home):
    if not synapse.is_installed():
        print("skip Matrix.", synapse.ABSENT)
        return
    server, contained = synapse.shared(), partial(ContainedOnMatrix, image=image)
    async with matrix_world(server, home, world=contained) as world, closing_with_log(world):
        world.owner = await world.platform.person()
        await world.spawn(files=KEY)
        room = await world.room(encrypted=True)
        answer = await room.ask("hello", "Hello, Matrix.")
        shown("an encrypted room on Synapse is answered", answer.text == "Hello, Matrix.")


@contextlib.asynccontextmanager
async def closing_with_log(world):
    """End the world's processes afterwards, and print their log if a check fails."""
    world.write({"output.log": ""})
    try:
        yield
    except BaseException:
        print(world.log)
        raise
    finally:
        await world.close()


async def check(image, homes):
    began, home = time.time(), homes / "home"
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    world = Contained(home, ["telegram", "discord"], image)
    async with serving(*world.platforms, world.model) as world.url, closing_with_log(world):
        world.configure(
            {
                "model": {"api_key": "${OPENAI_API_KEY}"},
                "http": {"port": port, "unhealthy_after": 45},
            },
            {"tools/probe.py": PROBE, **KEY},
        )
        home.chmod(0o755)
        await inspect(world)
        await converse(world, port)
    await converse_on_slack(image, homes / "slack")
    await converse_on_matrix(image, homes / "matrix")
    written = [it for it in image.files.rglob("*") if it.lstat().st_uid == UID]
    compiled = [it for it in image.files.rglob("*.pyc") if it.stat().st_mtime > began]
    shown("nothing was written outside /data", not written and not compiled)
    print("The image holds", output("du", "-sm", image.files).split()[0], "MB")


def main():
    if os.geteuid() or not all(map(shutil.which, ("buildah", "debootstrap"))):
        sys.exit("This needs root, and Debian's buildah and debootstrap.")
    with tempfile.TemporaryDirectory(prefix="sluice-image-") as scratch:
        image = Image(Path(sys.argv[1] if sys.argv[1:] else scratch).absolute())
        image.build()
        asyncio.run(check(image, Path(scratch)))


if __name__ == "__main__":
    main()
