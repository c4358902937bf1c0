"""The little that Sluice needs to know of channels and servers, asked for when it is missing."""

from collections import OrderedDict
from typing import NamedTuple, TypeVar

from adapters.discord.rest import Rest
from adapters.remote import Json
from adapters.types import Place

T = TypeVar("T")

DIRECT = 1
THREADS = (10, 11, 12)
REMEMBERED = 10_000


class Channel(NamedTuple):
    place: Place
    guild: str = ""
    ours: bool = False  # a thread that the bot opened


class Directory:
    def __init__(self, rest: Rest) -> None:
        self.me = ""
        self._rest = rest
        self._channels: OrderedDict[str, Channel] = OrderedDict()
        self._own_roles: OrderedDict[str, str] = OrderedDict()

    def note_guild(self, guild: Json) -> None:
        for channel in (*guild.get("channels", ()), *guild.get("threads", ())):
            self.note_channel(channel | {"guild_id": guild["id"]})
        self._note_roles(guild["id"], guild.get("roles", []))

    def note_channel(self, data: Json) -> Channel:
        guild = data.get("guild_id", "")
        if data["type"] in THREADS:
            place = Place(data["parent_id"], data["id"], private=False)
        else:
            place = Place(data["id"], private=data["type"] == DIRECT)
        channel = Channel(place, guild, bool(place.thread) and data.get("owner_id") == self.me)
        return _remember(self._channels, data["id"], channel)

    def note_origin(self, event: Json) -> None:
        """A live event names its server, so one that names none is in a direct chat."""
        if "guild_id" not in event:
            self.note_channel({"id": event["channel_id"], "type": DIRECT})

    async def channel(self, channel: str) -> Channel:
        if known := self._channels.get(channel):
            return known
        data = await self._rest.attempt("GET", f"/channels/{channel}")
        return self.note_channel(data) if data else Channel(Place(channel, private=False))

    async def own_role(self, guild: str) -> str:
        """The role that Discord made for the bot. It has the bot's name, so people mention it."""
        if guild not in self._own_roles:
            self._note_roles(guild, await self._rest.attempt("GET", f"/guilds/{guild}/roles") or [])
        return self._own_roles[guild]

    async def member(self, guild: str, user: str) -> Json:
        """Empty if the user has left. Never remembered, since roles are taken away."""
        return await self._rest.attempt("GET", f"/guilds/{guild}/members/{user}") or {}

    def _note_roles(self, guild: str, roles: list[Json]) -> None:
        own = (role["id"] for role in roles if role.get("tags", {}).get("bot_id") == self.me)
        _remember(self._own_roles, guild, next(own, ""))


def _remember(cache: OrderedDict[str, T], key: str, value: T) -> T:
    cache[key] = value
    cache.move_to_end(key)
    if len(cache) > REMEMBERED:
        cache.popitem(last=False)
    return value
