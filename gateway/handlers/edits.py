"""Brings the edits that a session has received into the turn that is about to open."""

from msgspec.structs import replace

from adapters.types import Inbound
from gateway.handlers import commands
from gateway.handlers.parts import has_same_files, version_in, with_edit
from gateway.store import edits, inbox
from gateway.store.database import Tx
from gateway.store.sessions import Session
from gateway.store.work import UserMessage, Work

MAX_IN_A_TURN = 20  # any more go with the turn after it


def take_in(tx: Tx, session: Session, item: UserMessage) -> UserMessage:
    """Return `item` with its own messages corrected, and with the edits of earlier ones added."""
    added: list[Inbound] = []
    for edit in edits.pending(tx, session):
        if version_in(item.messages, edit):
            item = corrected(item, edit)
        elif len(added) == MAX_IN_A_TURN or waiting_for(tx, session, edit):
            continue
        elif news := _as_news(tx, session, edit):
            added.append(news)
        else:
            edits.forget(tx, session, edit)
    return replace(item, additions=(*item.additions, *added))


def corrected(item: UserMessage, edit: Inbound) -> UserMessage:
    asked, *additions = (with_edit(it, edit) for it in item.messages)
    return UserMessage(asked, tuple(additions))


def waiting_for(tx: Tx, session: Session, edit: Inbound) -> tuple[Work, UserMessage] | None:
    """Find the work that holds the edited message, if its turn has not begun."""
    for work in inbox.mentioning(tx, session.id, edit.corrects):
        item = work.item
        if isinstance(item, UserMessage) and not work.started and version_in(item.messages, edit):
            return work, item
    return None


def _as_news(tx: Tx, session: Session, edit: Inbound) -> Inbound | None:
    """Return the edit beside what it replaces, or None if the model has nothing to learn from it.

    That is so if it has heard this version, since platforms also report edits that change nothing.
    """
    versions = [
        (version, stands)
        for messages, stands in edits.recorded(tx, session, edit)
        if (version := version_in(messages, edit))
    ]
    if not versions:  # it was refused, or it was a command
        return None if commands.parse(edit.text) else edit
    old = next((version for version, stands in versions if stands), None)
    if old is None or (old.text == edit.text and has_same_files(old, edit)):
        return None
    return replace(edit, text_before=old.text)
