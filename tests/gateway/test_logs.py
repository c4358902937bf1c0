"""Logging is global, so each test runs a process of its own."""

import json
import os
import secrets
import subprocess
import sys

import pexpect

SECRET = f'{secrets.token_hex(8)}"é'
ENV = os.environ | {"MARK": SECRET}
START = """
from gateway.logs import configure_logging
import logging, os, sys, threading, warnings, structlog
mark = os.environ["MARK"]
configure_logging("info", lambda text: text.replace(mark, "[gone]"))
log = structlog.get_logger()
def fail():
    local = "private" + "-words"
    raise ValueError(mark)
"""


def logged(code):
    done = subprocess.run([sys.executable, "-c", START + code], env=ENV, capture_output=True)
    assert done.stdout == b""
    assert SECRET[:16].encode() not in done.stderr
    assert b"private-words" not in done.stderr
    return [json.loads(line) for line in done.stderr.splitlines()]


def test_a_line_is_json_with_its_context_and_no_secret_at_any_depth():
    [line] = logged(
        "structlog.contextvars.bind_contextvars(session=7)\n"
        "log.debug('hidden')\n"
        "log.info('said', data={mark: [mark]}, error=ValueError(mark), raw=mark.encode())"
    )
    assert (line["event"], line["level"], line["session"]) == ("said", "info", 7)
    assert (line["data"], line["error"]) == ({"[gone]": ["[gone]"]}, "ValueError: [gone]")


def test_libraries_warnings_and_crashes_pass_the_filter_too():
    lines = logged(
        "logging.getLogger('httpx').info('GET /bot%s', mark)\n"
        "logging.getLogger('mine').info('%d', mark)\n"
        "logging.getLogger('discord.http').warning('slow %s', mark)\n"
        "warnings.warn(mark)\n"
        "thread = threading.Thread(target=fail); thread.start(); thread.join()\n"
        "fail()"
    )
    assert [line.get("logger") for line in lines] == ["discord.http", "py.warnings", None, None]
    assert all(line["exception"].endswith("ValueError: [gone]") for line in lines[2:])


def test_a_terminal_gets_readable_lines():
    code = "try: fail()\nexcept ValueError: log.exception('broke')"
    shown = pexpect.spawn(sys.executable, ["-c", START + code], env=ENV, encoding="utf-8").read()
    assert "broke" in shown
    assert "\nValueError: [gone]" in shown
    assert "private-words" not in shown


def test_rich_is_not_imported_but_still_can_be():
    [line] = logged("log.info('x', rich='rich' in sys.modules); import rich.console")
    assert line["rich"] is False
