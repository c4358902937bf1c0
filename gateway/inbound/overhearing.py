"""Keeps a group's talk for `group_context`."""

from collections.abc import Sequence

from adapters.types import Attachment, Forward, Inbound
from gateway.config.active import ActiveConfig
from gateway.config.limits import limits_for
from gateway.handlers import commands
from gateway.inbound.queueing import too_long
from gateway.store import group_talk
from gateway.store.database import Tx
from gateway.store.sessions import platform_of
from gateway.work.access import role_of


def keep_talk(
    tx: Tx, config: ActiveConfig, route: str, talk: Sequence[Inbound], wanted: Sequence[Inbound]
) -> None:
    """Store what admitted members said, other than commands. `wanted` is what is for the bot."""
    platform = platform_of(route)
    for_bot = {it.id: it for it in wanted if it.addressed or not it.corrects}
    for inbound in talk:
        said = _words_of(inbound, inbound.id in for_bot)
        is_talk = (said.text or said.forwards) and not commands.parse(inbound.text)
        role = role_of(tx, config.settings, route, inbound)
        limits = limits_for(config.settings, platform, guest=role != "owner")
        if is_talk and role and not too_long(limits, said):
            group_talk.add(tx, route, said, config.chat(platform, said.place).group_context)
        elif inbound.corrects:
            group_talk.remove(tx, route, said)
    for earlier in for_bot.keys() - {it.id for it in talk}:
        group_talk.set_for_bot(tx, route, for_bot[earlier])


def _words_of(inbound: Inbound, for_bot: bool) -> Inbound:
    """Leave out what it quotes and embeds, and name its files, which are never downloaded."""
    return Inbound(
        id=inbound.corrects or inbound.id,
        place=inbound.place,
        sender=inbound.sender,
        sender_name=inbound.sender_name,
        role=inbound.role,
        at=inbound.at,
        corrects=inbound.corrects,
        addressed=for_bot,
        text=_with_files(inbound.text, inbound.attachments),
        forwards=tuple(
            Forward(it.author, _with_files(it.text, it.attachments), sender=it.sender)
            for it in inbound.forwards
        ),
    )


def _with_files(text: str, files: Sequence[Attachment]) -> str:
    return " ".join([text, *(f"(attached, unread: {it.name or it.kind})" for it in files)]).strip()
