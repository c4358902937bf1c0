"""Caches the little that Sluice needs to know of Discord's channels and servers."""

from typing import NamedTuple

from adapters.discord.rest import RestClient
from adapters.payloads import BoundedDict, JsonObject
from adapters.types import Place

DIRECT, GROUP_DIRECT = 1, 3
OTHERS_CHAT = 2  # the context of an interaction in a private channel that is not the bot's own
THREADS = (10, 11, 12)
CACHE_SIZE = 10_000


class Channel(NamedTuple):
    """A channel or thread. `guild` is empty for a direct chat or a group DM."""

    place: Place
    guild: str = ""
    opened_by_bot: bool = False  # a thread that the bot opened


class ChannelCache:
    """Learns from events, and asks Discord for what it has not seen."""

    def __init__(self, rest: RestClient) -> None:
        self.bot_id = ""
        self._rest = rest
        self._channels = BoundedDict[str, Channel](CACHE_SIZE)
        self._own_roles = BoundedDict[str, str](CACHE_SIZE)

    def remember_guild(self, guild: JsonObject) -> None:
        for channel in (*guild.get("channels", ()), *guild.get("threads", ())):
            self.remember_channel(channel | {"guild_id": guild["id"]})
        self._remember_roles(guild["id"], guild.get("roles", []))

    def remember_channel(self, data: JsonObject) -> Channel:
        guild = data.get("guild_id", "")
        if data["type"] in THREADS:
            place = Place(data["parent_id"], data["id"], private=False)
        else:
            place = Place(data["id"], private=data["type"] == DIRECT)
        channel = Channel(place, guild, bool(place.thread) and data.get("owner_id") == self.bot_id)
        self._channels[data["id"]] = channel
        return channel

    def remember_origin(self, event: JsonObject) -> None:
        """Remember the type of a live event's channel outside a server, if the event tells it.

        Having no server does not make a chat private: it may be a group DM.
        """
        kind = event.get("channel_type", event.get("channel", {}).get("type"))
        if event.get("context") == OTHERS_CHAT:
            kind = GROUP_DIRECT
        if "guild_id" not in event and kind in (DIRECT, GROUP_DIRECT):
            self.remember_channel({"id": event["channel_id"], "type": kind})

    async def channel(self, channel: str) -> Channel:
        if known := self._channels.get(channel):
            return known
        data = await self._rest.call_or_none("GET", f"/channels/{channel}")
        return self.remember_channel(data) if data else Channel(Place(channel, private=False))

    async def message(self, reference: JsonObject) -> JsonObject:
        """Fetch the message that a reference names, or {} if it is gone or out of the bot's sight.

        A channel that the bot does not know is not tried, since Discord counts refusals against it.
        """
        channel, message = reference.get("channel_id"), reference.get("message_id")
        if not message or channel not in self._channels:
            return {}
        return await self._rest.call_or_none("GET", f"/channels/{channel}/messages/{message}") or {}

    async def own_role(self, guild: str) -> str:
        """Return the role that Discord made for the bot, which people mention by mistake for it."""
        if guild not in self._own_roles:
            self._remember_roles(
                guild, await self._rest.call_or_none("GET", f"/guilds/{guild}/roles") or []
            )
        return self._own_roles[guild]

    async def member(self, guild: str, user: str) -> JsonObject:
        """Fetch a member, or {} if they have left. It is never cached, since roles are revoked."""
        return await self._rest.call_or_none("GET", f"/guilds/{guild}/members/{user}") or {}

    def _remember_roles(self, guild: str, roles: list[JsonObject]) -> None:
        own = (role["id"] for role in roles if role.get("tags", {}).get("bot_id") == self.bot_id)
        self._own_roles[guild] = next(own, "")
