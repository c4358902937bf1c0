"""Discord's messages and interactions as `Inbound` values."""

import re
from collections.abc import Sequence

import structlog
from discord.utils import snowflake_time
from msgspec.structs import replace

from adapters.discord import Settings
from adapters.discord.channels import Channel, ChannelCache
from adapters.discord.content import attachments_of, embeds_of, name_of, text_of, whole_text
from adapters.payloads import MALFORMED, QUOTE_GONE, JsonObject
from adapters.types import Forward, Inbound, Role

USER_MESSAGE_TYPES = (0, 19)  # a message and a reply; the rest are Discord's own notices
REPLY = 19
COMMAND, PRESS = 2, 3  # types of interaction
IS_EDIT = "sluice_is_edit"  # marks a message that came in an update, and not as a new one

log = structlog.get_logger()


def from_a_person(message: JsonObject) -> bool:
    automatic = message.get("author", {}).get("bot") or message.get("webhook_id")
    return not automatic and message.get("type", 0) in USER_MESSAGE_TYPES


class EventParser:
    """Converts events, and looks up the channels and members that they only name."""

    def __init__(self, settings: Settings, channels: ChannelCache) -> None:
        self._settings = settings
        self._channels = channels

    async def messages(self, batch: Sequence[JsonObject]) -> list[Inbound]:
        """Convert one channel's messages, skipping what is not a person's or cannot be read."""
        inbound = []
        members: dict[str, JsonObject] = {}
        for message in batch:
            try:
                if from_a_person(message):
                    inbound.append(await self._message(message, members))
            except MALFORMED as error:
                log.warning("unreadable message skipped", error=type(error).__name__)
        return inbound

    async def interaction(self, event: JsonObject) -> Inbound:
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
            sender_name=member.get("nick") or name_of(user),
            text=text,
            at=snowflake_time(int(event["id"])).timestamp(),
            ref=ref,
            role=role_of(self._settings, channel, member),
        )

    async def _message(self, message: JsonObject, members: dict[str, JsonObject]) -> Inbound:
        channel, author = await self._channels.channel(message["channel_id"]), message["author"]
        member = message.get("member") or members.get(author["id"])
        if member is None and channel.guild and self._settings.allowed_roles:  # as in history
            member = await self._channels.member(channel.guild, author["id"])
            members[author["id"]] = member
        words, mentioned = await self._without_bot_name(message, channel)
        forwards = await self._forwards(message)
        inbound = Inbound(
            id=message["id"],
            place=channel.place,
            sender=author["id"],
            sender_name=(member or {}).get("nick") or name_of(author),
            text=text_of(message | {"content": words}),
            at=snowflake_time(int(message["id"])).timestamp(),
            ref=message["id"],
            addressed=channel.place.private or channel.opened_by_bot or mentioned,
            attachments=attachments_of(message),
            forwards=forwards,
            embeds=embeds_of(message),
            more_follows=bool(forwards),  # the comment on a forward is a message of its own
            role=role_of(self._settings, channel, member or {}),
            cursor=(message["channel_id"], message["id"]),
        )
        if not (inbound.text or inbound.attachments):  # a bare mention
            inbound = replace(inbound, text=message["content"])
        # History shows a message as it stands, and an edit must not have made a command of it.
        if message.get(IS_EDIT) or (message.get("edited_timestamp") and words.lstrip()[:1] == "/"):
            version = f"edit:{inbound.id}:{message['edited_timestamp']}"
            inbound = replace(inbound, id=version, corrects=inbound.id, cursor=None)
        is_reply = message.get("type") == REPLY or message.get("referenced_message")
        return await self._with_quote(inbound, message) if is_reply and not forwards else inbound

    async def _forwards(self, message: JsonObject) -> tuple[Forward, ...]:
        """Return the messages that this one forwards.

        A forward does not name its author, who is looked up if the bot can see the original.
        """
        copies = [snapshot["message"] for snapshot in message.get("message_snapshots") or ()]
        if not copies:
            return ()
        original = await self._channels.message(message.get("message_reference", {}))
        # A copy has no id, so its files are fetched through the message that holds it.
        holder = {key: message[key] for key in ("id", "channel_id")}
        return tuple(
            Forward(
                name_of(copy.get("author") or original.get("author", {})),
                whole_text(copy),
                attachments_of(copy | holder),
                (copy.get("author") or original.get("author", {})).get("id", ""),
            )
            for copy in copies
        )

    async def _with_quote(self, inbound: Inbound, message: JsonObject) -> Inbound:
        """Add all that is known of the message that `message` answers."""
        if "referenced_message" in message:
            quoted = message["referenced_message"]
        else:  # Discord does not always look it up
            quoted = await self._channels.message(message.get("message_reference", {}))
        if not quoted:
            return replace(inbound, quote=QUOTE_GONE)
        author, me = quoted.get("author", {}), self._channels.bot_id
        inbound = replace(inbound, addressed=inbound.addressed or author.get("id") == me)
        if forwards := await self._forwards(quoted):
            name, text, files = forwards[0].author, forwards[0].text, forwards[0].attachments
            return replace(inbound, quote=text, quote_author=name, quote_attachments=files)
        return replace(
            inbound,
            quote=whole_text(quoted),
            quote_author=name_of(author),
            quote_sender=author.get("id", "") if from_a_person(quoted) else "",
            quote_attachments=attachments_of({"channel_id": message["channel_id"]} | quoted),
            quote_is_ours=author.get("id") in (me, inbound.sender) and not embeds_of(quoted),
        )

    async def _without_bot_name(self, message: JsonObject, channel: Channel) -> tuple[str, bool]:
        """Return the content without the bot's name, and whether it had that name."""
        me, text = self._channels.bot_id, message["content"]
        if message.get("message_snapshots") and not text:  # any mention is the forwarded author's
            return "", False
        names = [f"!?{me}"] if me in [user["id"] for user in message.get("mentions", ())] else []
        if channel.guild and (roles := message.get("mention_roles")):
            own = await self._channels.own_role(channel.guild)
            names += [f"&{own}"] if own in roles else []
        if names:
            text = re.sub(f"<@({'|'.join(names)})> ?", "", text).strip()
        return text, bool(names)


def role_of(settings: Settings, channel: Channel, member: JsonObject) -> Role | None:
    """Return "guest" for a member who holds one of `allowed_roles`."""
    # A server's @everyone role has the server's id, and is not listed.
    held = [channel.guild, *member.get("roles", ())] if member else []
    return "guest" if any(role in settings.allowed_roles for role in held) else None
