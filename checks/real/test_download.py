"""A first download of an embedded model, as a person at a terminal sees it."""

import asyncio
import io
import os
import re
import sys
import tempfile

import pexpect

from checks.real.conversation import FRANCE, embedded
from checks.real.servers import SMALL


async def test_progress_is_printed_in_lines_above_the_prompt(world):
    model = embedded(SMALL.repository) | {"max_tokens": 16, "extra_body": {"temperature": 0}}
    world.configure({"model": model, "agent": {"toolsets": []}})
    env = os.environ | world.env | {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}
    command = ["-c", "from gateway.cli import main; main()", "chat"]
    with (
        tempfile.TemporaryDirectory() as empty_cache,
        pexpect.spawn(
            sys.executable, command, env=env | {"HF_HUB_CACHE": empty_cache}, encoding="utf-8",
            dimensions=(24, 120), timeout=600,
        ) as chat,
    ):  # fmt: skip
        chat.logfile_read = output = io.StringIO()
        await asyncio.to_thread(chat.expect_exact, "/help lists the commands")
        chat.send(FRANCE)
        await asyncio.to_thread(chat.expect_exact, "The model is ready.")
        await asyncio.to_thread(chat.expect_exact, FRANCE)  # the prompt is drawn again, as typed
        chat.send("\r")
        await asyncio.to_thread(chat.expect_exact, "Paris")
        chat.sendeof()
        await asyncio.to_thread(chat.expect, pexpect.EOF)
        assert await asyncio.to_thread(chat.wait) == 0
    screen = output.getvalue()
    progress = re.findall(rf"Downloading {SMALL.repository}: (\d+) of \d+ MB\.\r+\n", screen)
    assert len(set(progress)) >= 2
    assert "%|" not in screen  # as in a tqdm bar
