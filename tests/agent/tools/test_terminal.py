import asyncio
import os
import secrets
import subprocess
from pathlib import Path

import pytest

from agent.tools.builtin import sandbox
from tests.agent.tools.processes import named_sleep, needs_sandbox, sleepers
from tests.agent.tools.registrations import simple
from tests.fakes.chat import until
from tests.fakes.server import serving


@pytest.fixture
def no_sandbox(monkeypatch):
    monkeypatch.setattr(sandbox, "find_problem", lambda network: "bubblewrap is not installed")


@pytest.fixture(params=[pytest.param("confined", marks=needs_sandbox), "unconfined"])
def shell(request, bench):
    if request.param == "unconfined":
        request.getfixturevalue("no_sandbox")
    bench.load(terminal={"unconfined": True, "env": {"GIVEN": "yes"}})
    return bench


async def output(bench, command, **options):
    return (await bench.json("terminal", {"command": command}, **options))["output"]


async def test_without_a_sandbox_the_terminal_is_off_and_says_why(bench, no_sandbox):
    assert "tools.terminal.unconfined" in bench.load().problems[0]
    assert "terminal" not in await bench.offered()
    assert "bubblewrap" in await bench.error("terminal", {"command": "true"})


async def test_an_approved_command_runs_in_the_workspace(shell):
    command = "echo out; echo err >&2; touch made; exit 3"
    result = await shell.json("terminal", {"command": command})
    assert result == {"error": "exit code 3", "exit_code": 3, "output": "out\nerr\n"}
    assert (shell.workspace / "made").exists()
    assert [asked.action for asked in shell.asked] == [command]


async def test_a_command_inherits_no_variable(shell, monkeypatch):
    monkeypatch.setenv("INHERITED", "no")
    assert await output(shell, "echo $INHERITED $GIVEN") == "yes\n"


async def test_long_output_keeps_both_ends(shell):
    text = await output(shell, "seq 500000")
    assert (text[:2], text[-7:]) == ("1\n", "500000\n")
    assert "bytes cut]" in text
    assert len(text) < 13_000


async def test_a_timeout_ends_the_command_and_reports_its_output(shell):
    result = await shell.json("terminal", {"command": "echo so far; sleep 30", "timeout": 0.7})
    assert result == {"error": "timed out after 0.7 s", "output": "so far\n"}


@pytest.mark.parametrize("how", ["cancel", "stop", "close", "exit"])
async def test_a_commands_children_end_with_it(shell, how):
    command = "(sleep 30; touch marker) & read < go"
    os.mkfifo(shell.workspace / "go")
    call = asyncio.create_task(shell.call("terminal", {"command": command}))
    [child] = await until(sleepers)
    match how:
        case "cancel":
            call.cancel()
        case "stop":
            await shell.box.stop("s1")
        case "close":
            await shell.box.close()
        case "exit":
            (shell.workspace / "go").write_text("\n")
    await asyncio.wait([call])
    await until(lambda: not named_sleep(child))
    assert not (shell.workspace / "marker").exists()


async def test_a_stop_reaches_a_command_that_is_still_starting(shell, monkeypatch):
    loop = asyncio.get_running_loop()
    spawn = loop.subprocess_exec
    stops = []

    async def stop_then_spawn(*args, **options):
        stops.append(asyncio.create_task(shell.box.stop("s1")))
        await asyncio.sleep(0)
        return await spawn(*args, **options)

    monkeypatch.setattr(loop, "subprocess_exec", stop_then_spawn)
    assert await shell.error("terminal", {"command": "sleep 5; touch marker"}) == "stopped"
    await stops[0]
    assert not (shell.workspace / "marker").exists()


async def test_background_jobs_are_bounded_and_belong_to_their_session(shell):
    start = {"command": "sleep 30", "background": True}
    started = await asyncio.gather(*(shell.json("terminal", start) for _ in range(5)))
    jobs = [{"id": result["job"]} for result in started if "job" in result]
    assert len(jobs) == 4
    assert shell.asked[0].action == "# in the background\nsleep 30"
    assert "no job" in await shell.error("job", jobs[0], session="s2")
    await shell.box.stop("s2")
    assert (await shell.json("job", jobs[0]))["running"]
    assert (await shell.call("job", {**jobs[0], "kill": True})).outcome == "ok"
    assert "job" in await shell.json("terminal", start)
    await shell.box.stop("s1")
    assert await shell.error("job", jobs[1]) == "stopped"


@needs_sandbox
@pytest.mark.parametrize("workspace", ["workspace", "..", "../.."])
async def test_a_command_cannot_read_sluices_secrets(bench, monkeypatch, workspace):
    secret = secrets.token_hex()
    bench.home = bench.home / "nested" / "home"
    env = bench.write(".env", secret)
    token = bench.write("../token", secret)
    monkeypatch.setenv("SOME_TOKEN_FILE", str(token))
    monkeypatch.setenv("SOME_KEY", secret)
    bench.load(workspace=workspace)
    await output(bench, f"mv {bench.home.parent} moved; echo x > {env}")
    text = await output(bench, f"cat {env} {token} moved/home/.env /proc/*/environ; echo done")
    assert text.endswith("done\n")
    assert secret not in text
    assert env.read_text() == secret
    assert int(await output(bench, "ls -d /proc/[0-9]* | wc -l")) < 6


@needs_sandbox
async def test_a_guests_command_sees_only_the_guests_folder(bench):
    owners = bench.write("workspace/owners.txt", "private")
    bench.load()
    guest = bench.caller("terminal", owner=False, user="ann")
    assert "No such file" in await output(bench, f"touch mine; cat {owners}", caller=guest)
    assert (bench.workspace / "guests/ann/mine").exists()


@needs_sandbox
@pytest.mark.parametrize("network", [True, False])
async def test_the_network_can_be_taken_away(bench, network):
    bench.load(terminal={"network": network})
    async with serving() as url:
        command = f": > /dev/tcp/127.0.0.1/{url.rpartition(':')[2]}"
        result = await bench.json("terminal", {"command": command})
    assert (result["exit_code"] == 0) is network


@pytest.mark.skipif(not Path("/proc/thread-self/children").exists(), reason="needs Linux")
async def test_stopping_a_users_tool_ends_its_processes_and_no_earlier_ones(bench):
    kept = []
    bench.load(
        simple("serve", lambda args: kept.append(subprocess.Popen(["sleep", "60"])) or "up"),
        simple("work", lambda args: str(subprocess.call(["sh", "-c", "sleep 60; :"]))),
    )
    await bench.call("serve")
    with kept[0] as server:
        call = asyncio.create_task(bench.call("work"))
        await until(lambda: len(sleepers()) == 2)
        [grandchild] = [it for it in sleepers() if it.pid != server.pid]
        call.cancel()
        await until(lambda: not named_sleep(grandchild))
        assert server.poll() is None
        server.kill()
