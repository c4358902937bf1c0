"""The fake Discord's channels, and what its users do there."""

import re
import time
from collections import defaultdict
from datetime import UTC, datetime

from tests.fakes.chat import FakePlatform
from tests.fakes.discord_socket import Socket

BOT, GUILD, BOT_ROLE = 800000000000000001, 800000000000000002, 800000000000000003
EPOCH_MS = 1420070400000
NO_PROFILE = {"avatar": None, "discriminator": "0"}


def person(user):
    return {"id": str(user), "username": f"User{user}", "bot": user == BOT, **NO_PROFILE}


class Guild(FakePlatform):
    """`say` returns the message's id, which `reply_to` takes.

    Any `chat` but the user's own is a channel of one server. What the bot writes in a thread is
    in the parent's `chats` entry, with `thread` set.
    """

    group = 800000000000000010

    def __init__(self):
        super().__init__()
        self.socket = Socket(self)
        self.roles = defaultdict(list)  # of each user
        self.threads = {}  # by id
        self.group_dms = set()  # chats
        self.unanswered = set()  # interactions not acknowledged, or still "thinking"
        self.link_version = 0  # raise it to expire every attachment's link
        self._channels = {self.group}
        self._history = defaultdict(dict)
        self._interactions = {}
        self._files = {}
        self._last_id = 0
        self._url = ""

    async def say(
        self, user, text, *, chat=None, thread=None, mention=False, reply_to=None, file=None, **more
    ):
        """`more` adds fields to the message. With no session, it only enters the history."""
        channel = self._enter(user, chat, thread)
        text = f"<@{BOT}> {text}".strip() if mention else text
        message = self._message(channel, user, text) | more
        if reply_to:
            quoted = self._linked(self._history[channel][reply_to])
            message |= {"type": 19, "referenced_message": quoted}
        if file:
            name, mime, data = file
            self._files[message["id"]] = data
            about = {"filename": name, "content_type": mime, "size": len(data)}
            message["attachments"] = [{"id": message["id"]} | about]
        self._history[channel][int(message["id"])] = message
        origin = self._origin(channel, user)
        await self.socket.dispatch("MESSAGE_CREATE", self._linked(message) | origin)
        return int(message["id"])

    async def press(self, user, chat, label):
        """Press the newest button with this label."""
        message = [m for m in self.chats[chat].messages.values() if label in m.buttons][-1]
        channel, data = message.thread or chat, {"custom_id": message.buttons[label]}
        event = {"type": 3, "message": self._history[channel][message.id]}
        await self._interact(user, channel, event | {"data": data | {"component_type": 2}})

    async def slash(self, user, name, arguments="", *, chat=None, thread=None):
        options = [{"type": 3, "name": "arguments", "value": arguments}] if arguments else []
        event = {"type": 2, "data": {"type": 1, "name": name, "options": options}}
        await self._interact(user, self._enter(user, chat, thread), event)

    def stored(self, channel, message):
        """A message as the API shows it."""
        return self._linked(self._history[channel][message])

    def greeting(self):
        """The events that open a session."""
        yield "READY", {"user": person(BOT), "guilds": [{"id": str(GUILD), "unavailable": True}]}
        own = {"id": str(BOT_ROLE), "managed": True, "tags": {"bot_id": str(BOT)}}
        places = {"channels": [self._channel(self.group)], "threads": list(self.threads.values())}
        yield "GUILD_CREATE", {"id": str(GUILD), "roles": [{"id": str(GUILD)}, own]} | places

    def _next_id(self):
        self._last_id = max(self._last_id + 1, int(time.time() * 1000 - EPOCH_MS) << 22)
        return self._last_id

    def _enter(self, user, chat, thread):
        if chat not in (None, user):
            self._channels.add(chat)
        if thread and thread not in self.threads:
            self._add_thread(thread, chat or user, user, "Thread")
        return thread or chat or user

    def _add_thread(self, thread, parent, owner, name):
        ids = {"id": thread, "guild_id": GUILD, "parent_id": parent, "owner_id": owner}
        self.threads[thread] = {key: str(id) for key, id in ids.items()}
        self.threads[thread] |= {"type": 11, "name": name}
        return self.threads[thread]

    def _channel(self, channel):
        if channel in self.group_dms:
            return {"id": str(channel), "type": 3}
        if channel in self._channels:
            return {"id": str(channel), "type": 0, "guild_id": str(GUILD)}
        return self.threads.get(channel) or {"id": str(channel), "type": 1}

    def _chat_of(self, channel):
        return int(self._channel(channel).get("parent_id", channel))

    def _origin(self, channel, user):
        """What live events in a server have, and history lacks."""
        if "guild_id" not in self._channel(channel):
            return {}
        return {"guild_id": str(GUILD), "member": self._member(user)}

    def _member(self, user):
        return {"user": person(user), "roles": [str(role) for role in self.roles[user]]}

    def _message(self, channel, author, text):
        return {
            "id": str(self._next_id()),
            "type": 0,
            "channel_id": str(channel),
            "author": person(author),
            "content": text,
            "timestamp": datetime.now(UTC).isoformat(),
            "mentions": [person(int(user)) for user in re.findall(r"<@!?(\d+)>", text)],
            "mention_roles": re.findall(r"<@&(\d+)>", text),
            "attachments": [],
            "flags": 0,
        }

    def _linked(self, message):
        url = f"{self._url}/attachments/{message['id']}?ex={self.link_version}"
        return message | {"attachments": [a | {"url": url} for a in message["attachments"]]}

    async def _interact(self, user, channel, event):
        id = self._next_id()
        event |= {"id": str(id), "token": f"interaction{id}", "channel_id": str(channel)}
        self._interactions[event["token"]] = {"channel": channel, "at": time.monotonic()}
        self.unanswered.add(event["token"])
        origin = self._origin(channel, user) or {"user": person(user)}
        await self.socket.dispatch("INTERACTION_CREATE", event | origin)
