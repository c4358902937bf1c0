"""`/memory`, which shows and corrects the notes."""

from gateway.handlers.commands.checked import finish_with_list
from gateway.handlers.commands.errors import CommandError, require_own
from gateway.handlers.screening import screen_text
from gateway.handlers.tools.memory import MAX_NOTE_CHARS, fitting, keepers
from gateway.store import notes
from gateway.store.database import Tx
from gateway.work.commit import Commit
from gateway.work.context import WorkContext
from hooks.command_names import SLASH

PAGE_NOTES = 50
USAGE = f"{SLASH}memory takes page N, edit N TEXT or forget N."


async def memory(context: WorkContext, arguments: str) -> None:
    """Show, correct or forget the notes that this chat's turns see."""
    words = arguments.split(maxsplit=2)
    match [word.lower() for word in words[:1]] + words[1:]:
        case [] | ["list"]:
            await _show(context, "1")
        case ["page", page]:
            await _show(context, page)
        case ["edit", number, text]:
            await _edit(context, number, text)
        case ["forget" | "remove" | "delete", number]:
            await _forget(context, number)
        case _:
            raise CommandError(USAGE)


async def _show(context: WorkContext, page: str) -> None:
    kept = await context.query(lambda tx: notes.of(tx, *keepers(context)))
    if not kept:
        await context.finish_with_notice("I have no notes here. Ask me to remember something.")
        return
    newest_first, in_prompt = sorted(kept, reverse=True), fitting(kept)
    starts = range(0, len(kept), PAGE_NOTES)
    pages = {str(n): newest_first[at : at + PAGE_NOTES] for n, at in enumerate(starts, 1)}
    if page not in pages:
        raise CommandError(f"There is no such page. The last is {len(pages)}.")
    labels = {n: f"- Note {n}{' (only in searches)' * (n not in in_prompt)}" for n in pages[page]}
    command = f"{context.origin.command_prefix}memory"
    footer = f"{command} edit N TEXT corrects a note, and {command} forget N removes it."
    if len(pages) > 1:
        footer = f"Page {page} of {len(pages)}. {command} page N shows another. {footer}"
    whole = [*(f"{label}: {kept[n]}" for n, label in labels.items()), "", footer]
    without_texts = ["A check withheld the text of these notes.", "", *labels.values(), "", footer]
    await finish_with_list(context, "\n".join(whole), "\n".join(without_texts))


async def _edit(context: WorkContext, typed: str, text: str) -> None:
    require_own(context, context.session.member, "notes")
    if len(text) > MAX_NOTE_CHARS:
        raise CommandError(f"A note may have {MAX_NOTE_CHARS:,} characters.")
    if refusal := await screen_text(context, text):
        raise CommandError(refusal.message)

    def correct(commit: Commit) -> None:
        number = _find(commit.tx, context, typed)
        notes.correct(commit.tx, number, text, commit.now, context.person)
        commit.send_notice(f"Corrected note {number}.")

    await context.finish(correct)


async def _forget(context: WorkContext, typed: str) -> None:
    require_own(context, context.session.member, "notes")

    def forget(commit: Commit) -> None:
        number = _find(commit.tx, context, typed)
        for keeper in keepers(context):
            notes.remove(commit.tx, keeper, number)
        commit.send_notice(f"Forgot note {number}.")

    await context.finish(forget)


def _find(tx: Tx, context: WorkContext, typed: str) -> int:
    for number in notes.of(tx, *keepers(context)):
        if str(number) == typed.strip("#.:"):
            return number
    raise CommandError(f"There is no such note. {SLASH}memory lists them with their numbers.")
