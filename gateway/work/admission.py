"""Decides, each time that work is claimed, in whose name and under what settings it may run."""

import contextlib
import dataclasses
from functools import partial
from typing import Any

import structlog
from msgspec.structs import replace

from adapters.errors import PlatformError
from adapters.types import Role
from gateway.config.active import ActiveConfig
from gateway.services import Services
from gateway.store import claims, posts, sessions, tasks
from gateway.store.database import Tx
from gateway.store.sessions import Session
from gateway.store.work import JobRun, Reminder, Written
from gateway.work import refusals, spending
from gateway.work.access import role_of
from gateway.work.asking import ask_for_work
from gateway.work.claim import Claim
from gateway.work.context import WorkContext
from gateway.work.handler import EarlyEnd, Handler
from gateway.work.linked import sharing_accounts

log = structlog.get_logger()


async def open_context(
    services: Services, config: ActiveConfig, claim: Claim, session: Session
) -> WorkContext:
    """Look up the author's present rights, which may have changed since the work was accepted."""
    work, adapter = claim.work, services.adapters[session.route]
    author, session = work.item.author, tasks.session_for(work, session)
    trigger = "" if adapter.abilities.local else posts.trigger_of(author.sender)
    granted = config.settings.triggers.get(trigger)
    if trigger:  # what it has posted stays accepted, but a job that it made ends with it
        if not granted and isinstance(work.item, JobRun | Reminder):
            author = replace(author, role=None)
    elif author.role and not isinstance(work.item, Written):
        with contextlib.suppress(PlatformError):  # in an outage, the last word stands
            author = replace(author, role=await adapter.current_role(author))
    account = sessions.person(session.route, author.sender)
    role, linked = await claim.query(
        lambda tx: (
            role_of(tx, config.settings, session.route, author),
            sharing_accounts(tx, config, account),
        )
    )
    chat = config.chat(session.platform, session.place)
    if trigger:
        toolsets = granted.toolsets if granted else []
        chat = dataclasses.replace(chat, guest_toolsets=toolsets, group_context=0)
    context = WorkContext(
        services=services,
        claim=claim,
        config=config,
        session=session,
        chat=chat,
        role=role,
        accounts=tuple(it.id for it in linked),
        own_zone=next((it.timezone for it in linked if it.timezone), None),
        origin=config.origin(
            session.platform,
            chat,
            adapter.abilities,
            session_id=session.conversation,
            turn_id=work.turn,
            model=config.model(session.model or chat.model, services.http).name,
            user_message=author.text,
            sender=account,
            chat=f"{session.platform}:{session.place.chat}",
            role=role or "",
        ),
    )
    if config.settings.filters.mask:
        from gateway.work.masking import session_mask

        context = dataclasses.replace(context, mask=session_mask(context))
    origin = dataclasses.replace(context.origin, ask_model=partial(ask_for_work, context))
    return dataclasses.replace(context, origin=origin)


async def refusal(handler: Handler[Any]) -> EarlyEnd | None:
    """Why the work may not run now, if it may not."""
    context, work = handler.context, handler.context.work
    if work.crashes >= claims.MAX_CRASHES:
        log.error("set aside work that was running in every crash", crashes=work.crashes)
        why = f"I crashed {work.crashes} times while working on that, so I have set it aside."
        return EarlyEnd("refused", why)
    age = context.now - context.author.at
    too_old = age > context.config.settings.limits.message_age
    if isinstance(work.item, Written) and too_old and not work.progress:
        why = f"Your message from {age / 3600:.1f} hours ago was too old by the time I got to it."
        return EarlyEnd("refused", f"{why} Please send it again if you still need it.")
    if context.role is None:
        return EarlyEnd("refused", "You no longer have access to this bot.")
    if handler.spends_tokens:
        return await context.query(lambda tx: _told_sparingly(tx, context, over_limit(tx, context)))
    return None


def _told_sparingly(tx: Tx, context: WorkContext, end: EarlyEnd | None) -> EarlyEnd | None:
    """Leave the notice out for a guest who goes on writing after they have been told."""
    is_new_message = isinstance(context.work.item, Written) and not context.work.progress
    if not (end and is_new_message and context.is_guest) or context.adapter.abilities.local:
        return end
    settings, sender = context.config.settings, context.author.sender
    tells = refusals.may_tell(tx, settings, context.session, sender, context.now, guest=True)
    return end if tells else dataclasses.replace(end, notice="")


class RightsWatch:
    """Tells long work when admitting it again could have another outcome."""

    def __init__(self, context: WorkContext) -> None:
        self._context = context
        self._role: Role | None = None

    async def begin(self) -> None:
        self._role = await self._context.query(self._present_role)

    async def have_changed(self) -> bool:
        context = self._context

        def look(tx: Tx) -> bool:
            accounts = tuple(it.id for it in sharing_accounts(tx, context.config, context.person))
            is_same = self._present_role(tx) == self._role and accounts == context.accounts
            return not is_same or bool(over_limit(tx, context))

        return context.services.node.config is not context.config or await context.query(look)

    def _present_role(self, tx: Tx) -> Role | None:
        """It leaves out what only the platform knows, which would cost a call at every step."""
        context, session = self._context, self._context.session
        return role_of(tx, context.config.settings, session.route, context.author)


def over_limit(tx: Tx, context: WorkContext) -> EarlyEnd | None:
    """Why the work may not call a model, if a daily limit is used up."""
    why = spending.limit_reached(tx, context.allowances, context.now)
    return EarlyEnd("refused", why, "tokens") if why else None
