import io
import os
import re
import sys

import pexpect
import pytest
from rich.console import Console

from adapters.terminal.markdown import styled
from tests.adapters.standin import FAILURE, PROGRAM, ROOT

ROWS = 24


@pytest.fixture
def chat():
    env = os.environ | {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}
    env = {name: value for name, value in env.items() if name not in ("LINES", "COLUMNS")}
    options = {"cwd": ROOT, "env": env, "encoding": "utf-8", "dimensions": (ROWS, 80)}
    with pexpect.spawn(sys.executable, PROGRAM, **options) as child:
        child.logfile_read = io.StringIO()
        child.expect_exact("\x1b[?2004h")  # the prompt has taken over the terminal
        yield child


def leave(chat):
    """What stays on the screen and in its scrollback."""
    chat.sendeof()
    chat.read()
    assert chat.wait() == 0
    lines, row, column, top = [""], 0, 0, 0
    pattern = r"\x1b\[([?\d;]*) ?([A-Za-z])|(.)"
    for number, code, character in re.findall(pattern, chat.logfile_read.getvalue(), re.S):
        count = int(number) if number.isdigit() else 1
        row += (character == "\n") + count * ((code == "B") - (code == "A"))
        top = max(top, row - ROWS + 1)
        row = max(row, top)  # what has scrolled away cannot be reached
        column += count * ((code == "C") - (code == "D")) - (character == "\b")
        column = 0 if character == "\r" else max(0, column)
        lines += [""] * (row + 1 - len(lines))
        if code in ("J", "K"):
            lines[row] = lines[row][:column]
        if code == "J":
            del lines[row + 1 :]
        if character >= " ":
            lines[row] = lines[row][:column].ljust(column) + character + lines[row][column + 1 :]
            column += 1
    return [line.strip() for line in lines if line.strip()][1:]


def test_segments_and_progress_stay_once_and_in_order(chat):
    chat.send("eport\x01r\r")  # Ctrl+A goes to the start of the line
    chat.expect_exact("Done!")
    chat.send("fail\r")
    chat.expect_exact(FAILURE)
    expected = ["> report", "The full report.", "Running search", "Done!", "> fail", FAILURE]
    assert leave(chat) == expected


def test_an_answer_taller_than_the_screen_is_not_repeated(chat):
    chat.send("long\r")
    chat.expect_exact("line199.")
    assert leave(chat) == ["> long", *(f"• line{n}." for n in range(200))]


def test_a_models_control_sequences_never_reach_the_terminal(chat):
    chat.send("controls\r")
    chat.expect_exact("end")
    assert "␛]0;title␇" in leave(chat)[1]
    assert not re.search(r"\x1b\]0|\x1b\[[23]J|\x9b", chat.logfile_read.getvalue())


def test_ctrl_c_stops_a_turn_and_otherwise_clears_the_line(chat):
    chat.send("never mind\x03wait\r")
    chat.expect_exact("Thinking")
    chat.sendintr()
    chat.expect_exact("got(/stop)")
    assert sorted(leave(chat)) == ["> wait", "Thinking", "got(/stop)"]


def test_leaving_stops_the_turn(chat):
    chat.send("wait\r")
    chat.expect_exact("Thinking")
    assert "got(/stop)" in leave(chat)


def test_buttons_become_a_prompt_that_takes_only_an_answer(chat):
    chat.send("approve\r")
    chat.expect_exact("Deny")
    chat.send("perhaps\r")
    chat.expect_exact("from 1 to 2")
    chat.send("1\r")
    chat.expect_exact("got(/approve 1)")
    assert "Run make clean?" in leave(chat)


def test_a_message_that_arrives_while_typing_leaves_the_line_intact(chat):
    chat.send("remind\rhalf")
    chat.expect_exact("ants.")
    chat.send("way\r")
    chat.expect_exact("heard(halfway)")
    assert leave(chat) == ["> remind", "Water the plants.", "> halfway", "heard(halfway)"]


@pytest.mark.parametrize(
    "text",
    [
        "Use List<Item> here\n\n<div>inside</div>",
        "[name]: https://site.example/page",
        "[label](https://site.example/page 'title') ![alt](https://site.example/picture)",
        "| one | two |\n|-|-|\n| three | four | surplus |",
        "| " + " | ".join(f"heading{n}" for n in range(9)) + " |\n" + "|-" * 9 + "|",
        "```\n" + "unbroken" * 12 + "\n```",
    ],
)
def test_rendering_loses_no_word(text):
    shown = re.sub(r"\s", "", styled(Console(file=io.StringIO(), width=40), text))
    assert [word for word in re.findall(r"\w+", text) if word not in shown] == []
