"""A real Synapse on a free port of loopback, which talks to no other server.

`python -m tests.synapse` installs it from PyPI, into an environment of its own. It keeps its
default rate limits, apart from those on logging in, and `register` lifts them for one account.
"""

import atexit
import base64
import functools
import hmac
import itertools
import json
import os
import secrets
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

import pytest

from tests.ports import reserved_port

VERSION = "1.163.2"
FOLDER = Path.home() / ".cache" / "sluice-synapse" / VERSION
ABSENT = "Synapse is not installed: `make synapse` installs it"
NAME = "sluice.test"
PASSWORD = secrets.token_hex(8)
WARNINGS_ONLY = {
    "version": 1,
    "disable_existing_loggers": False,
    "handlers": {"stderr": {"class": "logging.StreamHandler"}},
    "root": {"level": "WARNING", "handlers": ["stderr"]},
}


def is_installed():
    return (FOLDER / "installed").exists()


def install():
    if not is_installed():
        print(f"Installing Synapse {VERSION} into {FOLDER}", flush=True)
        subprocess.run([sys.executable, "-m", "venv", "--clear", FOLDER], check=True)
        pip = [FOLDER / "bin/python", "-m", "pip", "install", "--quiet"]
        subprocess.run([*pip, f"matrix-synapse=={VERSION}"], check=True, env=_own_environment())
        (FOLDER / "installed").touch()


def _own_environment():
    return {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}


class Server:
    """Its methods block, so call them in a thread while a gateway runs in this process."""

    def __init__(self):
        self._folder = Path(tempfile.mkdtemp(prefix="sluice-synapse-"))
        self._secret, self._numbers = secrets.token_hex(16), itertools.count()
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        self._admin = ""
        port = reserved_port()
        self.url = f"http://127.0.0.1:{port}"
        (self._folder / "homeserver.yaml").write_text(json.dumps(self._config(port)))
        (self._folder / "log.yaml").write_text(json.dumps(WARNINGS_ONLY))
        command = [FOLDER / "bin/python", "-m", "synapse.app.homeserver", "-c", "homeserver.yaml"]
        with (self._folder / "log").open("w") as log:
            self._process = subprocess.Popen(
                command, cwd=self._folder, stdout=log, stderr=log, env=_own_environment()
            )
        atexit.register(self.remove)
        self._wait_until_it_serves()
        self._admin = self._register("admin", admin=True)["access_token"]

    def register(self, name, *, limited=False):
        """Make an account, and return its `user_id`, `device_id` and `access_token`."""
        account = self._register(name)
        if not limited:
            path = f"v1/users/{account['user_id']}/override_ratelimit"
            self._ask(path, {"messages_per_second": 0, "burst_count": 0})
        return account

    def remove(self):
        self._process.kill()
        self._process.wait()
        shutil.rmtree(self._folder, ignore_errors=True)

    def _config(self, port):
        seed = base64.b64encode(secrets.token_bytes(32)).decode().rstrip("=")
        listener = {"port": port, "bind_addresses": ["127.0.0.1"], "type": "http"}
        often = {"per_second": 100, "burst_count": 100}
        return {
            "server_name": NAME,
            "listeners": [listener | {"resources": [{"names": ["client"]}]}],
            "trusted_key_servers": [],
            "federation_domain_whitelist": [],
            "report_stats": False,
            "log_config": str(self._folder / "log.yaml"),
            "signing_key": f"ed25519 a {seed}",
            "registration_shared_secret": self._secret,
            "macaroon_secret_key": self._secret,
            "database": {"name": "sqlite3", "args": {"database": ":memory:"}},
            "media_store_path": str(self._folder / "media"),
            "bcrypt_rounds": 4,
            # Work that follows each event, and that no test looks at.
            **{key: {"enabled": False} for key in ("presence", "push", "stats")},
            **dict.fromkeys(("enable_search", "send_federation", "update_user_directory"), False),
            "rc_login": {"address": often, "account": often},
        }

    def _wait_until_it_serves(self):
        deadline = time.monotonic() + 100
        while self._process.poll() is None and time.monotonic() < deadline:
            try:
                self._ask("v1/server_version")
                return
            except OSError:
                time.sleep(0.1)
        raise RuntimeError(f"Synapse did not start:\n{(self._folder / 'log').read_text()[-3000:]}")

    def _register(self, name, admin=False):
        user, nonce = f"{name.lower()}-{next(self._numbers)}", self._ask("v1/register")["nonce"]
        signed = "\0".join([nonce, user, PASSWORD, "admin" if admin else "notadmin"])
        mac = hmac.new(self._secret.encode(), signed.encode(), "sha1").hexdigest()
        account = {"username": user, "displayname": name, "password": PASSWORD, "admin": admin}
        return self._ask("v1/register", account | {"nonce": nonce, "mac": mac})

    def _ask(self, path, body=None):
        headers = {"Authorization": f"Bearer {self._admin}"}
        data = body and json.dumps(body).encode()
        request = urllib.request.Request(f"{self.url}/_synapse/admin/{path}", data, headers)
        with self._opener.open(request, timeout=60) as response:
            return json.load(response)


_server = functools.cache(Server)


def shared():
    """Return this test process's server. Without Synapse the test is skipped, or fails in CI."""
    if not is_installed():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(ABSENT)
    return _server()


if __name__ == "__main__":
    install()
