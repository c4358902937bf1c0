"""Slack's Web API and file servers on loopback, refusing what Slack refuses."""

import asyncio
import json
import math
import time
from collections import defaultdict
from decimal import Decimal

from aiohttp import web

from tests.fakes import service
from tests.fakes import slack_rules as rules
from tests.fakes.chat import ChatMessage, Request
from tests.fakes.slack_rules import KINDS, METHODS, Refusal, is_true, require
from tests.fakes.slack_workspace import BOT, Workspace, id_of

NAMES = {
    "chat.postMessage": "send",
    "chat.update": "edit",
    "chat.delete": "delete",
    "files.completeUploadExternal": "file",
    "reactions.add": "react",
}
ALL_SCOPES = {"app_mentions:read"} | {
    scope.format(kind) for scope, _ in METHODS.values() if scope for kind in KINDS.values()
}
SIGN_IN = "<!DOCTYPE html><html><title>Slack</title>Sign in to your workspace</html>"


class FakeSlack(Workspace):
    """Each API method is the method here that has its name."""

    name = "slack"
    token = "xoxb-" + "1234-fake" * 4
    app_token = "xapp-" + "5678-fake" * 4

    def __init__(self):
        super().__init__()
        self.scopes = set(ALL_SCOPES)
        self.scopes_used = set()
        self.blocked = set()  # chats
        self.closed_threads = set()
        self.pings = []  # sends and edits that notified someone
        self.unfurled = []
        self.hidden = {}  # the addresses and languages behind each of the bot's messages
        self.moved = {}  # the files that redirect, and where to
        self.scan_seconds = 0  # from completing a file until its message appears
        self._buckets = service.Buckets()
        self._calls = defaultdict(list)

    def settings(self, url):
        self.url = url
        return {"token": self.token, "app_token": self.app_token, "base_url": f"{url}/slack/api"}

    def routes(self):
        return [
            web.get("/link", self.socket.serve),
            web.get("/files-pri/{id}", self._download),
            web.post("/upload/{id}", self._upload),
            web.route("*", "/slack/api/{method}", self._handle),
        ]

    async def _download(self, http):
        async def perform():
            is_ours = http.headers.get("Authorization") == f"Bearer {self.token}"
            if not (is_ours and "files:read" in self.scopes):
                return web.Response(text=SIGN_IN, content_type="text/html")
            if target := self.moved.get(http.match_info["id"]):
                return web.Response(status=302, headers={"Location": target})
            return web.Response(body=self.files[http.match_info["id"]][1])

        request = Request("download", None, {}, http.path)
        return await service.answer(self, http, request, perform, _error_page)

    async def _upload(self, http):
        data = await http.read()

        async def perform():
            self.files[http.match_info["id"]][1] = data
            return web.Response(text=f"OK - {len(data)}")

        request = Request("upload", None, {}, data.decode(errors="replace"))
        return await service.answer(self, http, request, perform, _error_page)

    async def _handle(self, http):
        method, (params, _, raw) = http.match_info["method"], await service.read(http)
        channel = params.get("channel") or params.get("channel_id") or ""
        chat = int(channel[1:]) if channel[1:].isdecimal() else None
        request = Request(NAMES.get(method, method), chat, params, raw)

        async def perform():
            headers = {"x-oauth-scopes": ",".join(self.scopes)}
            try:
                self._authorize(method, http.headers.get("Authorization"), chat, channel)
                self._ration(method, chat)
                answer = await getattr(self, method.replace(".", "_"))(chat, params)
                return web.json_response({"ok": True} | (answer or {}), headers=headers)
            except Refusal as refusal:
                if not refusal.fair:
                    self.refused.append(f"{method}: {refusal}")
                if refusal.wait:
                    return _too_many(refusal.wait)
                return web.json_response(refusal.body, headers=headers)

        return await service.answer(self, http, request, perform, self._fail)

    @staticmethod
    def _fail(fault):
        """A status below 500 stands for an error of the API's own, which `text` names."""
        if fault.retry_after is not None:
            return _too_many(fault.retry_after)
        if fault.status < 500:
            return web.json_response({"ok": False, "error": fault.text})
        return _error_page(fault)

    def _authorize(self, method, authorization, chat, channel):
        require(method in METHODS, "unknown_method")
        token = (authorization or "").removeprefix("Bearer ")
        require(token in (self.token, self.app_token), "invalid_auth", fair=True)
        is_right = (token == self.app_token) == (method == "apps.connections.open")
        require(is_right, "not_allowed_token_type", fair=True)
        if channel:
            is_known = chat in self.kinds and channel == self.channel(chat)
            require(is_known and chat not in self.blocked, "channel_not_found", fair=True)
        if (scope := METHODS[method][0]) and (channel or "{}" not in scope):
            self._need(scope.format(self.kinds.get(chat)))

    def _need(self, scope):
        self.scopes_used.add(scope)
        require(scope in self.scopes, "missing_scope", fair=True, needed=scope)

    def _ration(self, method, chat):
        if not self.enforce_rates:
            return
        now = time.monotonic()
        recent = [at for at in self._calls[method] if at > now - 60 + service.JITTER]
        wait = recent[0] + 60 - now if len(recent) >= METHODS[method][1] else 0
        if method == "chat.postMessage":
            wait = wait or self._buckets.take((chat, 1, 3))
        require(not wait, "ratelimited", wait=wait)
        self._calls[method] = [*recent, now]

    async def apps_connections_open(self, chat, params):
        return {"url": f"{self.url.replace('http', 'ws', 1)}/link?ticket={self.socket.ticket()}"}

    async def auth_test(self, chat, params):
        return {"user": "sluice", "user_id": BOT, "bot_id": "BBOT", "team": "Acme"}

    async def users_info(self, chat, params):
        name = "Sluice" if params["user"] == BOT else f"User{params['user'][1:]}"
        return {"user": {"id": params["user"], "profile": {"display_name": "", "real_name": name}}}

    async def users_conversations(self, chat, params):
        kinds = [KINDS[it] for it in params.get("types", "public_channel").split(",")]
        for kind in kinds:
            self._need(f"{kind}:read")
        found = [{"id": self.channel(it)} for it, kind in self.kinds.items() if kind in kinds]
        return _page("channels", found, params)

    async def conversations_open(self, chat, params):
        require(params["users"].startswith("U"), "user_not_found", fair=True)
        return {"channel": {"id": self.channel(int(params["users"][1:]))}}

    async def conversations_history(self, chat, params):
        listed = [
            it
            for it in reversed(self.history[chat].values())
            if it.get("thread_ts", it["ts"]) == it["ts"] or it.get("subtype") == "thread_broadcast"
        ]
        return _page("messages", _as_asked(listed, params), params)

    async def conversations_replies(self, chat, params):
        parent = self.history[chat].get(id_of(params["ts"]))
        require(parent, "thread_not_found", fair=True)
        replies = [it for it in self.history[chat].values() if it.get("thread_ts") == parent["ts"]]
        return _page("messages", [parent, *_as_asked(replies[1:], params)], params)

    async def chat_postMessage(self, chat, params):
        rules.read_message(params)
        self.unfurled += [params["text"]] if rules.unfurls(params) else []
        message = self._post(chat, params.get("thread_ts"), metadata=params.get("metadata"))
        await self.emit(chat, self._show(chat, message, params, is_edit=False))
        return {"channel": params["channel"], "ts": message["ts"]}

    async def chat_update(self, chat, params):
        message = self._show(chat, self._own(chat, params["ts"]), params, is_edit=True)
        await self.change(chat, id_of(message["ts"]), edited={"user": BOT, "ts": self.next_ts()})

    async def chat_delete(self, chat, params):
        message = id_of(self._own(chat, params["ts"])["ts"])
        del self.history[chat][message], self.chats[chat].messages[message]

    async def reactions_add(self, chat, params):
        message, reactions = id_of(params["timestamp"]), self.chats[chat].reactions
        require(params["name"] == "eyes", "invalid_name")
        require(message in self.history[chat], "message_not_found", fair=True)
        require(message not in reactions, "already_reacted", fair=True)
        reactions[message] = "👀"

    async def files_getUploadURLExternal(self, chat, params):
        require(int(params["length"]) > 0, "invalid_arguments", fair=True)
        file = self.add_file(params["filename"], "", b"")
        file["size"] = int(params["length"])
        return {"file_id": file["id"], "upload_url": f"{self.url}/upload/{file['id']}"}

    async def files_completeUploadExternal(self, chat, params):
        file, data = self.files[json.loads(params["files"])[0]["id"]]
        require(len(data) == file["size"] and "shares" not in file, "file_not_found")
        file["shares"] = {}

        def share():
            ts = self._post(chat, params.get("thread_ts"), files=[file])["ts"]
            thread = self.thread_number(params.get("thread_ts"))
            shown = ChatMessage(id_of(ts), "", thread, file=(file["name"], data))
            self.chats[chat].messages[shown.id] = shown
            file["shares"] = {"private": {params["channel_id"]: [{"ts": ts}]}}

        asyncio.get_running_loop().call_later(self.scan_seconds, share)

    async def files_info(self, chat, params):
        require(params["file"] in self.files, "file_not_found", fair=True)
        return {"file": self.files[params["file"]][0]}

    def _post(self, chat, thread_ts, **fields):
        is_open = self.thread_number(thread_ts) not in self.closed_threads
        require(is_open, "restricted_action_thread_locked", fair=True)
        parent = thread_ts and self.history[chat].get(id_of(thread_ts))
        return self.add(chat, {"user": BOT, "bot_id": "BBOT"} | fields, parent)

    def _own(self, chat, ts):
        message = self.history[chat].get(id_of(ts))
        require(message, "message_not_found", fair=True)
        require(message["user"] == BOT, "cant_update_message")
        require(id_of(ts) in self.chats[chat].messages, "message_not_found", fair=True)
        return message

    def _show(self, chat, message, params, is_edit):
        text, hidden, buttons = rules.read_message(params)
        self.pings += [text] if rules.notifies(params, is_edit) else []
        message |= {"text": params["text"], "blocks": params.get("blocks", [])}
        number = id_of(message["ts"])
        thread = self.thread_number("parent_user_id" in message and message["thread_ts"])
        self.chats[chat].messages[number] = ChatMessage(number, text, thread, buttons)
        self.chats[chat].shown.append(text)
        self.hidden[number] = hidden
        return message


def _error_page(fault):
    return web.Response(status=fault.status, text=fault.text, content_type="text/html")


def _too_many(seconds):
    headers = {"Retry-After": str(math.ceil(seconds))}
    return web.json_response({"ok": False, "error": "ratelimited"}, status=429, headers=headers)


def _as_asked(messages, params):
    newer = [it for it in messages if Decimal(it["ts"]) > Decimal(params.get("oldest", 0))]
    if is_true(params.get("include_all_metadata")):
        return newer
    return [{key: value for key, value in it.items() if key != "metadata"} for it in newer]


def _page(name, items, params):
    start, limit = int(params.get("cursor", 0)), int(params.get("limit", 100))
    require(limit < 1000, "invalid_limit")
    cursor = str(start + limit) if start + limit < len(items) else ""
    return {name: items[start : start + limit], "response_metadata": {"next_cursor": cursor}}
