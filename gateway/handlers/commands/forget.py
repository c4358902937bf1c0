"""`/forget`, with which people erase themselves.

The question is the asker's last `/forget` in the transcript, so an answer counts only from them
and only in the same chat. A button that someone else presses speaks for that person.
"""

from adapters.types import Button
from gateway.handlers.commands.errors import CommandError
from gateway.store import erasures, inbox, transcript
from gateway.store.erasures import Asker
from gateway.work.commit import Commit
from gateway.work.context import WorkContext
from hooks.command_names import SLASH

MINUTES = 10
QUESTION = (
    "Erase all that I keep about you? That is your messages and my answers to them, your files, "
    "notes, goals and jobs, in every chat and from the accounts that you have linked. Other "
    "people's messages stay. It cannot be undone.\n\n"
    f"To erase it, send {SLASH}forget confirm within {MINUTES} minutes. "
    f"{SLASH}forget cancel keeps it."
)
BUTTONS = (Button("Erase", "/forget confirm"), Button("Cancel", "/forget cancel"))


async def forget(context: WorkContext, arguments: str) -> None:
    match arguments.strip().lower():
        case "":
            question = await context.clear_notice(QUESTION)
            # The terminal takes buttons for an approval, which it denies if its input is a pipe.
            buttons = () if context.adapter.abilities.local else BUTTONS
            await context.finish(lambda commit: commit.send(question, buttons=buttons))
        case "confirm" | "yes":
            await context.release(lambda commit: _begin(context, commit))
        case "cancel" | "no":
            await context.finish_with_notice("I have erased nothing.")
        case _:
            raise CommandError(
                f"{SLASH}forget erases all that I keep about you, and takes only confirm or "
                f"cancel. To remove one note, see {SLASH}memory."
            )


def _begin(context: WorkContext, commit: Commit) -> None:
    """Start the erasure, if the sender has just been asked to confirm it.

    The work ends without a word, since the node answers once the erasure is over.
    """
    session, author = commit.session, context.author
    typed = transcript.commands_since(
        commit.tx, session.id, author.sender, commit.now - MINUTES * 60
    )
    latest = next((it for it in map(str.split, typed) if it[0].lower() == "/forget"), None)
    if latest is None or len(latest) > 1:
        raise CommandError(
            f"I have erased nothing, as no question is open. Send {SLASH}forget first."
        )
    erasures.begin(commit.tx, context.accounts, Asker(session.route, session.place, author.ref))
    transcript.add_command(commit.tx, session.id, commit.work.turn, author, commit.now)
    inbox.remove(commit.tx, commit.work, commit.now)
