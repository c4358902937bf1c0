"""Discord's messages and interactions as `Inbound` values."""

import re
from collections.abc import Sequence

import structlog
from discord.utils import snowflake_time

from adapters.discord import Settings
from adapters.discord.channels import Channel, ChannelCache
from adapters.remote import MALFORMED, Json, classify_attachment
from adapters.types import Attachment, Inbound, Role

USER_MESSAGE_TYPES = (
    0,
    19,
)  # the types of a message and a reply; the rest are Discord's own notices
COMMAND, PRESS = 2, 3  # types of interaction
UNREADABLE = {"sticker_items": "a sticker", "poll": "a poll"}

log = structlog.get_logger()


def from_a_person(message: Json) -> bool:
    automatic = message.get("author", {}).get("bot") or message.get("webhook_id")
    return not automatic and message.get("type", 0) in USER_MESSAGE_TYPES


class EventParser:
    """Converts events, and looks up the channels and members that they only name."""

    def __init__(self, settings: Settings, channels: ChannelCache) -> None:
        self._settings = settings
        self._channels = channels

    async def messages(self, batch: Sequence[Json]) -> list[Inbound]:
        """Convert one channel's messages, skipping what is not a person's or cannot be read."""
        inbound = []
        members: dict[str, Json] = {}
        for message in batch:
            try:
                if from_a_person(message):
                    inbound.append(await self._message(message, members))
            except MALFORMED as error:
                log.warning("unreadable message skipped", error=type(error).__name__)
        return inbound

    async def interaction(self, event: Json) -> Inbound:
        """Convert a slash command or a button press into the text that one could have typed."""
        channel = await self._channels.channel(event["channel_id"])
        member, data = event.get("member", {}), event["data"]
        user = member.get("user") or event["user"]
        if event["type"] == COMMAND:
            values = [str(option["value"]) for option in data.get("options", ())]
            text, ref = " ".join([f"/{data['name']}", *values]), f"{event['id']}:{event['token']}"
        else:
            text, ref = data["custom_id"], event["message"]["id"]
        return Inbound(
            id=event["id"],
            place=channel.place,
            sender=user["id"],
            sender_name=member.get("nick") or _name(user),
            text=text,
            at=snowflake_time(int(event["id"])).timestamp(),
            ref=ref,
            role=role_of(self._settings, channel, member),
        )

    async def _message(self, message: Json, members: dict[str, Json]) -> Inbound:
        channel, author = await self._channels.channel(message["channel_id"]), message["author"]
        member = message.get("member") or members.get(author["id"])
        if member is None and channel.guild and self._settings.allowed_roles:  # as in history
            member = await self._channels.member(channel.guild, author["id"])
            members[author["id"]] = member
        text, mentioned = await self._without_bot_name(message, channel)
        forwarded = [snapshot["message"] for snapshot in message.get("message_snapshots", ())]
        quoted: Json = message.get("referenced_message") or next(iter(forwarded), {})
        answers = quoted.get("author", {}).get("id") == self._channels.bot_id
        attachments = _attachments(message)
        # What was forwarded has no id, and is fetched through the message that holds it.
        asked_about = () if answers or not quoted else _attachments(message | quoted)
        return Inbound(
            id=message["id"],
            place=channel.place,
            sender=author["id"],
            sender_name=(member or {}).get("nick") or _name(author),
            text=text if text or attachments else message["content"],
            at=snowflake_time(int(message["id"])).timestamp(),
            ref=message["id"],
            addressed=channel.place.private or channel.opened_by_bot or mentioned or answers,
            quote=quoted.get("content", ""),
            quote_author=_name(quoted.get("author", {})),
            attachments=attachments or tuple(it for it in asked_about if it.kind != "other"),
            role=role_of(self._settings, channel, member or {}),
            cursor=(message["channel_id"], message["id"]),
        )

    async def _without_bot_name(self, message: Json, channel: Channel) -> tuple[str, bool]:
        """Return the text without the bot's name, and whether it had that name."""
        me, text = self._channels.bot_id, message["content"]
        people = {user["id"]: _name(user) for user in message.get("mentions", ())}
        names = [f"!?{me}"] if me in people else []
        if channel.guild and (roles := message.get("mention_roles")):
            own = await self._channels.own_role(channel.guild)
            names += [f"&{own}"] if own in roles else []
        if names:
            text = re.sub(f"<@({'|'.join(names)})> ?", "", text).strip()
        text = re.sub(r"<@!?(\d+)>", lambda m: f"@{people[m[1]]}" if m[1] in people else m[0], text)
        return text, bool(names)


def role_of(settings: Settings, channel: Channel, member: Json) -> Role | None:
    """Return "guest" for a member who holds one of `allowed_roles`."""
    # A server's @everyone role has the server's id, and is not listed.
    held = [channel.guild, *member.get("roles", ())] if member else []
    return "guest" if any(role in settings.allowed_roles for role in held) else None


def _name(user: Json) -> str:
    return str(user.get("global_name") or user.get("username", ""))


def _attachments(message: Json) -> tuple[Attachment, ...]:
    files = [_attachment(message, file) for file in message.get("attachments", ())]
    others = [Attachment("other", "", what) for key, what in UNREADABLE.items() if message.get(key)]
    return (*files, *others)


def _attachment(message: Json, file: Json) -> Attachment:
    # The link expires, and its message has a new one.
    ref = " ".join([message["channel_id"], message["id"], file["id"], file["url"]])
    return classify_attachment(
        ref, file["filename"], file.get("content_type") or "", file.get("size", 0)
    )
