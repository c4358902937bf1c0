"""/review, with which an owner lists, reads and decides what waits."""

from msgspec.structs import replace

from gateway.handlers import review_text
from gateway.handlers.commands.errors import CommandError
from gateway.store import review_decisions, reviews
from gateway.store.review_decisions import CannotDecide
from gateway.store.review_types import HeldCall, Ruling
from gateway.store.work import Review
from gateway.work.commit import Commit
from gateway.work.context import WorkContext
from hooks.command_names import SLASH

LISTED = 50


async def review(context: WorkContext, arguments: str) -> None:
    words = arguments.split(maxsplit=2)
    try:
        match [*map(str.lower, words[:2]), *words[2:]]:
            case [] | ["list"]:
                await _list(context)
            case ["show", review_id]:
                await _show(context, await _find(context, review_id))
            case ["approve", review_id]:
                await _decide(context, review_id, Ruling("approved", context.person))
            case ["reject", review_id]:
                await _decide(context, review_id, Ruling("rejected", context.person))
            case ["edit", review_id]:
                await _explain_editing(context, await _find(context, review_id))
            case ["edit", review_id, text]:
                await _decide(context, review_id, Ruling("edited", context.person, text))
            case _:
                name = review_text.command_name(context.config)
                takes = "list, show ID, approve ID, edit ID TEXT or reject ID"
                raise CommandError(f"{SLASH}{name} takes {takes}.")
    except CannotDecide as error:
        raise CommandError(str(error)) from None


async def _find(context: WorkContext, review_id: str) -> Review:
    return await context.query(lambda tx: review_decisions.open_review(tx, review_id, context.now))


async def _list(context: WorkContext) -> None:
    waiting = await context.query(reviews.waiting)
    lines = [f"- {review_text.heading(it)}" for it in waiting[:LISTED]]
    if len(waiting) > LISTED:
        lines.append(f"- and {len(waiting) - LISTED:,} more")
    await context.finish_with_notice("\n".join(lines) or "Nothing waits for review.")


async def _show(context: WorkContext, waiting: Review) -> None:
    text, _ = await review_text.clear_request(context.config, waiting, context.origin)
    await context.finish(lambda commit: commit.send(text))


async def _explain_editing(context: WorkContext, waiting: Review) -> None:
    if isinstance(waiting.held, HeldCall):
        raise CommandError(review_decisions.NO_EDITING_CALLS)
    typed = f"{SLASH}{review_text.command_name(context.config)} edit {waiting.id}"
    await context.finish_with_notice(f"Send `{typed}`, followed by the text to use instead.")


async def _decide(context: WorkContext, review_id: str, ruling: Ruling) -> None:
    config, waiting = context.config, await _find(context, review_id)
    if ruling.releases and isinstance(waiting.held, HeldCall):
        _, is_exact = await review_text.clear_request(config, waiting, context.origin)
        if not is_exact:
            where = review_text.ELSEWHERE
            raise CommandError(f"A chat cannot show that call exactly. Read it in {where}.")

    def decide(commit: Commit) -> None:
        asked = review_decisions.open_review(commit.tx, review_id, commit.now).posted
        here = commit.session
        told = bool(asked and (asked.route, asked.place.chat) == (here.route, here.place.chat))
        limit = config.settings.limits.message_chars
        review_decisions.decide(
            commit.tx, review_id, replace(ruling, announced=told), commit.now, limit
        )
        commit.send_notice(review_text.result(review_id, ruling))

    await context.finish(decide)
