"""End-to-end encryption: the calls that exchange keys, and the encryption of events and files."""

import asyncio
import uuid
from collections.abc import Callable, Collection
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from adapters.errors import Misconfigured, PlatformError, Transient
from adapters.matrix.api import NEW_TOKEN, Api
from adapters.payloads import MALFORMED, JsonObject

if TYPE_CHECKING:
    from adapters.matrix.keys import Keys

T = TypeVar("T")
ENCRYPTED, RELATION = "m.room.encrypted", "m.relates_to"
ONE_TIME_KEY = "signed_curve25519"
# One thread, since a SQLite connection belongs to its thread and nio's tables are global.
_THREAD = ThreadPoolExecutor(1, "matrix-keys")


class Encryption:
    """Makes the calls that `Keys` needs, and runs its steps on their own thread."""

    def __init__(self, api: Api, folder: Callable[[], Path]) -> None:
        self._api, self._folder = api, folder
        self._keys: Keys | None = None
        self._started = False
        self._one_at_a_time = asyncio.Lock()  # or two threads of a room would each make its key

    async def check_device(self) -> str | None:
        """Return the device's published fingerprint, or None if it has published none.

        Raises `Misconfigured` if those keys are not ours. Other clients would refuse new ones for
        the same device, and syncing would use up the room keys that are meant for the real ones.
        """
        me = await self._api.identity()
        device = (await self.devices_of(me.user)).get(me.device, {})
        published: str | None = device.get("keys", {}).get(f"ed25519:{me.device}")
        if published and published != await self._use(lambda keys: keys.fingerprint()):
            raise Misconfigured(
                f"The token's device {me.device} has encryption keys that are not in "
                f"{self._folder()}: it is an app's or another node's, or that folder was lost. "
                f"Bring the folder here, or use another device. {NEW_TOKEN}"
            )
        return published

    async def devices_of(self, user: str) -> JsonObject:
        answer = await self._api.call("POST", "keys", "query", body={"device_keys": {user: []}})
        return dict(answer.get("device_keys", {}).get(user, {}))

    async def start(self) -> None:
        """Publish the device's keys if they are new, and forget what may have gone stale."""
        if await self.check_device() is None:
            await self._publish(None)
        await self._use(lambda keys: keys.forget_devices(None))
        self._started = True

    async def receive(self, sync: JsonObject) -> bool:
        """Commit the keys in an answer to `/sync`, and tell whether it had any such message."""
        if events := sync.get("to_device", {}).get("events"):
            await self._use(lambda keys: keys.receive(events))
        lists = sync.get("device_lists", {})
        if users := [*lists.get("changed", ()), *lists.get("left", ())]:
            await self._use(lambda keys: keys.forget_devices(users))
        await self._publish(sync.get("device_one_time_keys_count", {}).get(ONE_TIME_KEY, 0))
        return bool(events)

    async def decrypt(self, room: str, event: JsonObject) -> JsonObject:
        """Return the event in the clear, or as it is if it is not encrypted or there is no key."""
        outer = event.get("content")
        if event.get("type") != ENCRYPTED or not outer:
            return event
        if (inner := await self._use(lambda keys: keys.decrypt(room, outer))) is None:
            return event
        if RELATION in outer:
            inner["content"][RELATION] = outer[RELATION]
        return event | inner

    async def encrypt(
        self, room: str, users: Collection[str], rules: JsonObject, event: JsonObject
    ) -> JsonObject:
        """Return the content of an encrypted event that these users can read.

        The room gets a new key whenever its readers' devices have changed. The event's relation
        stays outside, where the protocol wants it.
        """
        content = dict(event["content"])
        outside = {RELATION: content.pop(RELATION)} if RELATION in content else {}
        event = event | {"content": content}
        async with self._one_at_a_time:
            if not self._started:
                await self.start()
            if unknown := await self._use(lambda keys: keys.unknown_users(users)):
                asked: JsonObject = {"device_keys": {user: [] for user in unknown}}
                found = await self._api.call("POST", "keys", "query", body=asked)
                await self._use(lambda keys: keys.learn_devices(found))
            if not (sealed := await self._use(lambda keys: keys.encrypt(room, users, event))):
                await self._share_new_key(room, users, rules)
                sealed = await self._use(lambda keys: keys.encrypt(room, users, event))
        if not sealed:
            raise Transient("the room's key changed while it was being shared")
        return sealed | outside

    async def close(self) -> None:
        if keys := self._keys:
            await asyncio.wrap_future(_THREAD.submit(keys.close))
            self._keys = None

    async def _share_new_key(self, room: str, users: Collection[str], rules: JsonObject) -> None:
        if missing := await self._use(lambda keys: keys.without_session(users)):
            wanted = {user: dict.fromkeys(ids, ONE_TIME_KEY) for user, ids in missing.items()}
            claimed = await self._api.call("POST", "keys", "claim", body={"one_time_keys": wanted})
            await self._use(lambda keys: keys.start_sessions(claimed))
        for body in await self._use(lambda keys: keys.new_room_key(room, users, rules)):
            await self._api.call("PUT", "sendToDevice", ENCRYPTED, uuid.uuid4().hex, body=body)
        await self._use(lambda keys: keys.room_key_was_shared(room, users))

    async def _publish(self, on_server: int | None) -> None:
        if body := await self._use(lambda keys: keys.to_publish(on_server)):
            await self._api.call("POST", "keys", "upload", body=body)

    async def _use(self, step: Callable[["Keys"], T]) -> T:
        """Run a step on the keys' thread, and return once it is committed."""
        me = await self._api.identity()

        def run() -> T:
            from adapters.matrix.keys import Keys  # here, as nio takes long to import

            self._keys = self._keys or Keys(self._folder(), me)
            with self._keys.transaction():
                return step(self._keys)

        return await asyncio.wrap_future(_THREAD.submit(run))


def encrypt_file(data: bytes) -> tuple[bytes, JsonObject]:
    """Return the bytes to upload, and the key that goes in the message. It blocks."""
    from nio.crypto import encrypt_attachment

    encrypted, key = encrypt_attachment(data)
    return encrypted, key


def decrypt_file(data: bytes, file: JsonObject) -> bytes:
    """Decrypt a download with the key from its message. It blocks."""
    from nio import EncryptionError
    from nio.crypto import decrypt_attachment

    try:
        return bytes(
            decrypt_attachment(data, file["key"]["k"], file["hashes"]["sha256"], file["iv"])
        )
    except (EncryptionError, *MALFORMED):
        raise PlatformError("the file does not match the key in its message") from None
