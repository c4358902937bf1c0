import asyncio

import pytest

from agent.tools.caller import Caller, NotApproved
from hooks.loading import load_pipeline
from hooks.settings import FilterSettings, PluginSettings
from tests.agent.tools.registrations import simple


def plug(bench, **callbacks):
    lines = [f"    ctx.register_hook({hook!r}, {source})" for hook, source in callbacks.items()]
    bench.write("plugins/p/plugin.yaml", "name: p")
    bench.write("plugins/p/__init__.py", "\n".join(["def register(ctx):", *lines]))
    bench.pipeline = load_pipeline(bench.home, [], PluginSettings(enabled=["p"]), FilterSettings())


async def refuse(request):
    raise NotApproved("the owner said no")


async def test_a_call_runs_only_once_approved(bench):
    ran = []
    bench.load(simple("t", lambda args: ran.append(args) or "ok", needs_approval=True))
    assert await bench.error("t", caller=bench.caller(approve=refuse)) == "the owner said no"
    assert (await bench.call("t", caller=Caller(frozenset({"core"})))).outcome == "denied"
    assert not ran
    await bench.call("t", {"to": "Åse"}, caller=bench.caller(owner=False))
    assert [(asked.tool, asked.action) for asked in bench.asked] == [("t", '{"to": "Åse"}')]
    assert ran == [{"to": "Åse"}]


async def test_waiting_for_an_owner_does_not_use_up_the_timeout(bench):
    async def handler(args):
        return "ok"

    bench.load(simple("t", handler, needs_approval=True, timeout=0.05))
    slow = bench.caller(approve=lambda request: asyncio.sleep(0.1))
    assert (await bench.call("t", caller=slow)).content == "ok"


async def test_a_prompt_hides_nothing(bench):
    bench.load(simple("t", lambda args: "ok", needs_approval=True), terminal={"unconfined": True})
    assert "U+202E" in await bench.error("terminal", {"command": "echo \u202e"})
    await bench.call("t", {"to": "a\u202e"})
    assert [asked.action for asked in bench.asked] == ['{"to": "a\\u202e"}']


@pytest.mark.parametrize(
    ("answer", "outcome", "asks"),
    [
        ({"action": "block", "message": "no"}, "denied", 0),
        ({"action": "block"}, "denied", 0),
        ({"action": "approve"}, "ok", 1),
        ("nonsense", "ok", 0),
    ],
)
async def test_a_plugin_can_block_or_ask(bench, answer, outcome, asks):
    plug(bench, pre_tool_call=f"lambda **kw: {answer!r}")
    bench.load(simple("t", lambda args: "ok"))
    assert ((await bench.call("t")).outcome, len(bench.asked)) == (outcome, asks)


async def test_a_plugins_rule_never_widens_a_tools_own_approval(bench):
    plug(bench, pre_tool_call="lambda **kw: dict(action='approve', rule_key='k', message='why')")
    bench.load(simple("free", str), simple("strict", str, needs_approval=True))
    for name in ("free", "strict"):
        await bench.call(name, {"n": 1})
        await bench.call(name, {"n": 2})
    rules = [asked.rule for asked in bench.asked]
    assert rules[0] == rules[1]
    assert len(set(rules)) == 3
    assert bench.asked[0].reason == "why"


async def test_plugins_see_and_rewrite_results_but_cannot_alter_arguments(bench):
    seen = bench.home / "seen"
    plug(
        bench,
        pre_tool_call="lambda args, **kw: args.clear()",
        post_tool_call=f"lambda **kw: __import__('pathlib').Path({str(seen)!r}).write_text("
        "kw['status'] + kw['result'])",
        transform_tool_result="lambda **kw: ''",
    )
    bench.load(simple("t", lambda args: args["word"]))
    assert (await bench.call("t", {"word": "!"})).content == ""
    assert seen.read_text() == "ok!"
