"""Decides, each time that work is claimed, in whose name and under what settings it may run."""

import contextlib
import dataclasses
from functools import partial
from typing import Any

import structlog
from msgspec.structs import replace

from adapters.base import Adapter
from adapters.errors import PlatformError
from adapters.types import Inbound, Role
from gateway.config.active import ActiveConfig
from gateway.config.chat import ChatSettings
from gateway.config.settings import Settings
from gateway.services import Services
from gateway.store import claims, sessions, tasks
from gateway.store.database import Tx
from gateway.store.sessions import Session
from gateway.store.work import Item, JobRun, Reminder, Written
from gateway.work import refusals, spending
from gateway.work.access import trigger_behind
from gateway.work.asking import ask_for_work
from gateway.work.claim import Claim
from gateway.work.context import WorkContext
from gateway.work.handler import EarlyEnd, Handler
from gateway.work.linked import role_and_accounts

log = structlog.get_logger()


async def open_context(
    services: Services, config: ActiveConfig, claim: Claim, session: Session
) -> WorkContext:
    """Look up the author's present rights, which may have changed since the work was accepted."""
    work, adapter, settings = claim.work, services.adapters[session.route], config.settings
    session, now = tasks.session_for(work, session), services.clock.now()
    author = await _vouched_author(settings, adapter, work.item)
    account = sessions.person(session.route, author.sender)
    (role, linked), spent_today = await claim.query(
        lambda tx: (
            role_and_accounts(tx, settings, session.route, author),
            spending.spent_today(tx, account, now),
        )
    )
    chat = _chat_settings(config, adapter, session, author)
    context = WorkContext(
        services=services,
        claim=claim,
        config=config,
        session=session,
        chat=chat,
        role=role,
        accounts=tuple(it.id for it in linked),
        own_zone=next((it.timezone for it in linked if it.timezone), None),
        spent_today=spent_today,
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
    if settings.filters.mask:
        from gateway.work.masking import session_mask

        context = dataclasses.replace(context, mask=session_mask(context))
    origin = dataclasses.replace(context.origin, ask_model=partial(ask_for_work, context))
    return dataclasses.replace(context, origin=origin)


async def _vouched_author(settings: Settings, adapter: Adapter, item: Item) -> Inbound:
    """Return the author, with the role that their platform or their trigger gives them now."""
    author = item.author
    if trigger := trigger_behind(adapter, author):
        # What a trigger has posted stays accepted, but a job that it made ends with it.
        has_ended = trigger not in settings.triggers and isinstance(item, JobRun | Reminder)
        return replace(author, role=None) if has_ended else author
    if author.role and not isinstance(item, Written):
        with contextlib.suppress(PlatformError):  # in an outage, the last word stands
            return replace(author, role=await adapter.current_role(author))
    return author


def _chat_settings(
    config: ActiveConfig, adapter: Adapter, session: Session, author: Inbound
) -> ChatSettings:
    """Return the chat's settings. A trigger has only its own toolsets, and hears no group."""
    chat = config.chat(session.platform, session.place)
    if not (name := trigger_behind(adapter, author)):
        return chat
    trigger = config.settings.triggers.get(name)
    toolsets = trigger.toolsets if trigger else []
    return dataclasses.replace(chat, guest_toolsets=toolsets, group_context=0)


async def refusal(handler: Handler[Any]) -> EarlyEnd | None:
    """Return why the work may not run now, or None if it may."""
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
    if not handler.spends_tokens:
        return None
    if not (why := spending.limit_reached(context.allowances, context.spent_today)):
        return None
    return EarlyEnd("refused", why if await _may_tell_of_limit(context) else "", "tokens")


async def _may_tell_of_limit(context: WorkContext) -> bool:
    """Tell whether a refusal gets its notice. A guest who goes on writing is not told each time."""
    is_new_message = isinstance(context.work.item, Written) and not context.work.progress
    if not (is_new_message and context.is_guest) or context.adapter.abilities.local:
        return True
    settings, session, sender = context.config.settings, context.session, context.author.sender
    return await context.query(
        lambda tx: refusals.may_tell(tx, settings, session, sender, context.now, guest=True)
    )


class RightsWatch:
    """Tells long work when admitting it again could have another outcome."""

    def __init__(self, context: WorkContext) -> None:
        self._context = context
        self._at_first: tuple[Role | None, tuple[str, ...]] | None = None

    async def begin(self) -> None:
        role, _ = await self._context.query(self._rights)
        self._at_first = role, self._context.accounts

    async def have_changed(self) -> bool:
        context = self._context

        def look(tx: Tx) -> bool:
            today = spending.spent_today(tx, context.person, context.now)
            is_over_limit = bool(spending.limit_reached(context.allowances, today))
            return is_over_limit or self._rights(tx) != self._at_first

        return context.services.node.config is not context.config or await context.query(look)

    def _rights(self, tx: Tx) -> tuple[Role | None, tuple[str, ...]]:
        """Return the author's role and accounts, without the cost of asking the platform."""
        context, settings = self._context, self._context.config.settings
        role, linked = role_and_accounts(tx, settings, context.session.route, context.author)
        return role, tuple(it.id for it in linked)
