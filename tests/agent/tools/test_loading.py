"""Tool files and toolsets become one toolbox, and what is wrong with them is reported."""

import json

import pytest

from agent.tools import registry
from agent.tools.mcp.content import tool_name
from tests.agent.tools.registrations import simple

HERMES = """
    from tools.registry import registry, tool_error, tool_result
    registry.register(
        "echo", "mine", {"name": "other", "description": "Echo", "parameters": {
            "type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}},
        lambda args, **kw: tool_result(version=1, args=args, **kw), emoji="x")
"""


async def test_a_hermes_tool_loads_unchanged(bench):
    bench.write("tools/echo.py", HERMES)
    assert not [problem for problem in bench.load().problems if "echo" in problem]
    assert await bench.offered(bench.caller("mine")) == ["echo"]
    assert await bench.json("echo", {"n": 1}) == {
        "version": 1,
        "args": {"n": 1},
        "task_id": "s1",
        "session_id": "s1",
        "user_task": "the task",
    }


async def test_a_reload_reads_the_disk_and_leaves_the_old_toolbox_working(bench):
    path = bench.write("tools/echo.py", HERMES)
    old = bench.load()
    bench.write("tools/echo.py", HERMES.replace("version=1", "version=2"))
    bench.load()
    assert (await bench.json("echo", {"n": 1}))["version"] == 2
    path.write_text("def broken(:")
    assert not bench.load().knows("echo")
    bench.box = old
    assert (await bench.json("echo", {"n": 1}))["version"] == 1
    assert registry.tools == {}


@pytest.mark.parametrize(
    ("source", "said"),
    [
        ("import sys\nsys.exit(3)", "SystemExit(3)"),
        ("def f(:", "SyntaxError"),
        ("\nimport nothing_here", "line 2: ModuleNotFoundError"),
        ("from agent.tools import *\nregistry.register('a b', 's', {}, print)", "'a b': a name is"),
        ("from agent.tools import *\nregistry.register('a', 's', {}, 1)", "must be callable"),
        ("from agent.tools import *\nregistry.register('a', 's', [], print)", "must be a dict"),
    ],
)
async def test_a_broken_file_is_a_problem_and_the_others_load(bench, source, said):
    bench.write("tools/a.py", source)
    bench.write("tools/echo.py", HERMES)
    box = bench.load()
    assert [p for p in box.problems if p.startswith("tools/a.py") and said in p]
    assert box.knows("echo")


async def test_tool_files_share_code_through_underscore_files(bench):
    bench.write("tools/_shared.py", "WORD = 'hi'")
    source = "from ._shared import WORD\nfrom agent.tools import tool\n@tool\ndef hi(): return WORD"
    bench.write("tools/hi.py", source)
    bench.load()
    assert (await bench.call("hi")).content == "hi"


async def test_a_name_in_use_needs_override(bench):
    box = bench.load(simple("read_file", lambda args: "mine"))
    assert any("'read_file' is already in toolset 'files'" in p for p in box.problems)
    bench.load(simple("read_file", lambda args: "mine", override=True))
    assert (await bench.call("read_file")).content == "mine"


async def test_toolsets_include_others_and_nothing_outside_them_runs(bench):
    ran = []
    bench.load(
        simple("t", lambda args: ran.append(1) or "ok"),
        toolsets={"outer": ["inner"], "inner": ["mine"]},
    )
    assert await bench.offered(bench.caller("outer")) == ["t"]
    guest = bench.caller("web", owner=False)
    assert (await bench.call("t", caller=guest)).outcome == "denied"
    assert not ran
    assert "unknown tool" in await bench.error("nothing")


async def test_cycles_and_unknown_toolsets_are_problems(bench):
    problems = "\n".join(bench.load(toolsets={"a": ["b", "web"], "b": ["a", "wbe"]}).problems)
    assert "tools.toolsets.a: includes itself through 'b'" in problems
    assert "tools.toolsets.b: there is no toolset 'wbe'" in problems
    assert await bench.offered(bench.caller("b")) == ["web_fetch"]


async def test_all_built_in_schemas_fit_the_budget(bench):
    bench.write("skills/a/SKILL.md", "---\ndescription: A\n---\n")
    bench.load(web={"search": {"base_url": "http://unused"}}, terminal={"unconfined": True})
    schemas = await bench.box.schemas(bench.owner, [])
    assert len(schemas) == 11
    assert len(json.dumps([{"type": "function", "function": s} for s in schemas])) < 3300


async def test_a_mark_may_name_a_tool_of_a_server_whose_name_has_to_be_altered(bench):
    marks = {name: {"outward": False} for name in (tool_name("my notes", "read"), "mcp_other_read")}
    problems = bench.load(servers={"my notes": {"command": "unused"}}, marks=marks).problems
    assert [it.split(":")[0] for it in problems if "marks" in it] == ["tools.marks.mcp_other_read"]
