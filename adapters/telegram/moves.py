"""A group that becomes a supergroup gets a new id. The gateway goes on knowing it by the old one,
which its config, sessions and jobs name. Each move is stored as the cursor (new id, old id)."""

from __future__ import annotations

from msgspec.structs import replace

from adapters.base import Intake
from adapters.telegram import Settings
from adapters.types import Inbound


class Moves:
    def __init__(self, settings: Settings) -> None:
        self.new_ids: dict[str, str] = {}
        self._listed = {*settings.allowed_chats, *settings.free_chats, *settings.chats}

    async def under_old_ids(self, batch: list[Inbound], intake: Intake) -> list[Inbound]:
        if all(it.place.private for it in batch):
            return batch
        known = await intake.cursors() | dict(it.cursor for it in batch if it.cursor)
        self.new_ids |= {old: new for new, old in known.items()}
        old_ids = {
            new: old
            for old, new in self.new_ids.items()
            if old in self._listed or new not in self._listed
        }
        return [
            replace(it, place=replace(it.place, chat=old), cursor=(it.place.chat, old))
            if it.sender and (old := old_ids.get(it.place.chat))
            else it
            for it in batch
        ]
