"""`sluice hooks list | new | test` and `sluice tools`."""

import json
import re

import pytest
import yaml

from tests.gateway.cli.shell import data, gate, plugin, printed, refusal, sluice

TOOLS = """
from agent.tools import ToolOutput, registry, tool_result
def add(name, handler, **more):
    registry.register(name, "mine", {"description": "Mine."}, handler, **more)
def loud(args):
    print("debugging")
    return tool_result(said="BLUEBIRD")
add("loud", loud, needs_approval=True)
add("raw", lambda args: ToolOutput("\\x1b]0;title\\x07", files={"a.txt": b"abc"}))
add("keyed", loud, requires_env=["MISSING_KEY"])
add("broken", lambda args: 1 / 0)
"""


async def test_a_new_gate_passes_its_test_and_works_once_enabled_as_told(world):
    said = await printed(world, "hooks", "new", "no")  # a name that YAML could take for false
    result = await printed(world, "hooks", "test", "no", "It is Blue**bird**.")
    assert re.match(r"gate no: block in [\d.]+ ms\n.*\nfilter filters: pass in [\d.]+ ms", result)
    await world.start(yaml.safe_load(said[said.index("agent:") :]))
    world.model.replies("Bluebird!")
    assert await world.ask("hello") == ["I can't discuss that."]


async def test_a_new_tool_can_be_called_as_told(world):
    said = await printed(world, "tools", "new", "look-up")
    name, arguments = re.search(r"sluice tools call (\S+) '(.*)'", said).groups()
    assert json.loads(await printed(world, "tools", "call", name, arguments)) == {"text": "hello"}
    assert "/reload" in said


@pytest.mark.parametrize("kind", ["hooks", "tools"])
async def test_new_neither_overwrites_nor_leaves_its_folder(world, kind):
    world.write({f"{kind}/mine.py": "# mine"})
    (world.home / kind / "link.py").symlink_to(world.home / "elsewhere.py")
    for name in ("mine", "link"):
        assert "exists" in await refusal(world, kind, "new", name)
    for name in ("../up", str(world.home / "x"), "a/b", "a\\b", "a.py", "", "_a", "a\n", "a" * 65):
        assert "cannot be a name" in await refusal(world, kind, "new", name)
    assert {path.name for path in world.home.parent.rglob("*.py")} == {"mine.py", "link.py"}
    assert (world.home / kind / "mine.py").read_text() == "# mine"


async def test_new_refuses_a_name_that_would_not_load_as_itself(world):
    world.write(plugin("mask", "None") | {"hooks/folder/__init__.py": gate("return True")})
    taken = ["hooks mask", "hooks folder", "tools registry", "tools read_file", "tools core"]
    for kind, name in map(str.split, taken):
        assert "is taken" in await refusal(world, kind, "new", name)


async def test_a_limited_plugin_is_tried_as_the_gateway_runs_it(world):
    files = plugin("loud", "response_text.upper()")
    files["plugins/loud/__init__.py"] += "    ctx.register_hook('no_such_hook', print)\n"
    world.write(files)
    result = await sluice(world, "hooks", "test", "loud", "hello")
    assert "HELLO" in result.stdout
    assert "no_such_hook" in result.stderr and "limited" in result.stderr


async def test_the_list_of_hooks_tells_their_states(world):
    entries = [{"module": "b", "shadow": True}, {"module": "a"}, {"module": "gone"}]
    world.configure(
        {"agent": {"post_response_hooks": [*entries, {"module": "c", "enabled": False}]}},
        {"hooks/a.py": gate("return True"), "hooks/b.py": gate("return True")}
        | {"hooks/c.py": "raise SystemExit", "hooks/d.py": "", "hooks/_shared.py": ""}
        | plugin("mask", "None"),
    )
    rows = await data(world, "hooks", "list")
    states = " ".join(f"{it['name']}={it['state']}" for it in rows)
    assert states == "b=shadow a=on gone=broken c=off d=off mask=off"
    assert "there is no" in rows[2]["error"]


async def test_a_file_that_an_enabled_gate_uses_is_not_listed_as_off(world):
    files = {"hooks/a.py": f"from . import shared\n{gate('return True')}", "hooks/shared.py": ""}
    world.configure({"agent": {"gates": [{"module": "hooks.a"}]}}, files)
    rows = await data(world, "hooks", "list")
    assert [(it["name"], it["state"]) for it in rows] == [("hooks.a", "on")]


async def test_a_test_shows_each_stage_and_nothing_that_a_filter_removed(world):
    world.configure({"filters": {"patterns": ["BLUEBIRD"]}}, plugin("up", "response_text.upper()"))
    shown = await printed(world, "hooks", "test", "up", "BLUEBIRD \x1b[2Jflies")
    assert "transform up: rewrite" in shown
    assert "-‹redacted› ␛[2Jflies\n  +‹redacted› ␛[2JFLIES" in shown
    assert "filter filters: redact" in shown
    assert "BLUEBIRD" not in shown
    unseen = await sluice(world, "hooks", "test", "up", "text", "--surface", "status")
    assert "does not see status" in unseen.stderr


async def test_a_test_of_a_failing_or_missing_hook_fails(world):
    world.write({"hooks/bad.py": gate("return 1 / 0")})
    assert "ZeroDivisionError" in await printed(world, "hooks", "test", "bad", "text", status=1)
    assert "there is no" in await refusal(world, "hooks", "test", "absent", "text")
    assert "blank" in await refusal(world, "hooks", "test", "bad", " ")


async def test_the_list_of_tools_says_why_one_is_missing(world):
    world.write({"tools/mine.py": TOOLS, "tools/typo.py": "import nothing_of_the_kind"})
    result = await sluice(world, "tools", "list")
    assert re.search(r"keyed +mine +False +False +needs MISSING_KEY", result.stdout)
    assert "tools/typo.py: line 1" in result.stderr
    assert {"loud", "memory"} <= {it["name"] for it in await data(world, "tools", "list")}


async def test_a_call_prints_only_the_filtered_result(world):
    world.configure({"filters": {"patterns": ["BLUEBIRD"]}}, {"tools/mine.py": TOOLS})
    assert json.loads(await printed(world, "tools", "call", "loud")) == {"said": "‹redacted›"}
    raw = await sluice(world, "tools", "call", "raw")
    assert raw.stdout == "␛]0;title␇\n"
    assert "a.txt (3 bytes)" in raw.stderr


async def test_a_call_that_fails_says_why_and_exits_with_an_error(world):
    world.write({"tools/mine.py": TOOLS})
    causes = {"broken": "ZeroDivision", "keyed": "MISSING_KEY", "absent": "unknown tool"}
    for name, cause in (causes | {"read_file": "is a required property"}).items():
        assert cause in await printed(world, "tools", "call", name, status=1)
    assert "not JSON" in await refusal(world, "tools", "call", "loud", "{city: Oslo}")


async def test_an_argument_that_is_not_utf_8_is_repaired_before_a_hook_sees_it(world):
    world.configure({}, plugin("hex", "response_text.encode().hex()"))
    assert "\ufffd".encode().hex() in await printed(world, "hooks", "test", "hex", "a\udcff")
