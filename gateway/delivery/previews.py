"""Shows the typing indicator and the live text of one chat's running turns.

None of it is owed to anyone, so nothing is queued: the newest state is shown whenever the rate
budgets have room.
"""

import random
import time
from collections import deque
from collections.abc import Awaitable, Callable, Sized
from dataclasses import dataclass
from functools import partial

import structlog

from adapters.base import CallKind
from adapters.errors import PlatformError, RateLimited, Transient, Unsupported
from adapters.types import Place
from gateway.delivery.exit import Exit
from gateway.delivery.reactions import Reactions
from gateway.store import outbox
from gateway.store.database import StoreError, Superseded
from gateway.store.outbox import SentMessages
from gateway.store.signals import TurnRunning

log = structlog.get_logger()
DRAFT_RENEWAL = 20  # a draft lasts 30 s
FORGET_AFTER = 900  # for a turn whose end was never signalled
RETRY_SECONDS = 2
# An answer that is ready this soon needs no typing indicator, and would only wait behind its call.
TYPING_AFTER = 0.05
NEVER = float("inf")


@dataclass(slots=True)
class _LiveTurn:
    """A running turn's latest signal, what is shown of it, and when more is due."""

    running: TurnRunning
    updated_at: float
    drafts: bool
    preview_at: float = 0
    shown: str = ""
    shown_at: float = 0


class Previews:
    """The previews of one chat. It is true while it has anything left to do there."""

    def __init__(self, exit_: Exit, rivals: Sized) -> None:
        self._exit, self._route = exit_, exit_.route
        self._rivals = rivals  # the active chats, which compete for the bot's rate budget
        self.reactions = Reactions(exit_.route)
        self._turns: dict[str, _LiveTurn] = {}
        self._sent: dict[str, SentMessages] = {}
        self._drafted_keys: deque[str] = deque(maxlen=32)  # those that a draft may be showing
        self._closed_keys: deque[str] = deque(maxlen=32)
        self._stale_drafts: dict[str, Place] = {}  # by key, those that wait to be withdrawn
        self._typing_at = 0.0  # one indicator stands for all the turns here

    def __bool__(self) -> bool:
        return bool(self._turns or self._stale_drafts or self.reactions)

    def update(self, running: TurnRunning) -> None:
        """Take in a turn's newest text, which replaces any that was not shown yet."""
        now, place = time.monotonic(), running.place
        refused = place.chat in self._exit.chats_without_drafts
        drafts = self._route.abilities.drafts and place.private and not refused
        if not self._turns:
            self._typing_at = max(self._typing_at, now + TYPING_AFTER)
        turn = self._turns.setdefault(running.turn, _LiveTurn(running, now, drafts))
        if running.key != turn.running.key:
            turn.shown, turn.preview_at = "", 0
        turn.running, turn.updated_at = running, now

    def end(self, turn_id: str) -> None:
        self._turns.pop(turn_id, None)

    def close(self, key: str) -> SentMessages | None:
        """Allow no further preview of a key, and return the messages that previewed it."""
        self._closed_keys.append(key)
        return self._sent.pop(key, None)

    async def withdraw_draft(self, place: Place, key: str) -> None:
        """Take back the draft of a key that ends without a message, if one may be on show.

        While the platform refuses drafts, this is left for later, so that it holds up no message.
        """
        if key not in self._drafted_keys:
            return
        if self._route.pacer.blocked(place, time.monotonic(), "draft"):
            self._stale_drafts[key] = place
        else:
            await self._route.withdraw_draft(place, key)
        self._drafted_keys.remove(key)

    def message_arrived(self) -> None:
        """Make the typing indicator due again, since platforms end it at each message."""
        self._typing_at = 0

    async def show_next(self) -> float:
        """Make at most one call, and return how long it is until the next."""
        now = time.monotonic()
        self._turns = {
            key: it for key, it in self._turns.items() if now - it.updated_at < FORGET_AFTER
        }
        turns = sorted(self._turns.values(), key=lambda turn: turn.shown_at)
        options: list[tuple[float, Callable[[], Awaitable[None]]]] = [
            (self._route.pacer.delay(place, now, "draft"), partial(self._withdraw_stale, key))
            for key, place in self._stale_drafts.items()
        ]
        if self.reactions:
            options.append((self.reactions.delay(now), self.reactions.show_next))
        options += [(self._preview_delay(it, now), partial(self._preview, it)) for it in turns]
        if turns:
            place = turns[0].running.place
            options.append((self._typing_delay(place, now), partial(self._type, place)))
        if not options:
            return 0
        delay, show = min(options, key=lambda option: option[0])
        if delay > 0:
            return min(delay, FORGET_AFTER)
        try:
            await show()
        except PlatformError as error:
            log.debug("a preview, an indicator or a reaction was refused", reason=str(error))
        except (StoreError, Superseded):
            raise
        except Exception:  # a fault in the adapter must not cost the messages behind this
            log.exception("could not show a preview, an indicator or a reaction")
        return 0

    def _preview_delay(self, turn: _LiveTurn, now: float) -> float:
        running, due = turn.running, turn.preview_at
        if not running.text or running.key in self._closed_keys:
            return NEVER
        if running.text == turn.shown:
            due = max(due, turn.shown_at + DRAFT_RENEWAL) if turn.drafts else NEVER
        kinds: list[CallKind] = ["draft" if turn.drafts else "send"]
        if (sent := self._sent.get(running.key)) and sent.messages:
            kinds += ["edit", "delete"]  # which of them it needs is known only once it is rendered
        delay = partial(self._route.pacer.preview_delay, running.place, now, first=not turn.shown)
        return max(due - now, self._spread(max(map(delay, kinds))))

    def _typing_delay(self, place: Place, now: float) -> float:
        if self._route.abilities.typing_seconds is None:
            return NEVER
        paced = self._route.pacer.preview_delay(place, now, "typing")
        return max(self._typing_at - now, self._spread(paced))

    def _spread(self, delay: float) -> float:
        """Add a random time to a wait, and more of it the more chats may want the same token."""
        return delay and delay + random.uniform(0, len(self._rivals) / 25)

    async def _type(self, place: Place) -> None:
        self._typing_at = time.monotonic() + (self._route.abilities.typing_seconds or NEVER)
        await self._route.typing(place)

    async def _withdraw_stale(self, key: str) -> None:
        """Try once more to take back a draft. After that it is left to expire."""
        await self._route.withdraw_draft(self._stale_drafts.pop(key), key)

    async def _preview(self, turn: _LiveTurn) -> None:
        running, rate = turn.running, self._route.abilities.chat_rate
        try:
            if await self._show(running, as_draft=turn.drafts) and turn.running.key == running.key:
                turn.shown, turn.shown_at = running.text, time.monotonic()
                turn.preview_at = turn.shown_at + (0.6 / rate.per_second if rate else 0)
        except RateLimited:
            pass  # the pacer knows
        except Transient:
            turn.preview_at = time.monotonic() + RETRY_SECONDS
        except (StoreError, Superseded):
            raise
        except Exception as error:
            if isinstance(error, Unsupported) and turn.drafts:
                turn.drafts = False
                if not turn.shown:  # no draft of this key ever got through
                    self._drafted_keys.remove(running.key)
                self._exit.chats_without_drafts.append(running.place.chat)
            else:
                self._closed_keys.append(running.key)  # the finished text meets the same refusal
            raise

    async def _show(self, running: TurnRunning, *, as_draft: bool) -> bool:
        """Make one call towards showing the text, and tell whether all of it is now on show."""
        message = outbox.preview(running)
        if as_draft:
            if running.key not in self._drafted_keys:  # first, as a call can fail and yet arrive
                self._drafted_keys.append(running.key)
            plan = await self._exit.prepare(message, SentMessages(), finished=False)
            await self._exit.draft(plan)
            return True
        if running.key not in self._sent:
            self._sent[running.key] = await self._route.write(outbox.sent_messages, running.key)
        if self._sent[running.key].in_doubt and not self._route.abilities.idempotent:
            return True  # one more could leave a second copy
        plan = await self._exit.prepare(message, self._sent[running.key], finished=False)
        await self._exit.advance(plan)
        return plan.next_index() is None
