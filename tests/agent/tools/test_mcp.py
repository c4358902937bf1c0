import asyncio
import json
import secrets
import sys

import psutil
import pytest

from agent.messages import ToolCall, assistant_message
from agent.tools.mcp.content import tool_name
from tests.agent.tools.processes import SERVER, STDIO
from tests.agent.tools.registrations import simple
from tests.fakes.chat import until
from tests.ports import reserved_port


async def working(bench, name):
    async with asyncio.timeout(60):
        while (await bench.call(name, {"a": 1, "b": 2})).content != "3":  # noqa: ASYNC110
            await asyncio.sleep(0.02)


async def test_a_stdio_server_is_a_toolset_that_outlives_its_faults(bench, monkeypatch):
    secret = secrets.token_hex()
    monkeypatch.setenv("OPENAI_API_KEY", secret)
    before = set(psutil.Process().children())
    box = bench.load(servers={"calc": {**STDIO, "env": {"GIVEN": "yes"}, "timeout": 30}})
    await box.connected(60)
    assert len(await bench.offered(bench.caller("calc"))) == 4
    assert (await bench.call("mcp_calc_add", caller=bench.caller("web"))).outcome == "denied"
    assert (await bench.call("mcp_calc_draw")).images == ("data:image/png;base64,cG5n",)
    env = (await bench.json(tool_name("calc", "about.me")))["env"]
    assert env["GIVEN"] == "yes"
    assert secret not in env.values()
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(bench.call("mcp_calc_misbehave", {"how": "stall"}), 0.2)
    assert {tool.timeout for tool in await box.list_tools() if tool.toolset == "calc"} == {30}
    for how in ("raise", "die"):
        assert await bench.error("mcp_calc_misbehave", {"how": how})
        await working(bench, "mcp_calc_add")
    [idle] = set(psutil.Process().children()) - before
    idle.kill()
    await until(lambda: set(psutil.Process().children()) - before - {idle})
    await box.close()
    assert set(psutil.Process().children()) <= before


async def test_an_http_server_is_found_when_it_starts_and_when_it_restarts(bench, monkeypatch):
    monkeypatch.setattr("agent.tools.mcp.connection.MAX_RETRY_SECONDS", 0.2)
    port = reserved_port()
    settings = {"url": f"http://127.0.0.1:{port}/mcp", "headers": {"X-Given": "yes"}}
    bench.load(servers={"files": {**settings, "needs_approval": True}})
    assert "refused the connection; start the server" in await bench.why_not("mcp_files")
    for _ in range(2):
        server = await asyncio.create_subprocess_exec(sys.executable, SERVER, str(port))
        try:
            await working(bench, "mcp_files_add")
            assert (await bench.json(tool_name("files", "about.me")))["headers"]["x-given"] == "yes"
            assert "mcp_files_add" in await bench.offered(bench.caller("mcp-files"))
            assert "mcp_files_add" not in await bench.offered(bench.caller("files"))
        finally:
            server.kill()
            await server.wait()
        assert await bench.error("mcp_files_add", {"a": 1, "b": 2})
    assert bench.asked[0].action == '{"a": 1, "b": 2}'


async def test_silent_dead_and_missing_servers_block_nothing(bench):
    started = bench.home / "started"
    servers = {
        "silent": {"command": "sh", "args": ["-c", f"touch {started}; cat > /dev/null; :"]},
        "dead": {"command": "sh", "args": ["-c", "echo no licence >&2; exit 1"]},
        "missing": {"command": str(bench.home / "nothing")},
    }
    box = bench.load(simple("t", lambda args: "ok"), servers=servers)
    box.start()
    await until(started.exists)
    assert await bench.offered(bench.caller("mine", *servers)) == ["t"]
    assert (await bench.call("t")).content == "ok"
    del servers["silent"]
    bench.load(servers=servers)
    assert "no licence" in await bench.why_not("mcp_dead")
    assert "No such file or directory); install it" in await bench.why_not("mcp_missing")


async def test_many_tools_load_on_demand(bench):
    box = bench.load(servers={"big": {**STDIO, "env": {"MORE_TOOLS": "100"}}})
    await box.connected(60)
    caller = bench.caller("big")
    assert await bench.offered(caller) == ["find_tools"]
    query = json.dumps({"query": "ledger77"})
    assert list((await bench.json("find_tools", query))["loaded"]) == ["mcp_big_sum_77"]
    history = [assistant_message("", [ToolCall("c", "find_tools", it) for it in (query, "{")])]
    assert await bench.offered(caller, history) == ["find_tools", "mcp_big_sum_77"]
    assert (await bench.call("mcp_big_sum_77", {"a": 1, "b": 2})).content == "3"
    assert await bench.offered(bench.caller("web"), history) == ["web_fetch"]
    assert await bench.error("find_tools", query, caller=bench.caller("web"))


def test_altered_names_stay_valid_and_distinct():
    names = {tool_name("s", name) for name in ("a.b", "a/b", "a_b", "x" * 80, "x" * 81)}
    assert len(names) == 5
    assert all(name.isidentifier() and len(name) <= 64 for name in names)
