"""Discord's REST API and CDN on loopback, refusing what Discord refuses."""

import json
import re
import time
from collections import defaultdict
from datetime import UTC, datetime

from aiohttp import web

from tests.fakes import service
from tests.fakes.chat import FakePlatform, Message, Request
from tests.fakes.discord_socket import Socket

BOT, GUILD, BOT_ROLE = 800000000000000001, 800000000000000002, 800000000000000003
EPOCH_MS = 1420070400000
LOADING = 1 << 7
KINDS = {
    r"POST channels/\d+/messages": "send",
    r"PATCH channels/\d+/messages/\d+": "edit",
    r"DELETE channels/\d+/messages/\d+": "delete",
    r"POST channels/\d+/typing": "typing",
    r"PUT channels/\d+/messages/\d+/reactions/[^/]+/@me": "react",
    r"GET channels/\d+/messages": "history",
    r"POST channels/\d+/messages/\d+/threads": "thread",
    r"POST interactions/.*": "defer",
    r"PATCH webhooks/.*": "send",
    r"DELETE webhooks/.*": "delete",
}
NO_PROFILE = {"avatar": None, "discriminator": "0"}


class Refusal(Exception):
    """`fair` marks one that a correct client cannot foresee, which stays out of `refused`."""

    def __init__(self, status, code, text, *, fair=False, **more):
        super().__init__(text)
        self.status, self.fair, self.body = status, fair, {"code": code, "message": text} | more


def respond(status, body):
    if body is None:
        return web.Response(status=204)
    # From bytes, since text would gain a charset, which the client library cannot read past.
    encoded = json.dumps(body).encode()
    response = web.Response(body=encoded, status=status, content_type="application/json")
    response.headers["Via"] = "1.1 proxy"  # what tells a rate limit from a block at the edge
    return response


def person(user):
    return {"id": str(user), "username": f"User{user}", "bot": user == BOT, **NO_PROFILE}


def as_read(content):
    """A backslash before punctuation does not show, except in code."""
    pieces = re.split(r"(```.*?```|(?<!\\)``.+?``|(?<!\\)`[^`]+`)", content, flags=re.S)
    pieces[::2] = [re.sub(r"\\([^0-9A-Za-z\s])", r"\1", piece) for piece in pieces[::2]]
    return "".join(pieces)


def check_body(params, uploads):
    content = params.get("content") or ""
    keys = [key for row in params.get("components", []) for key in row["components"]]
    if not content.strip() and not uploads:
        raise Refusal(400, 50006, "Cannot send an empty message")
    if any(len(data) > 10 * 2**20 for _, data in uploads.values()):
        raise Refusal(413, 40005, "Request entity too large")
    if (
        len(content.encode("utf-16-le")) > 2 * 2000
        or len(str(params.get("nonce", ""))) > 25
        or any(len(row["components"]) > 5 for row in params.get("components", []))
        or any(len(key["label"]) > 80 or len(key["custom_id"]) > 100 for key in keys)
        or len({key["custom_id"] for key in keys}) < len(keys)
    ):
        raise Refusal(400, 50035, "Invalid Form Body")
    return content, {key["label"]: key["custom_id"] for key in keys}


class FakeDiscord(FakePlatform):
    """`say` returns the message's id, which `reply_to` takes.

    Any `chat` but the user's own is a channel of one server. What the bot writes in a thread is
    in the parent's `chats` entry, with `thread` set.
    """

    name = "discord"
    group = 800000000000000010
    token = "fake-discord-" + "token." * 4

    def __init__(self):
        super().__init__()
        self.socket = Socket(self)
        self.content_intent = True
        self.sessions_left = 1000
        self.roles = defaultdict(list)  # of each user
        self.blocked = set()  # chats
        self.closed_threads = set()
        self.threads = {}  # by id
        self.group_dms = set()  # chats
        self.commands = []
        self.unanswered = set()  # interactions not acknowledged, or still "thinking"
        self.pings = []  # sends and edits that let their text notify people
        self.link_version = 0  # raise it to expire every attachment's link
        self._channels = {self.group}
        self._history = defaultdict(dict)
        self._nonces = {}
        self._interactions = {}
        self._files = {}
        self._buckets = service.Buckets()
        self._last_id = 0
        self._url = ""

    def settings(self, url):
        self._url = url
        return {"token": self.token, "base_url": f"{url}/api/v10"}

    def routes(self):
        return [
            web.get("/socket", self.socket.serve),
            web.get("/attachments/{id}", self._download),
            web.route("*", "/api/v10/{path:.*}", self._handle),
        ]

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

    async def _download(self, http):
        async def perform():
            if "Authorization" in http.headers:
                self.refused.append("the token was sent to the CDN")
            if int(http.query["ex"]) != self.link_version:
                return web.Response(status=404, text="This content is no longer available.")
            return web.Response(body=self._files[http.match_info["id"]])

        request = Request("download", None, {}, http.path)
        return await service.answer(self, http, request, perform, self._fail)

    async def _handle(self, http):
        params, uploads, raw = await service.read(http)
        params = json.loads(params["payload_json"]) if uploads else params
        name, path = f"{http.method} {http.match_info['path']}", http.match_info["path"].split("/")
        kind = next((kind for route, kind in KINDS.items() if re.fullmatch(route, name)), name)
        interaction = self._interactions.get("".join(path[2:3]), {})
        channel = int(path[1]) if path[0] == "channels" else interaction.get("channel")
        request = Request("file" if uploads else kind, self._chat_of(channel or 0), params, raw)
        request.chat = request.chat or None

        async def perform():
            try:
                if path[0] in ("interactions", "webhooks"):
                    return respond(200, self._follow_up(http.method, path, params))
                if http.headers.get("Authorization") != f"Bot {self.token}":
                    raise Refusal(401, 0, "401: Unauthorized", fair=True)
                if not channel:
                    return respond(200, self._manage(http.method, path, params))
                self._admit(request, channel)
                return respond(200, await self._act(request, channel, path[2:], uploads))
            except Refusal as refusal:
                if not refusal.fair:
                    self.refused.append(f"{name}: {refusal}")
                return respond(refusal.status, refusal.body)

        return await service.answer(self, http, request, perform, self._fail)

    @staticmethod
    def _fail(fault):
        if fault.retry_after is None:
            return respond(fault.status, {"code": 0, "message": fault.text})
        return respond(429, {"message": "Rate limited", "retry_after": fault.retry_after})

    def _admit(self, request, channel):
        if request.chat in self.blocked and "guild_id" in self._channel(channel):
            raise Refusal(403, 50001, "Missing Access", fair=True)
        if request.chat in self.blocked and not request.kind.startswith("GET"):
            raise Refusal(403, 50007, "Cannot send messages to this user", fair=True)
        if channel in self.closed_threads:
            raise Refusal(404, 10003, "Unknown Channel", fair=True)
        rationed = self.enforce_rates and request.kind in ("send", "edit", "delete", "file")
        if rationed and (wait := self._buckets.take(("bot", 50, 50), (channel, 1, 5))):
            raise Refusal(429, 0, "You are being rate limited.", retry_after=wait)
        reacts = self.enforce_rates and request.kind == "react"
        if reacts and (wait := self._buckets.take(("bot", 50, 50), (("react", channel), 4, 1))):
            raise Refusal(429, 0, "You are being rate limited.", retry_after=wait)

    async def _act(self, request, channel, path, uploads):
        params, history = request.params, self._history[channel]
        known = history.get(int(path[1])) if len(path) > 1 else {}
        deleted = known and known["author"]["id"] == str(BOT) and not self._stands(known)
        if known is None or deleted:
            raise Refusal(404, 10008, "Unknown Message", fair=True)
        match request.kind:
            case "send" | "file":
                return await self._create(channel, params, uploads)
            case "edit":
                return self._show(known, params, {})
            case "delete":
                del self.chats[request.chat].messages[int(known["id"])]
            case "react" if path[3].isascii():
                raise Refusal(400, 10014, "Unknown Emoji")
            case "react":
                self.chats[request.chat].reactions[int(known["id"])] = path[3]
            case "history":
                newer = [m for id, m in history.items() if id > int(params.get("after", 0))]
                return [self._linked(m) for m in newer[: min(int(params["limit"]), 100)]][::-1]
            case "thread":
                return await self._open_thread(channel, int(known["id"]), params["name"])
            case kind if kind.startswith("GET"):
                return self._linked(known) if known else self._channel(channel)
        return None

    def _stands(self, message):
        return int(message["id"]) in self.chats[self._chat_of(int(message["channel_id"]))].messages

    async def _create(self, channel, params, uploads):
        check_body(params, uploads)
        nonce = params.get("nonce")
        if params.get("enforce_nonce") and nonce in self._nonces:
            return self._nonces[nonce]
        message = self._nonces[nonce] = self._show(self._message(channel, BOT, ""), params, uploads)
        await self.socket.dispatch("MESSAGE_CREATE", message | self._origin(channel, BOT))
        return message

    def _show(self, message, params, uploads):
        content, buttons = check_body(params, uploads)
        if params.get("allowed_mentions", {}).get("parse") != []:
            self.pings.append(content)
        message |= {"content": content.strip(), "flags": params.get("flags", 0)}
        message["components"] = params.get("components", message.get("components", []))
        id, channel = int(message["id"]), int(message["channel_id"])
        chat, thread = self.chats[self._chat_of(channel)], self.threads.get(channel) and channel
        file = next(iter(uploads.values()), None)
        chat.messages[id] = Message(id, as_read(content), thread, buttons, file)
        if content:
            chat.shown.append(as_read(content))
        self._history[channel][id] = message
        return message

    async def _open_thread(self, channel, message, name):
        if message in self.threads:
            raise Refusal(400, 160004, "A thread has already been created", fair=True)
        if channel not in self._channels or not 1 <= len(name) <= 100:
            raise Refusal(400, 50035, "Invalid Form Body")
        thread = self._add_thread(message, channel, BOT, name)
        await self.socket.dispatch("THREAD_CREATE", thread)
        return thread

    def _follow_up(self, verb, path, params):
        token, interaction = path[2], self._interactions[path[2]]
        age = time.monotonic() - interaction["at"]
        if path[0] == "interactions":
            if age > 3 or "original" in interaction:
                raise Refusal(404, 10062, "Unknown interaction")
            thinking = self._message(interaction["channel"], BOT, "") | {"flags": LOADING}
            interaction["original"] = thinking if params["type"] == 5 else None
        elif age > 15 * 60:
            raise Refusal(401, 50027, "Invalid Webhook Token", fair=True)
        elif not interaction.get("original"):
            raise Refusal(404, 10015, "Unknown Webhook", fair=True)
        elif verb == "PATCH":
            self._show(interaction["original"], params, {})
        elif verb == "DELETE":
            chat = self.chats[self._chat_of(interaction["channel"])]
            chat.messages.pop(int(interaction["original"]["id"]), None)
            interaction["original"] = None
        if not (interaction["original"] or {}).get("flags", 0) & LOADING:
            self.unanswered.discard(token)
        return interaction["original"] if verb in ("GET", "PATCH") else None

    def _manage(self, verb, path, params):
        match verb, *path:
            case "GET", "users", "@me":
                return person(BOT)
            case "POST", "users", "@me", "channels":
                return self._channel(int(params["recipient_id"]))
            case "GET", "oauth2", "applications", "@me":
                texts = dict.fromkeys(("description", "verify_key", "icon"), "")
                rules = dict.fromkeys(("bot_public", "bot_require_code_grant"), False)
                about = {"id": str(BOT), "name": "Sluice", "flags": self.content_intent << 19}
                return about | texts | rules | {"owner": person(1)}
            case "GET", "gateway", "bot":
                limit = {"total": 1000, "remaining": self.sessions_left, "reset_after": 3600_000}
                url = self._url.replace("http", "ws", 1) + "/socket"
                return {"url": url, "shards": 1, "session_start_limit": limit}
            case "GET", "guilds", _, "members", user:
                return self._member(int(user))
            case "GET", "guilds", _, "roles":
                return dict(self.greeting())["GUILD_CREATE"]["roles"]
            case "PUT", "applications", _, "commands":
                for part in (*params, *(o for command in params for o in command["options"])):
                    named = re.fullmatch(r"[a-z0-9_-]{1,32}", part["name"])
                    if not named or not 1 <= len(part["description"]) <= 100:
                        raise Refusal(400, 50035, "Invalid Form Body")
                self.commands = [command["name"] for command in params]
                return params
        raise Refusal(404, 0, "404: Not Found")
