"""The fake Slack's conversations, and what its users do there."""

import time
from collections import defaultdict

from tests.fakes.chat import FakePlatform
from tests.fakes.slack_rules import as_typed
from tests.fakes.slack_socket import Socket

BOT, BYSTANDER = "UBOT", 999


def ts_of(message):
    return f"{message // 10**6}.{message % 10**6:06}"


def id_of(ts):
    return int(ts.replace(".", ""))


class Workspace(FakePlatform):
    """Tests name things by number: user 1 is U1 with the direct chat D1, and channel 2 is C2.

    A message's number is its `ts` without the point. A `thread` is a message's number, or any
    other, for which a bystander starts one. Slack's only kind of reply is a message in a thread.
    """

    group = 9000

    def __init__(self):
        super().__init__()
        self.socket = Socket(self)
        self.kinds = {self.group: "channels"}  # of each chat: im, mpim, groups or channels
        self.history = defaultdict(dict)  # each chat's messages by number, replies included
        self.files = {}  # each one's description and content, by id
        self.url = ""
        self._threads = {}  # the message behind each made-up number
        self._last = 0

    def channel(self, chat):
        return f"{'D' if self.kinds.setdefault(chat, 'im') == 'im' else 'C'}{chat}"

    def thread_number(self, ts):
        """Return the number by which a test knows a thread, or None for no `ts`."""
        made_up = {message: number for (_, number), message in self._threads.items()}
        return made_up.get(id_of(ts), id_of(ts)) if ts else None

    async def say(
        self, user, text, *, chat=None, thread=None, mention=False, reply_to=None, file=None, **more
    ):
        """`more` adds fields to the message. A mention is two events, the scantier one first."""
        chat = chat or user
        self.kinds.setdefault(chat, "im" if chat == user else "channels")
        message = {"user": f"U{user}"} | as_typed(f"<@{BOT}> {text}".strip() if mention else text)
        if file:
            message |= {"subtype": "file_share", "files": [self.add_file(*file)]}
        message = self.add(chat, message | more, self._parent(chat, thread or reply_to))
        if f"<@{BOT}>" in message["text"] and self.kinds[chat] != "im":
            told = {
                key: message[key] for key in message.keys() & {"user", "text", "ts", "thread_ts"}
            }
            await self.emit(chat, told | {"type": "app_mention"})
        await self.emit(chat, message)
        return id_of(message["ts"])

    async def share(self, user, author, text, *, comment="", mention=False, file=None, **where):
        """Have `user` forward what `author` wrote. With `mention`, that text names the bot."""
        original = as_typed(f"<@{BOT}> {text}" if mention else text)
        copy = {"is_share": True, "is_msg_unfurl": True, "author_name": f"User{author}"}
        copy |= {"text": original.pop("text"), "message_blocks": [{"message": original}]}
        copy |= {"files": [self.add_file(*file)]} if file else {}
        return await self.say(user, comment, attachments=[copy], **where)

    async def change(self, chat, message, text=None, **more):
        """Edit a message, or without `text` change it as Slack does when it unfurls a link."""
        before = self.history[chat][message]
        if text is not None:
            edited = {"user": before["user"], "ts": f"{int(time.time())}.000000"}
            more |= as_typed(text) | {"edited": edited}
        self.history[chat][message] = before | more
        event = {"type": "message", "subtype": "message_changed", "ts": self.next_ts()}
        await self.emit(chat, event | {"message": before | more, "previous_message": before})

    async def press(self, user, chat, label):
        """Press the newest button with this label."""
        message = [m for m in self.chats[chat].messages.values() if label in m.buttons][-1]
        action = {"type": "button", "value": message.buttons[label], "action_ts": self.next_ts()}
        where = {"channel": {"id": self.channel(chat)}, "message": self.history[chat][message.id]}
        payload = {"type": "block_actions", "user": {"id": f"U{user}"}, "actions": [action]}
        await self.socket.dispatch("interactive", payload | where)

    async def emit(self, chat, event):
        event = event | {"channel": self.channel(chat), "event_ts": event["ts"]}
        payload = {"type": "event_callback", "event_id": f"Ev{self.next_ts()}", "event": event}
        await self.socket.dispatch("events_api", payload)

    def add(self, chat, message, parent=None):
        """Put a message in the history, with no event."""
        message = {"type": "message", "ts": self.next_ts()} | message
        if parent:
            message |= {"thread_ts": parent["ts"], "parent_user_id": parent["user"]}
            parent |= {"thread_ts": parent["ts"], "latest_reply": message["ts"]}
            parent["reply_users"] = sorted({*parent.get("reply_users", ()), message["user"]})
        self.history[chat][id_of(message["ts"])] = message
        return message

    def add_file(self, name, mime, data):
        file = {"id": f"F{len(self.files)}", "name": name, "mimetype": mime, "size": len(data)}
        file["url_private"] = f"{self.url}/files-pri/{file['id']}"
        self.files[file["id"]] = [file, data]
        return file

    def next_ts(self):
        self._last = max(self._last + 1, time.time_ns() // 1000)
        return ts_of(self._last)

    def _parent(self, chat, thread):
        if not thread:
            return None
        if thread not in self.history[chat] and (chat, thread) not in self._threads:
            started = self.add(chat, {"user": f"U{BYSTANDER}"} | as_typed("A topic"))
            self._threads[chat, thread] = id_of(started["ts"])
        message = self.history[chat][self._threads.get((chat, thread), thread)]
        return self.history[chat][id_of(message.get("thread_ts", message["ts"]))]
