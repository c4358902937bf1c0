"""The tools' contract and guards, as a user meets them through a running gateway."""

import json
import secrets

import pytest
from aiohttp import web

from tests.agent.tools.processes import STDIO, named_sleep, needs_sandbox, sleepers
from tests.fakes.chat import until
from tests.fakes.model import Reply
from tests.fakes.server import serving
from tests.gateway.chatting import Cast, calling, in_group, last_result, open_group, use
from tests.gateway.world import GUEST, OTHER_OWNER

HERMES_STYLE = """
import threading
from tools.registry import registry, tool_error, tool_result

def handle(args, **kwargs):
    if args["city"] == "Atlantis":
        return tool_error("no such city")
    if args["city"] == "Pompeii":
        raise RuntimeError("it erupted")
    if args["city"] == "Brigadoon":
        threading.Event().wait(2)
    return tool_result(task=kwargs["task_id"], thread=threading.current_thread().name)

SCHEMA = {
    "name": "weather",
    "description": "The weather.",
    "parameters": {
        "type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]
    },
}
registry.register(name="weather", toolset="weather", schema=SCHEMA, handler=handle)
registry.register("tides", "weather", {"description": "Tides."}, handle, check_fn=lambda: 1 / 0)
"""
LOG_READER = """
from agent.tools import registry
registry.register("read_log", "logs", {"description": "Read."}, lambda *_, **__: "line " * 40_000)
"""


async def approved(world, command):
    calling(world, "terminal", command=command)
    await world.say("run it")
    await world.sees("Answer /approve")
    await world.say("/approve")


async def test_a_hermes_style_tool_keeps_the_contract(world):
    await world.start({"tools": {"timeout": 0.5}}, {"tools/weather.py": HERMES_STYLE})
    first, again = [json.loads(await use(world, "weather", city="Oslo")) for _ in range(2)]
    other = json.loads(await use(world, "weather", OTHER_OWNER, city="Oslo"))
    assert first["task"] == again["task"] != other["task"]
    assert first["thread"] != "MainThread"
    assert "tides" not in world.model.asks[0].tools
    errors = {"Atlantis": "no such city", "Pompeii": "erupted", "Brigadoon": "0.5", 0.5: "string"}
    for city, error in errors.items():
        assert error in json.loads(await use(world, "weather", city=city))["error"]


async def test_a_guest_cannot_talk_the_model_into_a_tool(world):
    await world.start(platform=open_group(world))
    for tool, arguments in {
        "write_file": {"path": "planted", "content": "x"},
        "terminal": {"command": "touch planted"},
        "schedule": {"action": "add", "when": "in 1h", "text": "x"},
    }.items():
        assert "error" in json.loads(await use(world, tool, GUEST, in_group(world), **arguments))
    assert all(ask.tools == [] for ask in world.model.asks)
    assert "Allow" not in world.chat(world.platform.group).text
    assert [*world.home.rglob("planted")] == await world.query("SELECT * FROM jobs") == []


async def test_a_chats_toolsets_bind_an_owner_too(world):
    chats = {world.platform.group: {"toolsets": ["memory"]}}
    await world.start(platform=open_group(world, chats=chats))
    assert "error" in await use(world, "list_files", how=in_group(world))
    assert "error" not in await use(world, "list_files")


async def test_progress_names_a_tool_and_not_its_arguments(each):
    await each.start()
    await use(each, "write_file", path="form", content="plum-tree-42")
    assert "write_file" in each.chat().text
    assert "plum" not in "".join(each.chat().shown)


async def test_files_stay_inside_the_workspace(world):
    await world.start(files={".env": "PRIVATE=marmalade", "workspace/note.txt": "hello"})
    (world.home / "workspace/link").symlink_to(world.home)
    for path in ("../.env", str(world.home / ".env"), "link/.env"):
        for tool, more in (("read_file", {}), ("send_file", {}), ("write_file", {"content": "x"})):
            assert "error" in json.loads(await use(world, tool, path=path, **more))
    assert "PRIVATE" not in await use(world, "search_files", text="marmalade")
    assert (world.home / ".env").read_text() == "PRIVATE=marmalade"
    await use(world, "send_file", path="note.txt")
    assert [it.file for it in world.chat().messages.values() if it.file] == [("note.txt", b"hello")]


@needs_sandbox
async def test_a_command_cannot_read_the_env_file_or_inherit_its_values(world):
    value = secrets.token_hex(3)  # too short to be masked, so only confinement can hide it
    await world.start(files={".env": f"COLOUR=shade{value}"})
    await approved(world, f"cat ../.env {world.home}/.env ../config.yaml; env; echo ran$((1+1))")
    await world.sees("Over.")
    assert "ran2" in last_result(world)
    assert not any(it in last_result(world) for it in (value, "COLOUR", "allowed_users"))


async def test_stop_ends_the_whole_process_group_and_pauses_the_goal(world):
    await world.start({"tools": {"terminal": {"unconfined": True}}})
    command = "(sleep 30; touch marker) & sleep 30; touch marker"
    Cast(world, [Reply(calls=[("terminal", {"command": command})]), "hi"])
    await world.say("/goal run it")
    await world.sees("Answer /approve")
    await world.say("/approve")
    await until(lambda: len(sleepers()) == 2)
    running = sleepers()
    await world.say("/stop")
    await world.say("hello")
    await until(lambda: "hi" in world.chat().texts)
    await until(lambda: not any(map(named_sleep, running)))
    assert "Stopped." in world.chat().texts
    assert "⏸ Goal paused — user-interrupted" in world.chat().text
    assert not (world.home / "workspace/marker").exists()


class Site:
    def __init__(self):
        self.visits = 0

    def routes(self):
        return [web.get("/", self._page)]

    async def _page(self, request):
        self.visits += 1
        return web.Response(text="the intranet")


@pytest.mark.parametrize("allowed", [[], ["127.0.0.1/32"]])
async def test_the_web_tool_reaches_a_private_address_only_where_allowed(world, allowed):
    await world.start({"tools": {"web": {"allowed_networks": allowed}}})
    async with serving(site := Site()) as url:
        result = await use(world, "web_fetch", url=url)
    assert ("the intranet" if allowed else "not a public address") in result
    assert site.visits == len(allowed)


async def test_an_mcp_tool_works_beside_a_dead_server(world):
    await world.start({"mcp_servers": {"calc": STDIO, "dead": {"command": "false"}}})
    await world.node.services.node.config.toolbox.connected(60)
    assert "42" in await use(world, "mcp_calc_add", a=40, b=2)


async def test_a_skill_costs_only_its_description_until_it_is_opened(world):
    skill = "---\nname: tea\ndescription: Brewing tea\n---\nWarm the pot."
    await world.start(files={"skills/tea/SKILL.md": skill})
    assert "Warm the pot." in await use(world, "open_skill", name="tea")
    system = world.model.asks[0].system
    assert "Brewing tea" in system and "Warm the pot" not in system


async def test_a_huge_result_is_cut_until_it_fits_and_the_session_goes_on(world):
    def answer(ask):
        if ask.size > 20_000:
            return Reply("This model's maximum context length is 5000 tokens.", status=400)
        if ask.last_user == "read the log" and ask.tools and not ask.after_tool:
            return Reply(calls=[("read_log", {})])
        return Reply("I read it." if ask.after_tool else "hi")

    await world.start(files={"tools/logs.py": LOG_READER})
    world.model.script = answer
    *_, notice, said = await world.ask("read the log")
    assert said == "I read it." and "of the 200,000 characters of a tool's result" in notice
    assert "truncated]" in last_result(world)
    assert len(world.model.asks) < 10
    assert await world.ask("hello") == ["hi"]
