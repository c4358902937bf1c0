"""Carries out `sluice doctor --live` in an owner's chat, through the route's own exit.

Nothing of it is owed to anyone, so it goes past the outbox, and a failure is reported where
delivery would try again. Only a wait that the platform asks for is kept.
"""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import structlog

from adapters.errors import PlatformError, RateLimited, Unreachable, Unsupported
from adapters.types import Button, Finding, Place
from gateway.delivery.addressing import find_chat
from gateway.delivery.exit import Exit
from gateway.delivery.plan import DeliveryPlan
from gateway.services import Services
from gateway.store import live_checks, outbox, posts
from gateway.store.database import StoreError, Superseded
from gateway.store.live_checks import LiveCheck
from gateway.store.outbox import OutboxMessage, SendOptions, SentMessages
from gateway.store.sessions import new_id, parse_address
from hooks.command_names import SLASH, spell_commands

log = structlog.get_logger()
POLL_SECONDS, PREVIEW_SECONDS = 0.1, 0.5
FIRST = "This is `sluice doctor --live`. It shows **bold**, *italic* and `code`."
STREAMED = ("This answer ", "arrives in pieces, ", "and is then finished.")
LONG_LINE = "Line {} of a long answer, which is split between two of its lines.\n"
LONGEST = 50_000  # characters, past which a platform is taken to have no limit
UNREACHABLE_FIX = "Write to the bot from the owner's account, and unblock it if it is blocked."
REFUSAL_FIX = "Check the network and the bot's permissions, and run this again."


@dataclass(slots=True)
class _Shown:
    """One text in the chat, whose later versions correct the same messages."""

    key: str = field(default_factory=new_id)
    sent: SentMessages = field(default_factory=SentMessages)


class LiveCheckRun:
    """Each step returns its finding, or raises what the adapter raised."""

    def __init__(self, services: Services, exit_: Exit, check: LiveCheck) -> None:
        self._services, self._exit, self._check = services, exit_, check
        self._abilities, self._owner = exit_.route.abilities, parse_address(check.person).id
        self._place, self._first = Place(self._owner), _Shown()
        self._texts = [self._first]

    async def run(self) -> None:
        with contextlib.suppress(StoreError, Superseded):  # the command says that it got no further
            findings = await self._try_each_step()
            for shown in self._texts:
                await self._exit.route.write(outbox.forget_sent, shown.key)
            await self._services.db.write(live_checks.report, self._check.id, findings, done=True)

    async def _try_each_step(self) -> list[Finding]:
        steps = {
            "Receiving": self._connect,
            "Sending": self._send,
            "Streaming": self._stream,
            "Editing": self._edit,
            "Splitting": self._split,
            "Uploading": self._upload,
            "A button press": self._press,
        }
        findings: list[Finding] = []
        for name, step in steps.items():
            try:
                found = await step()
            except PlatformError as error:
                fix = UNREACHABLE_FIX if isinstance(error, Unreachable) else REFUSAL_FIX
                found = Finding("error", f"failed: {error}", fix)
            except (StoreError, Superseded):
                raise
            except Exception as error:  # the adapter may be another distribution's
                log.exception("a step of the live check broke", step=name)
                found = Finding("error", f"broke: {error!r}", "Tell the platform's author.")
            findings.append(Finding(found.level, f"{name} {found.what}", found.fix))
            is_awaited = await self._services.db.write(live_checks.report, self._check.id, findings)
            if not is_awaited or (found.level == "error" and not self._first.sent.messages):
                break
        return findings

    async def _connect(self) -> Finding:
        status = self._services.node.platforms[self._check.route]
        while not (status.connected or status.failed or self._is_late()):  # noqa: ASYNC110
            await asyncio.sleep(POLL_SECONDS)
        if not status.connected:
            raise PlatformError(status.trouble or "the bot did not connect")
        return Finding("ok", "works: the bot is connected")

    async def _send(self) -> Finding:
        services, route = self._services, self._check.route
        known = await services.db.write(posts.known_place, route, self._owner)
        self._place = await find_chat(services.adapters[route], self._owner, known)
        await self._show(self._first, FIRST)
        return Finding("ok", f"works: {self._owner} has a message")

    async def _stream(self) -> Finding:
        if self._abilities.live == "none":
            return Finding("ok", "is not offered by this platform, so answers come finished")
        shown, as_draft = self._new_text(), self._abilities.drafts
        for end in range(1, len(STREAMED)):
            text = "".join(STREAMED[:end])
            try:
                if as_draft:
                    plan = await self._plan(shown, text, finished=False)
                    await self._patiently(partial(self._exit.draft, plan))
            except Unsupported:  # delivery turns to edits too
                as_draft = False
            if not as_draft:
                await self._show(shown, text, finished=False)
            await asyncio.sleep(PREVIEW_SECONDS)
        await self._show(shown, "".join(STREAMED))
        return Finding("ok", f"works, by {'drafts' if as_draft else 'edits'}")

    async def _edit(self) -> Finding:
        if not self._abilities.edits:
            return Finding("ok", "is not offered by this platform")
        await self._show(self._first, f"{FIRST} This sentence was added by an edit.")
        return Finding("ok", "works")

    async def _split(self) -> Finding:
        shown, lines = self._new_text(), (self._abilities.length or 2000) // len(LONG_LINE) + 1
        while True:
            text = "".join(map(LONG_LINE.format, range(1, lines + 1)))
            plan = await self._plan(shown, text)
            if len(plan.requests) > 1 or len(text) > LONGEST:
                break
            lines += lines // 2 + 1
        await self._carry_out(plan)
        if (count := len(plan.requests)) < 2:
            return Finding("ok", f"is not needed: {len(text):,} characters fitted one message")
        return Finding("ok", f"works: {len(text):,} characters went as {count} messages")

    async def _upload(self) -> Finding:
        if not self._abilities.upload_bytes:
            return Finding("ok", "is not offered by this platform")
        content = await self._exit.clear_notice("This file is from sluice doctor --live.\n")
        await self._show(self._new_text(), "sluice-doctor.txt", file=content.text.encode())
        return Finding("ok", "works")

    async def _press(self) -> Finding:
        shown, command = self._new_text(), self._check.command
        typed = spell_commands(SLASH + command, self._abilities.command_prefix)
        question = f"Please press the button. If you see none, send `{typed}`."
        await self._show(shown, question, buttons=(Button("It works", f"/{command} pressed"),))
        while True:
            check = await self._services.db.write(live_checks.get, self._check.id)
            if check is None or check.answer or self._is_late():
                break
            await asyncio.sleep(POLL_SECONDS)
        answer = check.answer if check else ""
        with contextlib.suppress(PlatformError):  # it only takes the button away
            plan = await self._plan(shown, "It has arrived." if answer else "No press has arrived.")
            await self._exit.advance(plan)
        if answer == "typed":
            fix = "If the message had a button, run this again and press it."
            return Finding("warning", "was not tried, but the typed command arrived", fix)
        if not answer:
            fix = "Run this again, and press the button in the bot's last message."
            return Finding("error", "did not arrive in time", fix)
        return Finding("ok", "arrived")

    def _new_text(self) -> _Shown:
        self._texts.append(_Shown())
        return self._texts[-1]

    async def _plan(
        self,
        shown: _Shown,
        text: str,
        *,
        finished: bool = True,
        buttons: tuple[Button, ...] = (),
        file: bytes | None = None,
    ) -> DeliveryPlan:
        cleared = await self._exit.clear_notice(text)
        message = OutboxMessage(shown.key, cleared, SendOptions(self._place, "", buttons), file)
        return await self._exit.prepare(message, shown.sent, finished=finished)

    async def _show(self, shown: _Shown, text: str, **how: Any) -> None:
        await self._carry_out(await self._plan(shown, text, **how))

    async def _carry_out(self, plan: DeliveryPlan) -> None:
        while plan.next_index() is not None:
            await self._patiently(partial(self._exit.advance, plan))

    async def _patiently(self, call: Callable[[], Awaitable[None]]) -> None:
        """Make the call again after each rate limit, whose wait the exit keeps by itself."""
        while True:
            try:
                return await call()
            except RateLimited as limit:
                if self._is_late(limit.seconds):
                    raise

    def _is_late(self, after: float = 0) -> bool:
        return self._services.clock.now() + after > self._check.until
