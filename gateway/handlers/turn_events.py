"""Says what each event of the agent's loop means for history and for the chat."""

from adapters.base import Abilities
from agent import events
from agent.messages import Message, ToolCallRecord, parse_arguments
from agent.result import ConversationResult
from gateway.config.chat import ChatSettings
from gateway.handlers.journal import Journal
from gateway.store import history, parking
from gateway.store.history import Entry
from gateway.store.work import UserMessage
from gateway.work.context import WorkContext
from gateway.work.live import LiveText
from hooks.cleared import Cleared
from hooks.outcome import CallEvidence

ANSWER_FILE = "answer.md"


class TurnRecorder:
    """Commits each event before the loop goes on, except the last, which it only notes."""

    def __init__(self, context: WorkContext, journal: Journal) -> None:
        self._context, self._journal = context, journal
        self.live = LiveText(context)
        self.result = ConversationResult()
        self.calls: tuple[CallEvidence, ...] = ()
        self.waiting_since = context.work.waiting_since  # None once the model has responded

    def restore(self, messages: list[Message], done: list[Entry]) -> None:
        """Take up the result where an earlier claim left it. `done` is that turn's history."""
        progress, result = self._journal.progress, self.result
        result.messages, result.content_segments = messages, list(progress.segments)
        result.total_turns, result.usage = progress.steps, progress.usage
        self.calls = history.evidence(done)
        for call, entry in history.answered_calls(done):
            parsed = parse_arguments(call.arguments)
            arguments = call.arguments if parsed is None else parsed
            outcome, seconds = entry.outcome or "unknown", entry.seconds or 0.0
            result.tool_calls.append(ToolCallRecord(call.name, arguments, outcome, seconds))

    async def record(self, event: events.Event) -> None:
        journal = self._journal
        if isinstance(event, events.Preview):
            self.live.add(journal.segment_key, event.piece)
            return
        previewed = self.live.take()
        self.result.record(event)
        self._note_model_call(event)
        match event:
            case events.Finished():
                journal.note(lambda commit: commit.note_failure(event.cause))
                await self._note_end(event)
                return
            case events.Responded():
                await self._note_response(event)
            case events.Retracted():
                journal.end_segment(None)
            case events.Discarded():
                self._note_discarded(event, previewed)
            case events.Compacted(messages):
                journal.note(lambda it: history.replace(it.tx, it.work, messages, it.now))
                journal.send(event.notice)
            case events.Steered():
                journal.add_to_history(*map(Entry, event.messages))
            case events.ToolFinished(message, record):
                self.calls += (event.evidence,)
                journal.add_to_history(Entry(message, record.outcome, record.duration))
                for file in event.files:
                    journal.send(file.name, file=file.data)
        await journal.commit()
        if isinstance(event, events.Retracted | events.Discarded | events.Responded):
            await self.live.begin(journal.segment_key)

    def _note_model_call(self, event: events.Event) -> None:
        """Count its tokens at once, since the turn may be stopped at the next `await`."""
        if not isinstance(
            event, events.Compacted | events.Responded | events.Discarded | events.Finished
        ):
            return
        self._journal.spend(event.usage)
        if self.waiting_since is not None and not isinstance(event, events.Compacted):
            self.waiting_since = None
            self._journal.note(lambda it: parking.end_model_wait(it.tx, it.work, it.now))

    async def _note_response(self, event: events.Responded) -> None:
        context, journal = self._context, self._journal
        await self._end_segment(event.shown if event.shown and self._shows(event.shown) else None)
        journal.send(event.progress, f"{context.work.turn}-progress", revisable=True)
        journal.progress.steps += not event.more_follows
        journal.progress.segments = tuple(self.result.content_segments)
        journal.add_to_history(Entry(event.message))

    def _shows(self, said: Cleared) -> bool:
        """Tell whether the chat gets a text now that does not end the turn."""
        return self._context.chat.commentary or said.surface == "final"

    def _note_discarded(self, event: events.Discarded, previewed: Cleared | None) -> None:
        journal = self._journal
        if previewed:
            journal.end_segment(None)
        journal.progress.steps += 1
        if event.nudge is not None:
            journal.progress.nudge = event.nudge

    async def _note_end(self, event: events.Finished) -> None:
        journal = self._journal
        await self._end_segment(event.shown, in_history=self._is_ordinary(event))
        journal.send(event.notice)
        if event.message:
            journal.add_to_history(Entry(event.message))

    def _is_ordinary(self, event: events.Finished) -> bool:
        """Tell whether a message gets one answer and nothing else, just as history has it."""
        is_alone = not (self._journal.has_committed or event.notice)
        is_same = event.shown and event.message and event.shown.text == event.message["content"]
        return is_alone and bool(is_same) and isinstance(self._context.work.item, UserMessage)

    async def _end_segment(self, text: Cleared | None, *, in_history: bool = False) -> None:
        journal, (shown, file) = self._journal, await text_or_file(self._context, text)
        if file:
            journal.end_segment(None)
            journal.send(shown, file=file)
        else:
            journal.end_segment(shown, in_history=in_history)


async def text_or_file(
    context: WorkContext, answer: Cleared | None
) -> tuple[Cleared | None, bytes | None]:
    """Return the answer and no file, or a name and a file if the chat takes it as one."""
    if answer and goes_as_file(context.chat, context.adapter.abilities, answer):
        return await context.clear_notice(ANSWER_FILE), answer.text.encode()
    return answer, None


def goes_as_file(chat: ChatSettings, abilities: Abilities, text: Cleared) -> bool:
    return bool(abilities.upload_bytes and chat.file_over and len(text.text) > chat.file_over)
