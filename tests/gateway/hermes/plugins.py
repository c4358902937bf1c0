"""Writes plugins, and has the model call tools."""

import textwrap

from tests.fakes.model import Reply


def plugin(name, body, head="", root="plugins"):
    body = textwrap.indent(textwrap.dedent(body), "    ")
    return {
        f"{root}/{name}/plugin.yaml": f"name: {name}",
        f"{root}/{name}/__init__.py": f"{textwrap.dedent(head)}\ndef register(ctx):\n{body}\n",
    }


def guard(name, condition, head="", root="plugins"):
    """A plugin that blocks the calls that meet a condition, and says what it was shown."""
    body = f"""
        def check(tool_name, args, **kwargs):
            if {condition}:
                return {{"action": "block", "message": f"{{tool_name}} {{sorted(args.items())}}"}}
        ctx.register_hook("pre_tool_call", check)
    """
    return plugin(name, body, head, root)


def enabled(*names, **entries):
    return {"plugins": {"enabled": [*names, *entries], "entries": entries}}


async def result_of(world, tool, arguments):
    def script(ask):
        is_result = ask.messages[-1]["role"] == "tool"
        return Reply("done") if is_result else Reply(calls=[(tool, arguments)])

    world.model.script = script
    await world.ask("go")
    return world.model.asks[-1].messages[-1]["content"]
