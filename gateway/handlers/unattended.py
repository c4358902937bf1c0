"""Turns that nobody waits for, which leave no trace in the chat if they have nothing to say."""

from collections.abc import Sequence
from dataclasses import replace

from agent import events
from agent.silence import NO_REPLY
from agent.turn import Turn
from gateway.handlers.turn import TurnHandler
from gateway.handlers.turn_events import TurnRecorder
from gateway.store import outbox
from gateway.work.context import WorkContext
from gateway.work.handler import ItemT
from hooks.cleared import Cleared

HOW_TO_BE_QUIET = f"If there is nothing to report, answer only {NO_REPLY} and nothing is sent."


class _HoldingRecorder(TurnRecorder):
    """Holds commentary back until the turn turns out to have something to say.

    It is cleared as it comes, and waits in the turn's progress, so it outlasts a restart.
    """

    heading = ""

    def _shows(self, said: Cleared) -> bool:
        return not self._context.chat.commentary and super()._shows(said)

    async def _note_end(self, event: events.Finished) -> None:
        context, journal = self._context, self._journal
        if event.reason != "silent":
            journal.send(await context.clear_notice(self.heading) if self.heading else None)
            for segment in journal.progress.segments if context.chat.commentary else ():
                await self._end_segment(outbox.restored(segment.content, "status"))
        await super()._note_end(event)


class UnattendedTurnHandler(TurnHandler[ItemT]):
    """It shows nothing on the way, and a blank answer counts as silence."""

    recorder_type = _HoldingRecorder
    _recorder: _HoldingRecorder

    def __init__(self, context: WorkContext, item: ItemT) -> None:
        super().__init__(unseen(context), item)

    def heading(self) -> str:
        """Return the notice that goes before whatever the turn says, if it needs one."""
        return ""

    async def run(self) -> None:
        self._recorder.heading = self.heading()
        await super().run()

    def _turn(self, held_calls: Sequence[str]) -> Turn:
        return replace(super()._turn(held_calls), blank_is_silence=True)


def unseen(context: WorkContext) -> WorkContext:
    """Return the context for work that shows no typing, preview or line of progress.

    No message steers it, since such work may end in silence, and a message must get its answer.
    """
    chat = replace(context.chat, progress="off", typing=False, busy="queue")
    return replace(context, chat=chat, origin=replace(context.origin, live="none"))
