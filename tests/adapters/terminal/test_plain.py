import json
import subprocess
import sys

import pexpect
import pytest

from tests.adapters.standin import FAILURE, PROGRAM, ROOT


def run(*arguments, stdin=b""):
    command = [sys.executable, *PROGRAM, *arguments]
    done = subprocess.run(command, input=stdin, capture_output=True, cwd=ROOT, timeout=60)
    return done.returncode, done.stdout.decode(), done.stderr.decode()


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("report", (0, "The **full** report.\n\nDone!\n", "Running search\n")),
        ("goal", (0, "First step.\n\nSecond step.\n", "")),
        ("/status", (0, "All is well.\n", "")),
        ("fail late", (1, "Looking.\n", f"{FAILURE}\n")),
        ("unstorable", (1, "", "The message could not be stored: the disk is full\n")),
        ("controls", (0, "a␛]0;title␇ b␛[2J c�1m &#27;[3J end\n", "")),
    ],
)
def test_a_query_puts_every_segment_on_stdout_and_the_rest_on_stderr(query, expected):
    assert run(query) == expected


def test_json_is_all_that_stdout_gets():
    segments = json.loads(run("report", "--json")[1])["content_segments"]
    assert [segment["content"] for segment in segments] == ["The **full** report.", "Done!"]


def test_piped_lines_are_answered_in_turn_and_never_approve_anything():
    _, out, err = run(stdin=b"\xef\xbb\xbfone\r\n\napprove\ny\ncaf\xe9")
    assert out.split() == ["heard(one)", "got(/deny", "1)", "heard(y)", "heard(caf�)"]
    assert "make clean" in err


@pytest.mark.parametrize(("answer", "command"), [("y", "/approve 1"), ("", "/deny 1")])
def test_a_query_asks_for_approval_on_a_terminal(answer, command):
    child = pexpect.spawn(sys.executable, [*PROGRAM, "approve"], cwd=ROOT, encoding="utf-8")
    child.expect_exact("[2] Deny")
    child.sendline(answer)
    assert f"got({command})" in child.read()
    assert child.wait() == 0
