"""What the tests of tools that start processes share."""

import sys
from pathlib import Path

import psutil
import pytest

from agent.tools.builtin import sandbox

SERVER = str(Path(__file__).with_name("mcp_server.py"))
STDIO = {"command": sys.executable, "args": [SERVER]}
TROUBLE = sandbox.find_problem(True)
needs_sandbox = pytest.mark.skipif(bool(TROUBLE), reason=str(TROUBLE))


def sleepers():
    children = psutil.Process().children(recursive=True)
    return [child for child in children if named_sleep(child)]


def named_sleep(process):
    try:
        return process.name() == "sleep" and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
