"""The device's keys, in nio's Olm machine and its SQLite store. Everything here blocks.

The methods take and return the JSON of the client API, and `encryption` makes the calls.
"""

import contextlib
import json
import sqlite3
from collections.abc import Collection, Iterator
from datetime import timedelta
from pathlib import Path
from urllib.parse import quote

import nio
import structlog
from nio.crypto import Olm, OlmDevice
from nio.store import MatrixStore
from peewee import PeeweeException

from adapters.errors import Transient
from adapters.matrix.api import Identity
from adapters.payloads import JsonObject

Devices = frozenset[tuple[str, str]]  # users' ids, and their devices'

log = structlog.get_logger()


class _Store(MatrixStore):  # type: ignore[misc]
    """Takes every device that the homeserver lists, since nobody is there to compare emoji."""

    def is_device_ignored(self, device: OlmDevice) -> bool:
        return True

    def is_device_verified(self, device: OlmDevice) -> bool:
        return False

    def is_device_blacklisted(self, device: OlmDevice) -> bool:
        return False


class Keys:
    """Call its methods inside `transaction`, and all from one thread."""

    def __init__(self, folder: Path, me: Identity) -> None:
        self._folder, self._me = folder, me
        self._store: _Store | None = None
        self._version: int | None = None  # of the file, as the machine in memory knows it
        self._olm: Olm
        self._readers: dict[str, Devices] = {}  # who was offered each room's outgoing key

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """Commit all of a step or none, where nio would commit each row by itself.

        The machine is loaded anew after a failure, and after another process has written.
        """
        version, self._version = self._version, None
        try:
            database = self._open().database
            with database.atomic("IMMEDIATE"):
                if (found := database.pragma("data_version")) != version:
                    self._olm = Olm(self._me.user, self._me.device, self._store)
                    self._readers = {}
                yield
        except (PeeweeException, sqlite3.Error, OSError) as error:
            raise Transient(f"the keys in {self._folder} cannot be used: {error}") from error
        self._version = found

    def _open(self) -> _Store:
        if self._store is None:
            me = self._me
            name = quote(f"{me.user}-{me.device}.db", safe="@")
            (self._folder / name).touch(0o600)
            self._store = _Store(me.user, me.device, str(self._folder), database_name=name)
        return self._store

    def close(self) -> None:
        if self._store:
            self._store.database.close()

    def fingerprint(self) -> str:
        return str(self._olm.account.identity_keys["ed25519"])

    def to_publish(self, on_server: int | None) -> JsonObject | None:
        """Return the keys that a server with this many one-time keys lacks. None is for no keys.

        They count as published at once. After a crash, a key that never arrived is harmless, while
        one that arrived twice could be handed to two people.
        """
        olm = self._olm
        if on_server is not None and on_server > olm.account.max_one_time_keys // 2:
            return None
        olm.account.shared, olm.uploaded_key_count = on_server is not None, on_server
        keys: JsonObject = olm.share_keys()
        olm.mark_keys_as_published()
        olm.save_account()
        return keys

    def receive(self, events: list[JsonObject]) -> None:
        """Store the room keys in these messages to the device."""
        for event in events:
            try:
                if isinstance(parsed := nio.ToDeviceEvent.parse_event(event), nio.OlmEvent):
                    self._olm.handle_to_device_event(parsed)
            except (PeeweeException, sqlite3.Error):
                raise
            except Exception as error:  # noqa: BLE001 - nio lets many kinds through for bad input
                log.warning("a room key could not be read", error=type(error).__name__)
        self._olm.save_account()  # nio saves it before a one-time key is used up, and not after

    def decrypt(self, room: str, content: JsonObject) -> JsonObject | None:
        """Return the type and content inside an encrypted event, or None if that fails.

        It goes by the session's id alone. nio also demands the sender's key and device, which
        clients are free to leave out.
        """
        try:
            for sessions in self._olm.inbound_group_store[room].values():
                if session := sessions.get(content["session_id"]):
                    inner = json.loads(session.decrypt(content["ciphertext"])[0])
                    if inner["room_id"] == room:
                        return {"type": str(inner["type"]), "content": dict(inner["content"])}
        except Exception as error:  # noqa: BLE001 - as above
            log.debug("an event could not be decrypted", error=type(error).__name__)
        return None

    def forget_devices(self, users: Collection[str] | None) -> None:
        """Have these users' devices, or everyone's, looked up before they are next needed."""
        self._olm.tracked_users -= set(self._olm.tracked_users if users is None else users)

    def unknown_users(self, users: Collection[str]) -> set[str]:
        return set(users).difference(self._olm.tracked_users)

    def learn_devices(self, answer: JsonObject) -> None:
        """Store the devices without their names, which would outlast their owner's erasure."""
        nameless = {
            user: {device: keys | {"unsigned": {}} for device, keys in devices.items()}
            for user, devices in answer.get("device_keys", {}).items()
        }
        self._olm.handle_response(nio.KeysQueryResponse(nameless, {}))

    def without_session(self, users: Collection[str]) -> dict[str, list[str]]:
        """Return the devices with which there is no session, or only one that has broken."""
        missing: dict[str, list[str]] = self._olm.get_missing_sessions(users)
        for device in self._olm.wedged_devices:
            missing[device.user_id].append(device.id)
        self._olm.wedged_devices.clear()  # the next room key goes by the newest session
        return missing

    def start_sessions(self, claimed: JsonObject) -> None:
        self._olm.handle_response(nio.KeysClaimResponse(claimed.get("one_time_keys", {}), {}))

    def new_room_key(
        self, room: str, users: Collection[str], rules: JsonObject
    ) -> list[JsonObject]:
        """Make the room's next key, and return the requests that give it to the users' devices."""
        self._readers.pop(room, None)
        self._olm.rotate_outbound_group_session(room)
        session = self._olm.outbound_group_sessions[room]
        if isinstance(count := rules.get("rotation_period_msgs"), int):
            session.max_messages = min(session.max_messages, max(count, 1))
        if isinstance(age := rules.get("rotation_period_ms"), int):
            session.max_age = min(session.max_age, timedelta(milliseconds=max(age, 60_000)))
        return [body for _, body in self._olm.share_group_session_parallel(room, users)]

    def room_key_was_shared(self, room: str, users: Collection[str]) -> None:
        if session := self._olm.outbound_group_sessions.get(room):
            session.mark_as_shared()
            self._readers[room] = self._devices(users)

    def encrypt(self, room: str, users: Collection[str], event: JsonObject) -> JsonObject | None:
        """Return encrypted content, or None if the room needs another key for these readers."""
        devices, olm = self._devices(users), self._olm
        is_broken = any((it.user_id, it.id) in devices for it in olm.wedged_devices)
        if self._readers.get(room) != devices or is_broken or olm.should_share_group_session(room):
            return None
        return dict(olm.group_encrypt(room, dict(event)))

    def _devices(self, users: Collection[str]) -> Devices:
        active = self._olm.device_store.active_user_devices
        return frozenset((user, device.id) for user in users for device in active(user))
