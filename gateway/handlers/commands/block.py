"""/block and /unblock, with an id or as a reply."""

from gateway.handlers.commands.errors import CommandError
from gateway.store.database import Tx
from gateway.store.sessions import person
from gateway.work import blocking, people
from gateway.work.commit import Change, Commit
from gateway.work.context import WorkContext
from hooks.command_names import SLASH


async def block(context: WorkContext, arguments: str) -> None:
    def change(commit: Commit) -> None:
        tx, settings = commit.tx, context.config.settings
        who = _meant(tx, context, "block", arguments)
        accounts = blocking.block(tx, settings, who, commit.now, by=context.person)
        ended = "Their messages are ignored, and their work, goals and jobs have ended."
        commit.send_notice(
            f"Blocked {_listed(accounts)}. {ended} `{SLASH}unblock {who}` lets them back in."
        )

    await _finish(context, change)


async def unblock(context: WorkContext, arguments: str) -> None:
    def change(commit: Commit) -> None:
        who = _meant(commit.tx, context, "unblock", arguments)
        accounts = blocking.unblock(commit.tx, context.config.settings, who)
        commit.send_notice(f"Unblocked {_listed(accounts)}.")

    await _finish(context, change)


async def _finish(context: WorkContext, change: Change) -> None:
    try:
        await context.finish(change)
    except (blocking.Refused, people.UnknownPerson) as error:
        raise CommandError(str(error)) from None


def _meant(tx: Tx, context: WorkContext, name: str, arguments: str) -> str:
    """Return the person whose id was typed, or else the sender of the message replied to."""
    sent, session = context.author, context.session
    if arguments:
        here = "" if context.adapter.abilities.local else session.platform
        return people.resolve(tx, context.config.settings, arguments, here)
    if sent.quote_sender:
        return person(session.route, sent.quote_sender)
    how = f"Send {SLASH}{name} as a reply to a person's own message, or write `{SLASH}{name} ID`."
    if sent.quote or sent.quote_attachments:
        raise CommandError(f"That message is a bot's, a forward or out of my sight. {how}")
    raise CommandError(how)


def _listed(accounts: list[str]) -> str:
    return " and ".join(f"`{it}`" for it in accounts)
