"""The one table of chat commands, which every adapter's menu and /help are made from.

A command is a function of its `WorkContext` and its arguments. It ends its own work, in the commit
that makes its change and posts its answer, or it raises `CommandError`, which undoes that commit.
"""

import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, replace
from functools import partial

from adapters.types import MenuItem
from gateway.config.active import ActiveConfig
from gateway.handlers import review_text
from gateway.handlers.commands import (
    block,
    control,
    conversation,
    forget,
    goal,
    link,
    memory,
    model,
    resume,
    review,
    tasks,
    timezone,
    usage,
)
from gateway.work.context import WorkContext
from hooks.command_names import SLASH

_TYPED = re.compile(r"/([A-Za-z][\w-]{0,63})(?:\s+(.*))?", re.DOTALL)


@dataclass(frozen=True, slots=True)
class ChatCommand:
    usage: str  # its name, and then its arguments
    summary: str
    run: Callable[[WorkContext, str], Awaitable[None]]
    urgent: bool = True  # False waits its turn, as whatever changes history must
    overtakes: bool = False  # though it waits its turn, it does not wait for a model that is down
    owner_only: bool = False
    spends_tokens: bool = False

    @property
    def item(self) -> MenuItem:
        name, _, arguments = self.usage.partition(" ")
        return MenuItem(name, self.summary, arguments)


async def _help(context: WorkContext, _: str) -> None:
    allowed = [
        it for it in table(context.config).values() if context.role == "owner" or not it.owner_only
    ]
    lines = [
        f"- {SLASH}{item.name} {f'`{item.arguments}` ' if item.arguments else ''}— {item.summary}"
        for item in (command.item for command in allowed)
    ]
    await context.finish_with_notice(
        "\n".join(["Write to me and I will answer. Commands:", "", *lines])
    )


_FIRST_COMMANDS = [
    ChatCommand("start", "Begin", _help),
    ChatCommand("help", "List the commands", _help),
    ChatCommand("new", "Start a new conversation", conversation.new, urgent=False, overtakes=True),
    ChatCommand("stop", "Stop the running turn and pause the goal", control.stop),
    ChatCommand("status", "Show the model, the queue, hooks and platforms", control.status),
    ChatCommand("retry", "Answer the last message again", conversation.retry, urgent=False),
    ChatCommand("undo", "Forget the last turn", conversation.undo, urgent=False),
    ChatCommand(
        "compress",
        "Shorten the history by summary",
        conversation.compress,
        urgent=False,
        spends_tokens=True,
    ),
    ChatCommand("usage", "Show the tokens used and their cost", usage.usage, urgent=False),
    ChatCommand(
        "model [NAME | default]",
        "Show or change the model",
        model.model,
        urgent=False,
        overtakes=True,
        owner_only=True,
    ),
    ChatCommand(
        "goal [--max-turns N] TEXT | status | pause | resume | clear",
        "Keep working until a goal is met",
        goal.goal,
    ),
    ChatCommand(
        "subgoal TEXT | status | remove N | clear", "Add a criterion to the goal", goal.subgoal
    ),
    ChatCommand(
        "cron list | pause N | resume N | remove N", "Manage reminders and jobs", control.cron
    ),
    ChatCommand(
        "approve [once | session | always | reset]",
        "Let the waiting tool call run",
        control.approve,
        owner_only=True,
    ),
    ChatCommand("deny", "Refuse the waiting tool call", control.deny, owner_only=True),
    ChatCommand(
        "reload", "Read the config, hooks and tools again", control.reload, owner_only=True
    ),
]
# A plugin may have had one of these names before Sluice did, so its command wins.
_LATER_COMMANDS = [
    ChatCommand(
        "timezone [ZONE | default]",
        "Show or set your time zone",
        timezone.timezone,
        urgent=False,  # so that the next message is sure to have the new zone
        overtakes=True,
    ),
    ChatCommand(
        "memory [page N | edit N TEXT | forget N]",
        "Show and correct my notes",
        memory.memory,
        urgent=False,
        overtakes=True,
    ),
    ChatCommand(
        "resume [N | page N]",
        "List earlier conversations, or go back to one",
        resume.resume,
        urgent=False,
        overtakes=True,
    ),
    ChatCommand(
        "link [CODE | confirm | cancel | status | undo]",
        "Join your accounts, so that notes and jobs follow you",
        link.link,
    ),
    ChatCommand(
        "review list | show ID | approve ID | edit ID TEXT | reject ID",
        "Decide on what waits for an owner",
        review.review,
        owner_only=True,
    ),
    ChatCommand(
        "background TEXT", "Run a task beside the chat", tasks.background, spends_tokens=True
    ),
    ChatCommand("tasks [stop N | stop all]", "List or stop your tasks", tasks.manage),
    ChatCommand("forget [confirm | cancel]", "Erase all that I keep about you", forget.forget),
    ChatCommand("block [ID]", "Ignore a person, by id or as a reply", block.block, owner_only=True),
    ChatCommand("unblock [ID]", "Let a blocked person back in", block.unblock, owner_only=True),
]
BUILT_IN = {command.item.name: command for command in (*_FIRST_COMMANDS, *_LATER_COMMANDS)}
RESERVED = frozenset(command.item.name for command in _FIRST_COMMANDS)  # closed to plugins


def table(config: ActiveConfig) -> dict[str, ChatCommand]:
    commands, deciding = dict(BUILT_IN), BUILT_IN["review"]
    # A review's buttons must work, so where a plugin takes this name, the command gets another.
    name = review_text.command_name(config)
    commands[name] = replace(deciding, usage=f"{name} {deciding.item.arguments}")
    for name, it in config.plugin_commands.items():
        usage, run = f"{name} {it.args_hint}", partial(_plugin_command, it.run)
        commands[name] = ChatCommand(
            usage, it.description or name, run, urgent=False, owner_only=True
        )
    return commands


def parse(text: str) -> tuple[str, str] | None:
    """A command's name and arguments. A path such as /etc/hosts is no command."""
    typed = _TYPED.fullmatch(text.strip()) if text.lstrip().startswith("/") else None
    # Telegram's menu has no hyphen, so plugins' names have none.
    return (typed[1].lower().replace("-", "_"), typed[2] or "") if typed else None


async def _plugin_command(
    call: Callable[[str], Awaitable[str | None]], context: WorkContext, arguments: str
) -> None:
    await context.finish_with_notice(await call(arguments) or "Done.")
