"""A Bot API on loopback that refuses what Telegram refuses."""

import asyncio
import contextlib
import itertools
import math
import re
import time
from collections import defaultdict

import aiohttp
from aiohttp import web

from tests.fakes import service
from tests.fakes.chat import ChatMessage, FakePlatform, Request
from tests.fakes.telegram_rules import Refusal, check_buttons, check_text, units

BOT = {"id": 7000001, "is_bot": True, "first_name": "Sluice", "username": "sluice_test_bot"}
KINDS = {
    "sendMessage": "send",
    "editMessageText": "edit",
    "sendMessageDraft": "draft",
    "deleteMessage": "delete",
    "sendChatAction": "typing",
    "setMessageReaction": "react",
    "sendDocument": "file",
    "sendPhoto": "file",
}
REACTIONS = {"👍", "👎", "🔥", "🤔", "👌", "👀"}  # some of those that a bot may use


def person(user):
    return {"id": user, "is_bot": False, "first_name": f"User{user}"}


class FakeTelegram(FakePlatform):
    """A thread is a forum topic. `say` returns the message's id, which `reply_to` takes."""

    name = "telegram"
    group = -1001000000001
    token = f"{BOT['id']}:" + "fake-" * 7

    def __init__(self):
        super().__init__()
        self.pending = []  # updates that the bot has not confirmed
        self.update_ids = itertools.count(1)
        self.drafts = True
        self.privacy_mode = False  # as getMe reports it
        self.blocked = set()  # chats
        self.migrated = {}  # a group's old id to its new one
        self.closed_threads = set()
        self.commands = []
        self.unanswered = set()  # presses whose button still spins
        self.webhook = {}
        self.message_ids = itertools.count(1000)
        self._history = defaultdict(dict)
        self._formats = {}
        self._files = {}
        self._buckets = service.Buckets()
        self._poller = asyncio.Event()
        self._webhook_error = {}
        self._pusher = None

    def settings(self, url):
        return {"token": self.token, "base_url": url}

    def routes(self):
        return [
            web.route("*", "/bot{token}/{method}", self._handle),
            web.get(f"/file/bot{self.token}/files/{{id}}", self._download),
        ]

    async def say(
        self, user, text, *, chat=None, thread=None, mention=False, reply_to=None, file=None, **more
    ):
        """`more` adds fields to the message, such as `media_group_id` or `sticker`."""
        chat = chat or user
        text = f"@{BOT['username']} {text}".strip() if mention else text
        message = self._message(chat, next(self.message_ids), thread) | {"from": person(user)}
        entities = [
            {
                "type": "mention" if match[0][0] == "@" else "bot_command",
                "offset": units(text[: match.start()]),
                "length": units(match[0]),
            }
            for match in re.finditer(r"(?<!\S)(/\w+(@\w+)?|@\w+)(?![\w/])", text, re.ASCII)
        ]
        if file:
            message |= self._attach(*file) | {"caption": text, "caption_entities": entities}
        elif text:
            message |= {"text": text, "entities": entities}
        self._history[chat][message["message_id"]] = message | more
        if reply_to:
            message["reply_to_message"] = self._history[chat][reply_to]
            message.setdefault("message_thread_id", reply_to)
        elif thread:
            root = {"from": BOT, "forum_topic_created": {"name": "Topic", "icon_color": 0}}
            message["reply_to_message"] = self._message(chat, thread, thread) | root
        self.push({"message": message | more})
        return message["message_id"]

    async def press(self, user, chat, label):
        """Press the newest button with this label."""
        message = [m for m in self.chats[chat].messages.values() if label in m.buttons][-1]
        query = {
            "id": str(next(self.message_ids)),
            "from": person(user),
            "chat_instance": str(chat),
        }
        query |= {"message": self._history[chat][message.id], "data": message.buttons[label]}
        self.unanswered.add(query["id"])
        self.push({"callback_query": query})

    def stored(self, chat, message):
        """A message as the API shows it."""
        return self._history[chat][message]

    def push(self, update):
        self.pending.append({"update_id": next(self.update_ids)} | update)
        self._poller.set()
        self._start_pushing()

    def _message(self, chat, message_id, thread):
        where = {"id": chat, "type": "private" if chat > 0 else "supergroup"}
        topic = {"message_thread_id": thread, "is_topic_message": True} if thread else {}
        return {"message_id": message_id, "date": int(time.time()), "chat": where} | topic

    def _attach(self, name, mime, data):
        file_id = f"file{next(self.message_ids)}"
        self._files[file_id] = data
        file = {"file_id": file_id, "file_unique_id": file_id, "file_size": len(data)}
        if mime == "image/jpeg":
            thumbnail = {"file_id": "thumbnail", "width": 90, "height": 90}
            return {"photo": [file | thumbnail, file | {"width": 800, "height": 800}]}
        if mime == "audio/ogg":
            return {"voice": file | {"mime_type": mime, "duration": 1}}
        return {"document": file | {"mime_type": mime, "file_name": name}}

    async def _download(self, http):
        async def perform():
            return web.Response(body=self._files[http.match_info["id"]])

        request = Request("download", None, {}, http.path)
        return await service.answer(self, http, request, perform, self._fail)

    async def _handle(self, http):
        method = http.match_info["method"]
        params, uploads, raw = await service.read(http)
        chat = int(params["chat_id"]) if "chat_id" in params else None
        request = Request(KINDS.get(method, method), chat, params, raw)

        async def perform():
            try:
                if http.match_info["token"] != self.token:
                    raise Refusal("Unauthorized", 401, fair=True)
                if method == "getUpdates":
                    result = await self._poll(params)
                elif method in KINDS:
                    self._admit(request)
                    result = self._write(request, uploads)
                else:
                    result = self._manage(method, params)
            except Refusal as refusal:
                if not refusal.fair:
                    self.refused.append(f"{method}: {refusal}")
                return refusal.response()
            return web.json_response({"ok": True, "result": result})

        return await service.answer(self, http, request, perform, self._fail)

    @staticmethod
    def _fail(fault):
        if fault.retry_after is None:
            return Refusal(fault.text, fault.status).response()
        seconds = math.ceil(fault.retry_after)
        return Refusal("Too Many Requests", 429, retry_after=seconds).response()

    def _admit(self, request):
        chat, thread = request.chat, int(request.params.get("message_thread_id", 0))
        if request.kind == "draft" and not self.drafts:
            raise Refusal("Not Found", 404, fair=True)
        if chat in self.blocked:
            raise Refusal("Forbidden: bot was blocked by the user", 403, fair=True)
        if moved := self.migrated.get(chat):
            raise Refusal("group chat was upgraded", fair=True, migrate_to_chat_id=moved)
        limits = [(("typing", chat), 1.2, 4)] * (request.kind in ("typing", "draft"))  # 40 in 30 s
        if request.kind != "typing":
            if thread == 1 or thread in self.closed_threads:
                raise Refusal("message thread not found", fair=thread != 1)
            limits += [("bot", 30, 30), (chat, 1, 3)] + [(("group", chat), 1 / 3, 20)] * (chat < 0)
        if self.enforce_rates and (wait := self._buckets.take(*limits)):
            raise Refusal("Too Many Requests", 429, retry_after=math.ceil(wait))

    def _write(self, request, uploads):
        params, chat = request.params, self.chats[request.chat]
        thread = int(params.get("message_thread_id", 0)) or None
        known = chat.messages.get(int(params.get("message_id", 0)))
        match request.kind:
            case "send":
                return self._show(request, ChatMessage(next(self.message_ids), "", thread))
            case "edit" | "delete" if not known:
                raise Refusal(f"message to {request.kind} not found", fair=True)
            case "edit":
                return self._show(request, known)
            case "delete":
                del chat.messages[known.id]
            case "draft" if request.chat < 0 or not int(params.get("draft_id", 0)):
                raise Refusal("TEXTDRAFT_PEER_INVALID")
            case "draft":
                chat.shown.append(check_text(params))
                chat.drafts[int(params["draft_id"])] = chat.shown[-1]
            case "react":
                self._react(request.chat, int(params["message_id"]), *params["reaction"])
            case "file":
                [(field, (name, data))] = uploads.items()
                if not 0 < len(data) <= 50 * 2**20:
                    raise Refusal("file must be non-empty and at most 50 MB")
                if field == "photo" and not data.startswith((b"\x89PNG", b"\xff\xd8")):
                    raise Refusal("IMAGE_PROCESS_FAILED", fair=True)
                sent = ChatMessage(next(self.message_ids), "", thread, file=(name, data))
                chat.messages[sent.id] = sent
                return self._message(request.chat, sent.id, thread)
        return True

    def _react(self, chat, message, reaction):
        if reaction.get("type") != "emoji" or reaction.get("emoji") not in REACTIONS:
            raise Refusal("REACTION_INVALID")
        if message not in self._history[chat]:
            raise Refusal("message to react not found")
        self.chats[chat].reactions[message] = reaction["emoji"]

    def _show(self, request, message):
        text, buttons = check_text(request.params), check_buttons(request.params)
        look = (text.strip(), request.params.get("entities"), buttons)
        if self._formats.get(message.id) == look:
            raise Refusal("message is not modified", fair=True)
        self._formats[message.id] = look
        message.text, message.buttons = text, buttons
        self.chats[request.chat].messages[message.id] = message
        self.chats[request.chat].shown.append(text)
        sent = self._message(request.chat, message.id, message.thread) | {"from": BOT, "text": text}
        self._history[request.chat][message.id] = sent
        return sent

    def _manage(self, method, params):
        match method:
            case "getMe":
                return BOT | {"can_read_all_group_messages": not self.privacy_mode}
            case "getFile":
                return self._describe(params["file_id"])
            case "setMyCommands":
                names = [command["command"] for command in params["commands"]]
                if len(names) > 100 or not all(re.fullmatch(r"[a-z0-9_]{1,32}", n) for n in names):
                    raise Refusal("BOT_COMMAND_INVALID")
                self.commands = names
            case "answerCallbackQuery":
                self.unanswered.discard(params["callback_query_id"])
            case "setWebhook" | "deleteWebhook":
                self.webhook = params if method == "setWebhook" else {}
                self.connected = self.connected or bool(self.webhook)
                if params.get("drop_pending_updates"):
                    self.pending.clear()
                self._start_pushing()
            case "getWebhookInfo":
                info = {"url": self.webhook.get("url", ""), **self._webhook_error}
                return info | {"pending_update_count": len(self.pending)}
            case _:
                raise Refusal("Not Found", 404)
        return True

    def _describe(self, file_id):
        if file_id not in self._files:
            raise Refusal("invalid file_id")
        if (size := len(self._files[file_id])) > 20 * 2**20:
            raise Refusal("file is too big")
        return {"file_id": file_id, "file_size": size, "file_path": f"files/{file_id}"}

    async def _poll(self, params):
        if self.webhook:
            raise Refusal("Conflict: can't use getUpdates while webhook is active", 409, fair=True)
        self.connected = True
        self.pending = [u for u in self.pending if u["update_id"] >= int(params.get("offset", 0))]
        self._poller.set()
        mine = self._poller = asyncio.Event()
        if not self.pending:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(mine.wait(), min(float(params.get("timeout", 0)), 50))
        if self._poller is not mine:
            raise Refusal("Conflict: terminated by other getUpdates request", 409, fair=True)
        return self.pending[:100]

    def _start_pushing(self):
        if self.webhook and self.pending and (self._pusher is None or self._pusher.done()):
            self._pusher = asyncio.create_task(self._push_to_webhook())

    async def _push_to_webhook(self):
        while self.webhook and self.pending:
            headers = {"X-Telegram-Bot-Api-Secret-Token": self.webhook.get("secret_token", "")}
            try:
                async with aiohttp.request(
                    "POST", self.webhook["url"], json=self.pending[0], headers=headers
                ) as response:
                    response.raise_for_status()
                del self.pending[0]
            except aiohttp.ClientError as error:
                reason = type(error).__name__
                self._webhook_error = {"last_error_date": time.time(), "last_error_message": reason}
                await asyncio.sleep(0.05)
