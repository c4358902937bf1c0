"""The typing indicator and live text of one chat's running turns. None of it is owed to anyone,
so it is never queued or retried: the newest state is shown when the budgets have room."""

import random
import time
from collections import deque
from dataclasses import dataclass

import structlog

from adapters.errors import PlatformError, RateLimited, Transient, Unsupported
from gateway.delivery.exit import Exit
from gateway.store import outbox
from gateway.store.database import StoreError, Superseded
from gateway.store.outbox import SentMessages
from gateway.store.signals import TurnRunning

log = structlog.get_logger()
DRAFT_RENEWAL = 20  # a draft lasts 30 s
FORGET_AFTER = 900  # for a turn whose end was never signalled
RETRY_SECONDS = 2
NEVER = float("inf")


@dataclass(slots=True)
class _Live:
    working: TurnRunning
    heard: float
    drafts: bool
    typing_at: float = 0
    preview_at: float = 0
    shown: str = ""
    shown_at: float = 0


class Previews:
    def __init__(self, way_out: Exit) -> None:
        self._exit = way_out
        self._turns: dict[str, _Live] = {}
        self._bubbles: dict[str, SentMessages] = {}
        self._closed: deque[str] = deque(maxlen=32)

    def __bool__(self) -> bool:
        return bool(self._turns)

    def update(self, working: TurnRunning) -> None:
        now, place, way_out = time.monotonic(), working.place, self._exit
        drafts = way_out.abilities.drafts and place.private and place.chat not in way_out.draftless
        live = self._turns.setdefault(working.turn, _Live(working, now, drafts))
        if working.key != live.working.key:
            live.shown, live.preview_at = "", 0
        live.working, live.heard = working, now

    def end(self, turn: str) -> bool:
        return self._turns.pop(turn, None) is not None

    def hand_over(self, key: str) -> SentMessages | None:
        """The finished text is next, so no preview of it may follow."""
        self._closed.append(key)
        return self._bubbles.pop(key, None)

    def message_arrived(self) -> None:
        """Which ends a typing indicator."""
        for live in self._turns.values():
            live.typing_at = 0

    async def show_next(self) -> float:
        """Make at most one call, and return how long it is until the next."""
        now = time.monotonic()
        self._turns = {key: it for key, it in self._turns.items() if now - it.heard < FORGET_AFTER}
        turns = sorted(self._turns.values(), key=lambda live: live.shown_at)
        options = [(self._preview_delay(live, now), self._preview, live) for live in turns]
        options += [(self._typing_delay(live, now), self._type, live) for live in turns]
        if not options:
            return 0
        delay, show, live = min(options, key=lambda option: option[0])
        if delay > 0:
            return min(delay, FORGET_AFTER)
        await show(live)
        return 0

    def _preview_delay(self, live: _Live, now: float) -> float:
        working, due = live.working, live.preview_at
        if not working.text or working.key in self._closed:
            return NEVER
        if working.text == live.shown:
            due = max(due, live.shown_at + DRAFT_RENEWAL) if live.drafts else NEVER
        paced = self._exit.pacer.preview_delay(working.place, now, first=not live.shown)
        # The more chats may be waiting for the same token, the further apart they come back.
        return max(due - now, paced and paced + random.uniform(0, self._exit.lines / 25))

    def _typing_delay(self, live: _Live, now: float) -> float:
        if self._exit.abilities.typing_seconds is None:
            return NEVER
        return max(live.typing_at - now, self._exit.pacer.blocked(live.working.place, now))

    async def _type(self, live: _Live) -> None:
        live.typing_at = time.monotonic() + (self._exit.abilities.typing_seconds or NEVER)
        try:
            await self._exit.typing(live.working.place)
        except PlatformError as error:
            log.debug("no typing indicator", reason=str(error))

    async def _preview(self, live: _Live) -> None:
        working, rate = live.working, self._exit.abilities.chat_rate
        try:
            if await self._show(working, as_draft=live.drafts) and live.working.key == working.key:
                live.shown, live.shown_at = working.text, time.monotonic()
                live.preview_at = live.shown_at + (0.6 / rate.per_second if rate else 0)
        except RateLimited:
            pass  # the pacer knows
        except Transient:
            live.preview_at = time.monotonic() + RETRY_SECONDS
        except PlatformError as error:
            log.debug("no preview", reason=str(error))
            if isinstance(error, Unsupported) and live.drafts:
                live.drafts = False
                self._exit.draftless.append(working.place.chat)
            else:
                self._closed.append(working.key)  # the finished text meets the same refusal
        except (StoreError, Superseded):
            raise
        except Exception:  # a fault in a preview must not cost the letters behind it
            log.exception("could not show a preview")
            self._closed.append(working.key)

    async def _show(self, working: TurnRunning, *, as_draft: bool) -> bool:
        """Whether all of it is on show."""
        letter = outbox.preview(working)
        if as_draft:
            await self._exit.draft(await self._exit.prepare(letter, SentMessages(), finished=False))
            return True
        if working.key not in self._bubbles:
            self._bubbles[working.key] = await self._exit.write(outbox.sent_messages, working.key)
        if self._bubbles[working.key].in_doubt:  # one more could leave a second copy
            return True
        showing = await self._exit.prepare(letter, self._bubbles[working.key], finished=False)
        await self._exit.advance(showing)
        return showing.next_index() is None
