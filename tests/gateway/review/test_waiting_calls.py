"""Hooks judge a call once, however long it waits for an approval in its chat."""

from tests.fakes.model import Reply
from tests.gateway.chatting import blocking, last_result, plugin
from tests.gateway.review.reviewing import runs, start

ONCE_EACH = """
import pathlib

def register(ctx):
    ctx.register_hook("pre_tool_call", check)

def check(args):
    seen = pathlib.Path(__file__).parents[2] / f"seen-{args['to']}"
    if seen.exists():
        return {"action": "block", "message": "Paid already."}
    seen.touch()
    return {"action": "approve", "message": "Is that right?"}
"""


async def test_plugins_and_gates_are_asked_once_about_each_call_even_across_a_restart(world):
    await start(world, *plugin(ONCE_EACH), surfaces=["call"])
    world.model.replies(Reply(calls=[("order", {"to": f"refund {it}"}) for it in "AB"]), "Done.")
    await world.ask("go")
    await world.ask("/approve")
    await world.restart()
    assert "Is that right?" in world.chat().texts[-1]
    await world.ask("/approve")
    assert len(runs(world)) == 2
    await world.restart()  # which writes out the audit trail
    assert len(await world.query("SELECT id FROM audit WHERE verdict = 'review'")) == 2


async def test_a_gate_that_is_added_while_a_call_waits_can_block_it(world):
    await start(world)
    await world.ask("pay Ann")
    config, files = blocking("Ann", name="other", surfaces=["call"])
    world.configure(config, files)
    await world.ask("/reload")
    await world.ask("/approve")
    assert (runs(world), last_result(world)) == ([], '{"error": "No."}')
