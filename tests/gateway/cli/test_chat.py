"""`sluice chat` as a process, with the real gateway behind it."""

import asyncio
import contextlib
import io
import json
import os
import signal

import pexpect

from adapters.types import Place, TurnEnd
from gateway.store import outbox
from gateway.store.outbox import OutboxMessage, SendOptions
from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.gateway.world import SLUICE

RISKY = """
from agent.tools import registry, tool_result
registry.register("risky", "mine", {"description": "Ask."}, lambda args: tool_result(ran=True),
                  needs_approval=True)
registry.register("parrot", "mine", {"description": "Repeat."}, lambda args: tool_result(args))
"""


def script(ask):
    if "You judge" in ask.system:
        return Reply(json.dumps({"done": "Step two." in ask.last_user, "reason": "So it goes."}))
    if ask.after_tool:
        return Reply(f"It {'ran' if 'true' in ask.messages[-1]['content'] else 'was refused'}.")
    if "two steps" in ask.last_user:
        return Reply("Step two." if "Step one." in str(ask.messages) else "Step one.")
    return {
        "risky": Reply(calls=[("risky", {"n": 1})]),
        "slow": Reply(pieces=["Beginning now. ", "And then ", asyncio.Event(), "never"]),
        "fail": Reply("boom", status=400),
    }.get(ask.last_user.split()[-1], Reply(f"Heard {ask.last_user.split()[-1]}."))


def configure(world, config=None):
    world.configure(config, {"tools/risky.py": RISKY})
    world.model.script = script


@contextlib.asynccontextmanager
async def terminal(world, *arguments):
    env = world.env | {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1", "LANG": "C.UTF-8"}
    with pexpect.spawn(SLUICE, ["chat", *arguments], env=env, encoding="utf-8") as child:
        child.logfile_read = io.StringIO()

        async def press(keys, expected):
            child.send(keys)
            await asyncio.to_thread(child.expect_exact, expected)

        yield press
        assert await asyncio.to_thread(child.wait) == 0
        assert "Traceback" not in child.logfile_read.getvalue()


async def test_a_query_prints_every_segment_beside_a_running_gateway(world):
    await world.start(files={"tools/risky.py": RISKY})
    world.model.replies(Reply("A report.", [("parrot", {})]), "Done \x1b[2J.")
    status, out, err = await world.sluice("chat", "-q", "report")
    assert (status, out) == (0, "A report.\n\nDone ␛[2J.\n")
    assert "parrot" in err


async def test_the_interactive_terminal_shows_latex_as_symbols(world):
    configure(world)
    async with terminal(world) as press:
        world.model.script = lambda _: Reply(r"It is $\pi r^2$.")
        await press("", "\x1b[?2004h")  # the prompt has taken over the terminal
        await press("area?\r", "It is πr².")
        await press("\x04", pexpect.EOF)


async def test_json_is_filtered_and_has_no_reasoning(world):
    configure(world, {"filters": {"patterns": ["BLUEBIRD"]}})
    call = ("parrot", {"word": "BLUEBIRD"})
    world.model.replies(Reply("Asking.", [call], reasoning="pondering"), "It is BLUEBIRD.")
    status, out, _ = await world.sluice("chat", "--json", "-q", "Is it BLUEBIRD?")
    segments = [it["content"] for it in json.loads(out)["content_segments"]]
    assert (status, segments) == (0, ["Asking.", "It is ‹redacted›."])
    assert "BLUEBIRD" not in out
    assert "pondering" not in out


async def test_piped_lines_are_answered_in_order_and_a_failure_sets_the_status(world):
    configure(world)
    lines = b"\xef\xbb\xbfone\r\n\nrisky\n/goal take two steps\nfail\n/new\nlast"
    status, out, err = await world.sluice("chat", stdin=lines)
    expected = ["Heard one.", "It was refused.", "Step one.", "Step two.", "Heard last."]
    assert [line for line in out.splitlines() if line in expected] == expected
    assert "no terminal to ask on" in err
    assert status == 1


async def test_a_query_for_a_goal_ends_when_the_goal_does(world):
    configure(world)
    status, out, _ = await world.sluice("chat", "--json", "-q", "/goal take two steps")
    answers = [json.loads(line)["final_response"] for line in out.splitlines()]
    assert (status, answers) == (0, ["Step one.", "Step two."])


async def test_a_piped_turn_that_was_interrupted_does_not_answer_the_next_run(world):
    configure(world)
    running = asyncio.create_task(world.sluice("chat", stdin=b"slow\n"))
    await until(lambda: world.model.asks, 60)
    world.processes[0].send_signal(signal.SIGINT)
    assert (await running)[0] == 130
    world.model.script = lambda ask: Reply(f"Heard {ask.last_user.split()[-1]}.")
    assert (await world.sluice("chat", stdin=b"next\n"))[:2] == (0, "Heard next.\n")


async def test_a_turn_end_left_by_a_crash_does_not_end_the_next_piped_turn(world):
    def leave_ends(tx):
        end = SendOptions(Place("chat-1"), end=TurnEnd())
        for number in range(20):
            outbox.post(
                tx, "terminal@chat-1", "", OutboxMessage(str(number), None, end), world.clock.now()
            )

    await world.start()
    await world.node.services.db.write(leave_ends)
    world.model.replies(Reply(pieces=["At ", "last."], gap=0.5))
    assert (await world.sluice("chat", stdin=b"hello\n"))[1] == "At last.\n"


async def test_a_closed_pipe_ends_a_query_quietly(world):
    configure(world)
    reading, writing = os.pipe()
    os.close(reading)
    process = await asyncio.create_subprocess_exec(
        SLUICE, "chat", "-q", "slow", env=world.env, stdout=writing, stderr=asyncio.subprocess.PIPE
    )
    world.processes.append(process)
    os.close(writing)
    assert await asyncio.wait_for(process.communicate(), 20) == (None, b"")


async def test_the_interactive_chat_stops_approves_and_pursues_a_goal(world):
    configure(world)
    async with terminal(world) as press:
        await press("", "\x1b[?2004h")
        await press("slow\r", "Beginning now.")
        await press("\x03", "Stopped.")
        await press("risky\r", "[4] Deny")
        await press("n\r", "It was refused.")
        await press("risky\r", "[4] Deny")
        await press("\x03", "Stopped.")
        await press("risky\r", "[4] Deny")
        await press("1\r", "It ran.")
        await press("/goal take two steps\r", "Step two.")
        await press("", "So it goes.")
        await press("last\r", "Heard last.")
        await press("\x04", pexpect.EOF)


async def test_a_query_asks_for_approval_on_its_terminal(world):
    configure(world)
    async with terminal(world, "-q", "risky") as press:
        await press("", "[4] Deny")
        await press("y\n", "It ran.")
        await press("", pexpect.EOF)
