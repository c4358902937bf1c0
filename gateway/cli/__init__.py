"""The `sluice` command.

Each subcommand has a module, which is imported only when it runs, so that the bot starts quickly.
A command works beside a running gateway, through the store, unless it would replace the store.
Wrong input gets one line that names the cause, and stored text is filtered before it is printed.
"""

import importlib
import importlib.util
import sys
from types import ModuleType
from typing import Any

from gateway.cli.importing import certificates_in_background

# isort: split
import gateway.logs  # noqa: F401 - early, as it decides how structlog is imported

# isort: split
import click

from gateway.cli.allocator import tune_allocator
from gateway.config import ConfigError, load_config
from gateway.config.settings import StartError
from gateway.store.database import StoreError
from hooks.loading import HookLoadError
from hooks.surrogates import repair_surrogates

COMMANDS = {
    "run": "running",
    "chat": "running",
    "setup": "setup",
    "doctor": "doctor",
    "hooks": "hooks",
    "tools": "tools",
    "mcp": "mcp",
    "audit": "audit",
    "usage": "usage",
    "sessions": "sessions",
    "people": "people",
    "pairing": "pairing",
    "review": "review",
    "send": "sending",
    "console": "console",
    "backup": "storage",
    "restore": "storage",
    "migrate": "storage",
}


class _Text(click.types.StringParamType):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return repair_surrogates(super().convert(value, param, ctx))


def _repair_text_parameters(command: click.Command) -> None:
    """Replace the lone surrogates that stand for bytes that are not UTF-8. A path keeps them."""
    for parameter in command.params:
        if parameter.type is click.STRING:
            parameter.type = _Text()
    if isinstance(command, click.Group):
        for subcommand in command.commands.values():
            _repair_text_parameters(subcommand)


def _import(name: str) -> ModuleType:
    tune_allocator()  # here, as the import starts the first thread
    with certificates_in_background():
        return importlib.import_module(f"{__name__}.{name}")


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module = _import(COMMANDS[cmd_name])
        command: click.Command = getattr(module, cmd_name)
        _repair_text_parameters(command)
        return command

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (ConfigError, HookLoadError, StartError, StoreError) as error:
            raise click.ClickException(str(error)) from None


@click.group(cls=_Commands, invoke_without_command=True)
@click.version_option(package_name="sluice-gateway", prog_name="sluice")
@click.pass_context
def main(ctx: click.Context) -> None:
    """An LLM agent in your chats: checked, whole and durable.

    With no command, runs the gateway if a bot is configured and else the terminal chat.
    """
    # Once it is in `sys.modules`, it is what Sluice gives plugins under that name.
    if "hermes_cli" not in sys.modules and importlib.util.find_spec("hermes_cli"):
        click.echo(
            "Hermes Agent is installed in this environment, and both have packages named agent "
            "and gateway. Give Sluice its own, with uv tool, pipx or Docker.",
            err=True,
        )
    if ctx.invoked_subcommand is None:
        running = _import("running")
        if running.has_platform(config := load_config()):
            ctx.invoke(running.run)
        else:
            click.echo(running.no_bot_notice(config), err=True)
            ctx.invoke(running.chat)
