"""Discord's REST API and CDN on loopback, refusing what Discord refuses."""

import json
import re
import time

from aiohttp import web

from tests.fakes import service
from tests.fakes.chat import ChatMessage, Request
from tests.fakes.discord_guild import BOT, Guild, person
from tests.fakes.discord_rules import Refusal, as_read, check_body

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


def respond(status, body):
    if body is None:
        return web.Response(status=204)
    # From bytes, since text would gain a charset, which the client library cannot read past.
    encoded = json.dumps(body).encode()
    response = web.Response(body=encoded, status=status, content_type="application/json")
    response.headers["Via"] = "1.1 proxy"  # what tells a rate limit from a block at the edge
    return response


class FakeDiscord(Guild):
    name = "discord"
    token = "fake-discord-" + "token." * 4

    def __init__(self):
        super().__init__()
        self.content_intent = True
        self.sessions_left = 1000
        self.blocked = set()  # chats
        self.closed_threads = set()
        self.commands = []
        self.pings = []  # sends and edits that let their text notify people
        self._nonces = {}
        self._buckets = service.Buckets()

    def settings(self, url):
        self._url = url
        return {"token": self.token, "base_url": f"{url}/api/v10"}

    def routes(self):
        return [
            web.get("/socket", self.socket.serve),
            web.get("/attachments/{id}", self._download),
            web.route("*", "/api/v10/{path:.*}", self._handle),
        ]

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
        chat.messages[id] = ChatMessage(id, as_read(content), thread, buttons, file)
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
