"""`sluice tools`."""

import asyncio
import json
from dataclasses import asdict

import click

from agent.messages import ToolCall
from agent.tools.caller import ApprovalRequest, Caller, ToolResult
from agent.tools.mcp.connection import CONNECT_SECONDS
from agent.tools.registry import Tool
from gateway.cli.asking import lend_models
from gateway.cli.common import configured, create
from gateway.cli.output import CELL_CHARS, Output, forms
from gateway.config.active import ActiveConfig
from gateway.runtime.loading import activate
from hooks.outcome import Origin

TEMPLATE = '''\
from agent.tools import registry, tool_error, tool_result

SCHEMA = {{
    "description": "Say what {name} does and when to use it. The model reads this.",
    "parameters": {{
        "type": "object",
        "properties": {{"text": {{"type": "string", "description": "What to work on"}}}},
        "required": ["text"],
    }},
}}


def available():
    """While this is false, the model is not offered the tool."""
    return True


def handle(args, **kwargs):
    """`args` fit the schema. `kwargs["task_id"]` names the session."""
    if not args["text"].strip():
        return tool_error("text is empty")
    return tool_result(text=args["text"])


registry.register(
    name="{name}",
    toolset="{name}",
    schema=SCHEMA,
    handler=handle,
    check_fn=available,
    requires_env=[],
)
'''


@click.group()
def tools() -> None:
    """List, write and try tools, without a model."""


@tools.command("list")
@forms
def list_(form: str | None) -> None:
    """Show every tool, its marks for the guard, and why any is unavailable."""
    out, active = _load()

    async def report() -> list[Tool]:
        try:
            return await active.toolbox.list_tools()
        finally:
            await active.close()

    found = asyncio.run(report())
    out.rows(map(_row, found), form, ("name", "toolset", "untrusted", "outward", "unavailable"))
    if form is None:
        # The table cuts a long reason, and its end is where the fix is.
        reasons = {tool.unavailable: tool.name for tool in found if tool.unavailable}
        for reason, name in reasons.items():
            if len(reason) > CELL_CHARS:
                out.aside(f"{name}: {reason}")
    for problem in active.toolbox.problems:
        out.aside(problem)


@tools.command()
@click.argument("name")
def new(name: str) -> None:
    """Write a working tool to start from."""
    out, active = _load()
    if name == "registry" or name in active.toolbox.toolsets or active.toolbox.knows(name):
        raise click.ClickException(f"the name {name} is taken; see `sluice tools list`")
    path = create(active.config.home / "tools", name, TEMPLATE.format(name=name))
    out.line(f"""Wrote {path}. Try it: sluice tools call {name} '{{"text": "hello"}}'""")
    out.line("It is on for owners from the next start, or once you send /reload.")


@tools.command()
@click.argument("name")
@click.argument("arguments", metavar="[JSON]", default="{}")
def call(name: str, arguments: str) -> None:
    """Run a tool as an owner, and print its result. Typing the call approves it."""
    try:
        json.loads(arguments)
    except (ValueError, RecursionError) as error:
        example = """such as '{"city": "Oslo"}'"""
        raise click.ClickException(f"the arguments are not JSON, {example}: {error}") from None
    out, active = _load()
    result = asyncio.run(_call(active, ToolCall("cli", name, arguments)))
    out.line(out.filters.redact_data(result.content))
    for file, data in result.files:
        out.aside(f"A chat would also get {file} ({len(data):,} bytes).")
    if result.outcome != "ok":
        for problem in () if active.toolbox.knows(name) else active.toolbox.problems:
            out.aside(problem)
        raise SystemExit(1)


def _row(tool: Tool) -> dict[str, object]:
    return {
        "name": tool.name,
        "toolset": tool.toolset,
        "description": tool.schema["description"],
        "untrusted": tool.untrusted,
        "outward": bool(tool.outward),  # in some of its calls at least
        "unavailable": tool.unavailable,
        "needs": [asdict(variable) for variable in tool.needs],
    }


def _load() -> tuple[Output, ActiveConfig]:
    config = configured("critical")
    return Output(config), activate(config)


async def _call(active: ActiveConfig, call: ToolCall) -> ToolResult:
    async def approved(request: ApprovalRequest) -> None:
        """Approve without a question, since the operator wrote these very arguments."""

    toolbox, origin = active.toolbox, Origin(session_id="cli", platform="terminal")
    lend_models(active.config, active.pipeline)
    try:
        if call.name.startswith("mcp_"):
            await toolbox.connected(CONNECT_SECONDS)
        caller = Caller(toolbox.toolsets, approve=approved)
        return await toolbox.call(call, caller, active.pipeline, origin)
    finally:
        await active.close()
