"""The one table of chat commands, which every adapter's menu and /help are made from."""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

import structlog

from adapters.types import MenuItem
from gateway.handlers.commands import control, conversation, goal, model
from gateway.handlers.commands.rules import CommandError
from gateway.work.claim import Claim
from hooks.pipeline import Pipeline

log = structlog.get_logger()
_TYPED = re.compile(r"/([A-Za-z][\w-]{0,63})(?:\s+(.*))?", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Command:
    usage: str  # its name, and then its arguments
    summary: str
    run: Callable[
        [Claim, str], Awaitable[None]
    ]  # which finishes the claim, or raises `CommandError`
    urgent: bool = True  # False waits its turn, as whatever changes history must
    owner_only: bool = False

    @property
    def item(self) -> MenuItem:
        name, _, arguments = self.usage.partition(" ")
        return MenuItem(name, self.summary, arguments)


async def _help(claim: Claim, _: str) -> None:
    allowed = [
        it for it in table(claim.pipeline).values() if claim.role == "owner" or not it.owner_only
    ]
    lines = [
        f"- /{item.name} {f'`{item.arguments}` ' if item.arguments else ''}— {item.summary}"
        for item in (command.item for command in allowed)
    ]
    await claim.reply("\n".join(["Write to me and I will answer. Commands:", "", *lines]))


_COMMANDS = [
    Command("start", "Begin", _help),
    Command("help", "List the commands", _help),
    Command("new", "Start a new conversation", conversation.new, urgent=False),
    Command("stop", "Stop the running turn and pause the goal", control.stop),
    Command("status", "Show the model, the queue, hooks and platforms", control.status),
    Command("retry", "Answer the last message again", conversation.retry, urgent=False),
    Command("undo", "Forget the last turn", conversation.undo, urgent=False),
    Command("compress", "Shorten the history by summary", conversation.compress, urgent=False),
    Command("usage", "Show the tokens used", conversation.usage, urgent=False),
    Command(
        "model [NAME | default]",
        "Show or change the model",
        model.model,
        urgent=False,
        owner_only=True,
    ),
    Command(
        "goal [--max-turns N] TEXT | status | pause | resume | clear",
        "Keep working until a goal is met",
        goal.goal,
    ),
    Command(
        "subgoal TEXT | status | remove N | clear", "Add a criterion to the goal", goal.subgoal
    ),
    Command("cron list | pause N | resume N | remove N", "Manage reminders and jobs", control.cron),
    Command(
        "approve [once | session | always | reset]",
        "Let the waiting tool call run",
        control.approve,
        owner_only=True,
    ),
    Command("deny", "Refuse the waiting tool call", control.deny, owner_only=True),
    Command("reload", "Read the config, hooks and tools again", control.reload, owner_only=True),
]
BUILT_IN = {command.item.name: command for command in _COMMANDS}


def table(pipeline: Pipeline) -> dict[str, Command]:
    commands = dict(BUILT_IN)
    for name, it in pipeline.commands.items():
        usage, run = f"{name} {it.args_hint}", partial(_plugin_command, it.run)
        commands[name] = Command(usage, it.description or name, run, urgent=False, owner_only=True)
    return commands


def parse(text: str) -> tuple[str, str] | None:
    """A command's name and arguments. A path such as /etc/hosts is no command."""
    typed = _TYPED.fullmatch(text.strip()) if text.lstrip().startswith("/") else None
    # Telegram's menu has no hyphen, so plugins' names have none.
    return (typed[1].lower().replace("-", "_"), typed[2] or "") if typed else None


def find(pipeline: Pipeline, name: str) -> Command | None:
    return table(pipeline).get(name)


async def run(claim: Claim) -> None:
    name, arguments = parse(claim.work.inbound.text) or ("", "")
    command = find(claim.pipeline, name)
    try:
        if command is None:
            raise CommandError(f"There is no command /{name}. /help lists them.")
        if command.owner_only and claim.role != "owner":
            raise CommandError(f"Only an owner can use /{name}.")
        await command.run(claim, arguments)
    except CommandError as wrong:
        await claim.reply(str(wrong), failed=True)


async def _plugin_command(
    call: Callable[[str], Awaitable[str | None]], claim: Claim, arguments: str
) -> None:
    await claim.reply(await call(arguments) or "Done.")
