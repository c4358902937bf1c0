"""A person's Matrix client, which is nio's own and shares no code with the adapter."""

import asyncio
import contextlib
import io
import json
from dataclasses import dataclass, field

import nio
from nio.crypto import DeviceStore, GroupSessionStore, SessionStore, decrypt_attachment

from tests.synapse import PASSWORD

RELATION = "m.relates_to"
ENCRYPTION = {"type": "m.room.encryption", "content": {"algorithm": "m.megolm.v1.aes-sha2"}}
# nio is slow to read the push rules, which come with the account's data.
NO_EXTRAS = {"account_data": {"not_types": ["*"]}, "presence": {"not_types": ["*"]}}


class _NoStore:
    """Keeps nothing and trusts every device. nio's stores cannot be used on two threads at once."""

    load_sessions, load_device_keys = SessionStore, DeviceStore
    load_inbound_group_sessions = GroupSessionStore
    load_outgoing_key_requests, load_encrypted_rooms = dict, set

    def __init__(self, *_):
        pass

    def is_device_ignored(self, device):
        return True

    def __getattr__(self, name):
        return lambda *_: None


@dataclass
class Shown:
    """A message as a client shows it."""

    id: str
    content: dict
    relation: dict
    versions: list[str] = field(default_factory=list)  # every body that it has had
    reactions: list[str] = field(default_factory=list)  # its author's own

    @property
    def text(self):
        return self.content["body"]

    @property
    def thread(self):
        return self.relation["event_id"] if self.relation.get("rel_type") == "m.thread" else ""

    @property
    def buttons(self):
        """The reaction for each label, as the message's last line explains them."""
        entries = (it.partition(" ") for it in self.text.rpartition("\n")[2].split(" · "))
        return {label: key for key, _, label in entries if key in self.reactions}


def messages_in(events, sender):
    """Apply the edits, reactions and deletions in a history, and return one sender's messages."""
    shown = {}
    for event in (it for it in events if it["sender"] == sender and "state_key" not in it):
        content = event["content"]
        relation = content.get(RELATION, {})
        target = shown.get(relation.get("event_id"))
        if event["type"] == "m.room.redaction":
            shown.pop(event.get("redacts") or content["redacts"], None)
        elif relation.get("rel_type") == "m.replace" and "m.new_content" in content:
            if target:
                target.content = content["m.new_content"]
                target.versions.append(target.text)
        elif relation.get("rel_type") == "m.annotation":
            if target:
                target.reactions.append(relation["key"])
        elif content:
            content = {"body": "(cannot be decrypted)"} | content
            shown[event["event_id"]] = Shown(
                event["event_id"], content, relation, [content["body"]]
            )
    return list(shown.values())


class Person:
    """Syncs only when it is about to write or read, so that many can share a process."""

    def __init__(self, url, account):
        self.id = account["user_id"]
        config = nio.AsyncClientConfig(store=_NoStore, encryption_enabled=True)
        self.client = nio.AsyncClient(url, config=config, store_path="unused")
        self.client.restore_login(self.id, account["device_id"], account["access_token"])
        self._one_at_a_time = asyncio.Lock()
        self._read = {}  # the events that it has decrypted

    async def sync(self):
        async with self._one_at_a_time:
            while _ok(await self.client.sync(0, NO_EXTRAS)).to_device_events:
                pass
            if self.client.should_upload_keys:
                _ok(await self.client.keys_upload())
            if self.client.should_query_keys:
                _ok(await self.client.keys_query())

    async def call(self, method, path, body=None):
        headers = {"Authorization": f"Bearer {self.client.access_token}"}
        data = None if body is None else json.dumps(body)
        response = await self.client.send(method, f"/_matrix/client/v3/{path}", data, headers)
        assert response.status == 200, await response.text()
        return await response.json()

    async def log_in_again(self, user=None):
        """Return the account of a further device, of this person or of another user."""
        who = {"type": "m.id.user", "user": user or self.id}
        body = {"type": "m.login.password", "identifier": who, "password": PASSWORD}
        return await self.call("POST", "login", body)

    async def create_room(self, *invited, encrypted=False, direct=False):
        state = [ENCRYPTION] if encrypted else []
        made = await self.client.room_create(invite=invited, is_direct=direct, initial_state=state)
        return _ok(made).room_id

    async def join(self, room):
        _ok(await self.client.join(room))

    async def membership(self, room, user):
        return (await self.call("GET", f"rooms/{room}/state/m.room.member/{user}"))["membership"]

    async def send(self, room, content, kind="m.room.message"):
        await self.sync()
        return _ok(await self.client.room_send(room, kind, content)).event_id

    async def say(self, room, text, *, mention=None, reply_to=None, thread=None):
        content, relation = {"msgtype": "m.text", "body": text, "m.mentions": {}}, {}
        if mention:
            link = f'<a href="https://matrix.to/#/{mention}">Sluice</a>: {text}'
            content |= {"body": f"Sluice: {text}", "m.mentions": {"user_ids": [mention]}}
            content |= {"format": "org.matrix.custom.html", "formatted_body": link}
        if thread:
            relation = {"rel_type": "m.thread", "event_id": thread, "is_falling_back": not reply_to}
        if reply_to or thread:
            content[RELATION] = relation | {"m.in_reply_to": {"event_id": reply_to or thread}}
        return await self.send(room, content)

    async def edit(self, room, message, text):
        content = {"msgtype": "m.text", "body": f"* {text}"}
        content["m.new_content"] = {"msgtype": "m.text", "body": text}
        content[RELATION] = {"rel_type": "m.replace", "event_id": message}
        return await self.send(room, content)

    async def react(self, room, message, key):
        relation = {"rel_type": "m.annotation", "event_id": message, "key": key}
        return await self.send(room, {RELATION: relation}, "m.reaction")

    async def send_file(self, room, name, mime, data, **more):
        await self.sync()
        encrypt = self.client.rooms[room].encrypted
        answer, key = await self.client.upload(
            io.BytesIO(data), mime, name, encrypt, filesize=len(data)
        )
        address = {"url": _ok(answer).content_uri}
        content = {"msgtype": "m.file", "body": name, "filename": name}
        content |= {"info": {"mimetype": mime}} | ({"file": key | address} if key else address)
        return await self.send(room, content | more)

    async def download(self, content):
        file = content.get("file", content)
        data = _ok(await self.client.download(file["url"])).body
        if "key" not in file:
            return data
        return decrypt_attachment(data, file["key"]["k"], file["hashes"]["sha256"], file["iv"])

    async def wire(self, room):
        """Return the room's whole history, as the server holds it."""
        events, start = [], ""
        while True:
            page = await self.call("GET", f"rooms/{room}/messages?dir=f&limit=1000{start}")
            events += page["chunk"]
            if len(page["chunk"]) < 1000:
                return events
            start = f"&from={page['end']}"

    async def history(self, room):
        """The same, decrypted as far as this device can."""
        events = [self._decrypted(it) for it in await self.wire(room)]
        if any(it["type"] == "m.room.encrypted" and it["content"] for it in events):
            await self.sync()
        return [self._decrypted(it) for it in events]

    def _decrypted(self, event):
        if event["type"] != "m.room.encrypted" or not event["content"]:
            return event
        with contextlib.suppress(nio.EncryptionError):
            if event["event_id"] not in self._read:
                clear = self.client.decrypt_event(nio.Event.parse_event(event))
                self._read[event["event_id"]] = clear.source
        return self._read.get(event["event_id"], event)


def _ok(response):
    assert not isinstance(response, nio.ErrorResponse), response
    return response
