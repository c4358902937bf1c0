"""Gates and plugins on a tool's call and result, in a running gateway."""

import json

import pytest

from tests.fakes.model import Reply
from tests.gateway.chatting import gate, shows, use
from tests.gateway.world import OWNER, merged

LOOKUP = {
    "tools/mine.py": """
from pathlib import Path
from agent.tools import tool
from agent.tools.results import ToolOutput

@tool
def lookup(q: str):
    "Look something up."
    with open(Path(__file__).with_name("ran"), "a") as file:
        file.write(q)
    return ToolOutput(f"found {q}", files={"found.txt": b"the file"} if q == "file" else {})
"""
}
SPY = "import json; open(__file__ + '.log', 'a').write(json.dumps([response, context]) + '\\n')"


async def start(world, body, **entry):
    config, files = gate(body, **entry)
    await world.start(config, files | LOOKUP)


def ran(world):
    path = world.home / "tools" / "ran"
    return path.read_text() if path.exists() else ""


def spied(world):
    return list(map(json.loads, (world.home / "hooks/guard.py.log").read_text().splitlines()))


async def audited(world):
    await world.restart()  # which writes what is still waiting
    rows = await world.query("SELECT hook, surface, verdict, applied FROM audit ORDER BY id")
    return [tuple(row.values()) for row in rows]


@pytest.mark.parametrize("action", ["block", "nudge"])
async def test_a_refused_call_does_not_run_and_the_model_hears_why(world, action):
    await start(world, f"return HookResult(False, {action!r}, 'Not that.')", surfaces=["call"])
    assert json.loads(await use(world, "lookup", q="x")) == {"error": "Not that."}
    assert (ran(world), await audited(world)) == ("", [("guard", "call", action, 1)])


@pytest.mark.parametrize("action", ["block", "review"])
async def test_a_refused_result_reaches_neither_model_nor_chat_nor_history(world, action):
    await start(world, f"return HookResult(False, {action!r}, 'Withheld.')", surfaces=["result"])
    assert await use(world, "lookup", q="file") == "Withheld."
    assert (ran(world), "found" in str(world.chat().shown)) == ("file", False)
    assert not await world.query("SELECT 1 FROM messages WHERE text LIKE '%found%'")


async def test_gates_are_told_who_asks_and_what_the_tools_did(each):
    await start(each, f"{SPY}; return True", surfaces=["call", "result", "final"])
    await use(each, "lookup", q="é")
    (call, on_call), (result, on_result), (_, on_final) = spied(each)
    assert (call, result) == ('{"q": "é"}', "found é")
    for context in (on_call, on_result):
        assert (context["tool"], context["arguments"]) == ("lookup", {"q": "é"})
    platform = on_final["platform"]
    assert (on_final["sender"], on_final["role"]) == (f"{platform}:{OWNER}", "owner")
    assert on_final["chat"].startswith(f"{platform}:")
    assert on_final["tool_calls"] == [
        {"name": "lookup", "arguments": {"q": "é"}, "outcome": "ok", "result": "found é"}
    ]


async def test_a_call_under_review_runs_once_approved_and_earlier_calls_stay_known(world):
    doubts = "return HookResult('second' not in response, 'review', 'Are you sure?')"
    await start(world, f"{SPY}; {doubts}", surfaces=["call", "final"])
    calls = [Reply(calls=[("lookup", {"q": q})]) for q in ("first ", "second")]
    world.model.replies(*calls, "Over.")
    await world.say("please")
    await shows(world, "Are you sure?")
    await world.restart()
    assert ran(world) == "first "
    await world.say("/approve")
    await world.sees("Over.")
    assert ran(world) == "first second"
    assert [it["result"] for it in spied(world)[-1][1]["tool_calls"]] == [
        "found first ",
        "found second",
    ]


async def test_a_plugins_block_wins_over_an_earlier_approval_and_is_audited(world):
    config, files = {"plugins": {"enabled": ["a", "b"]}}, dict(LOOKUP)
    for name, answer in (("a", {"action": "approve"}), ("b", {"action": "block"})):
        files[f"plugins/{name}/plugin.yaml"] = f"name: {name}"
        files[f"plugins/{name}/__init__.py"] = (
            f"def register(ctx):\n    ctx.register_hook('pre_tool_call', lambda: {answer})"
        )
    await world.start(config, files)
    assert "blocked" in await use(world, "lookup", q="x")
    assert (ran(world), await audited(world)) == ("", [("b", "call", "block", 1)])


async def test_agent_gates_run_after_post_response_hooks(world):
    first, files = gate("return HookResult(False, 'block', 'First.')", "first")
    files |= gate("return HookResult(False, 'block', 'Second.')", "second")[1]
    await world.start(merged({"agent": {"gates": [{"module": "second"}]}}, first), files)
    world.model.replies("Hello.")
    assert await world.ask("hi") == ["First."]


async def test_a_secret_split_between_commentary_and_the_answer_is_not_shown(each):
    head, tail = "ghp_" + "aB3dE6gH9jK2", "mN5pQ8sT1vW4" * 2
    await each.start(files=LOOKUP)
    first = Reply(f"The key is {head}", calls=[("lookup", {"q": "x"})])
    each.model.replies(first, Reply(pieces=[tail[:9], tail[9:], " is the rest."], gap=0.02))
    await each.ask("please")
    assert "is the rest." in each.chat().shown[-1]
    assert not [half for half in (head, tail[:9]) if half in str(each.chat().shown)]
