"""One fenced transaction of a piece of work."""

from collections.abc import Callable

from msgspec import Struct

from adapters.types import Button
from gateway.store import outbox, transcript
from gateway.store.database import Tx
from gateway.store.outbox import OutboxMessage, SendOptions
from gateway.store.sessions import Session, new_id
from gateway.store.work import Work
from hooks.cleared import Cleared


class Commit(Struct, frozen=True):
    """All that is done through it happens together, or not at all."""

    tx: Tx
    session: Session  # locked, and as it stood when the transaction began
    work: Work
    now: float

    def send(
        self,
        text: Cleared | None,
        key: str = "",
        *,
        revisable: bool = False,
        buttons: tuple[Button, ...] = (),
        file: bytes | None = None,
        in_history: bool = False,
    ) -> None:
        """Post cleared text to the work's chat. None withdraws what `key` shows."""
        session, turn, author = self.session, self.work.turn, self.work.item.author
        options = SendOptions(session.place, author.ref, buttons, revisable, in_history=in_history)
        message = OutboxMessage(key or new_id(), text, options, file)
        outbox.post(
            self.tx, session.route, session.id, message, self.now, turn=turn, sender=author.sender
        )

    def send_notice(self, text: str) -> None:
        """Post Sluice's own words, which the pipeline clears on their way out."""
        turn, author = self.work.turn, self.work.item.author
        outbox.post_notice(
            self.tx,
            self.session,
            text,
            self.now,
            reply_to=author.ref,
            turn=turn,
            sender=author.sender,
        )

    def note_failure(self, cause: str) -> None:
        """Record why the work failed, if there is more to that than its notice says."""
        if cause:
            turn, sender = self.work.turn, self.work.item.author.sender
            transcript.add_failure(self.tx, self.session.id, turn, sender, cause, self.now)


Change = Callable[[Commit], object]


def no_change(_: Commit) -> None:
    pass
