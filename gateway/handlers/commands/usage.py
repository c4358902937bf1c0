"""`/usage`, which shows the tokens that were spent, and their cost."""

from gateway.store import history, ledger, ledger_reports
from gateway.store.database import Tx
from gateway.store.ledger import Spent, money
from gateway.work.context import WorkContext
from gateway.work.spending import Allowance


async def usage(context: WorkContext, _: str) -> None:
    """Report tokens and cost. Only an owner is told of the whole bot, and only in private."""
    own, *_others, bot = context.allowances

    def report(tx: Tx) -> str:
        turns = history.count_turns(tx, context.session)
        used = ledger_reports.of_conversation(tx, context.session.conversation)
        yours, everyones = ledger.today(tx, [own.spender, bot.spender], context.now)
        lines = [
            f"This conversation: {turns} turn{'s' * (turns != 1)}, {used.tokens:,} tokens "
            f"({used.input_tokens:,} in, {used.output_tokens:,} out). Cost: {used.cost_text}.",
            f"You today: {_against(yours, own)}",
        ]
        if context.role == "owner" and context.session.place.private:
            lines.append(f"The whole bot since 00:00 UTC: {_against(everyones, bot)}")
        return "\n".join(lines)

    await context.finish_with_notice(await context.query(report))


def _against(spent: Spent, limit: Allowance) -> str:
    most_tokens = f" of {limit.tokens:,}" if limit.tokens else ""
    joint = ", with a limit of" if spent.cost_text == "unknown" else " of"
    most_money = f"{joint} {money(limit.dollars)}" if limit.dollars else ""
    return f"{spent.tokens:,}{most_tokens} tokens. Cost: {spent.cost_text}{most_money}."
