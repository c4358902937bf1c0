"""Runs a chat command."""

from gateway.handlers import commands
from gateway.handlers.commands.errors import CommandError
from gateway.store.work import Command
from gateway.work.context import WorkContext
from gateway.work.handler import Handler
from hooks.command_names import SLASH


class CommandHandler(Handler[Command]):
    def __init__(self, context: WorkContext, item: Command) -> None:
        super().__init__(context, item)
        self._name, self._arguments = commands.parse(item.inbound.text) or ("", "")
        self._command = commands.table(context.config).get(self._name)

    @property
    def spends_tokens(self) -> bool:
        return bool(self._command and self._command.spends_tokens)

    async def run(self) -> None:
        context, command = self.context, self._command
        try:
            if command is None:
                raise CommandError(
                    f"There is no command {SLASH}{self._name}. {SLASH}help lists them."
                )
            if command.owner_only and context.role != "owner":
                raise CommandError(f"Only an owner can use {SLASH}{self._name}.")
            await command.run(context, self._arguments)
        except CommandError as error:
            await context.finish_with_notice(str(error), failed=True)
