"""`/timezone`, which shows or sets a person's own time zone."""

import asyncio

from agent.local_time import full_time
from gateway.handlers.commands.errors import CommandError
from gateway.handlers.tools.scheduling import own_jobs
from gateway.schedule.zones import find_zone
from gateway.store import time_zones
from gateway.work.commit import Commit
from gateway.work.context import WorkContext
from hooks.command_names import SLASH


async def timezone(context: WorkContext, typed: str) -> None:
    """Show or set the author's own time zone, which holds in all chats of their accounts."""
    if not typed:
        own = context.own_zone
        hint = (
            f"{SLASH}timezone default goes back." if own else f"{SLASH}timezone CITY sets your own."
        )
        await context.finish_with_notice(f"{_describe(context, own)} {hint}")
        return
    try:
        to_default = typed.lower() in ("default", "reset")
        chosen = None if to_default else await asyncio.to_thread(find_zone, typed, context.now)
    except ValueError as unknown:
        raise CommandError(str(unknown)) from None

    def choose(commit: Commit) -> None:
        for account in context.accounts:
            time_zones.set_timezone(
                commit.tx, account, chosen if account == context.person else None
            )
        zone = chosen or context.config.settings.schedules.timezone
        elsewhere = any(job.schedule.zone != zone for job in own_jobs(commit.tx, context))
        remark = f" Jobs keep the zone that they were made in; {SLASH}cron lists them." * elsewhere
        commit.send_notice(_describe(context, chosen) + remark)

    await context.finish(choose)


def _describe(context: WorkContext, own: str | None) -> str:
    now = full_time(context.now, own or context.config.settings.schedules.timezone)
    return f"You have {'your own' if own else 'the default'} time zone. It is {now}."
