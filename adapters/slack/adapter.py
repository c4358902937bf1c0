"""The Slack adapter."""

import contextlib
import dataclasses
import functools

import aiohttp

from adapters import errors, remote
from adapters.base import Abilities, Adapter, Intake, Rate
from adapters.slack import Settings, blocks, files, history
from adapters.slack.api import SCOPE_FIX, AlreadyDone, WebApi
from adapters.slack.connection import run_session
from adapters.slack.events import COMMAND_PREFIX, EventParser
from adapters.slack.feed import MessageFeed
from adapters.slack.manifest import SCOPES
from adapters.types import Attachment, Chunk, Finding, Place, SendRequest


class Slack(Adapter):
    """Sends rich text that mentions nobody, and previews by editing.

    Slack's streaming calls only append, so they could not take back what a gate withdraws.
    """

    abilities = Abilities(
        length=blocks.LENGTH,
        edits=True,
        deletes=True,
        reactions=True,
        finds_sent=True,
        live="edit",
        command_prefix=COMMAND_PREFIX,
        upload_bytes=50 * 2**20,
        download_bytes=100 * 2**20,
        chat_rate=Rate(1, 3),
        group_rate=Rate(1, 3),  # a channel's threads share its limit
        assumed_rate=Rate(0.6, 12),  # previews leave some of the 50 edits a minute for answers
        limited_apart=("send", "edit", "delete", "react"),  # each is a method
    )

    def __init__(self, settings: Settings, http: aiohttp.ClientSession) -> None:
        self.abilities = dataclasses.replace(self.abilities, opens_threads=settings.auto_thread)
        self._settings, self._http = settings, http
        self._api = WebApi(settings, http)
        self._parser: EventParser | None = None

    def clear_caches(self) -> None:
        if self._parser:
            self._parser.clear_caches()

    async def listen(self, intake: Intake) -> None:
        me, _ = await remote.retry_forever(self._api.identity, intake)
        self._parser = parser = EventParser(self._settings, self._api, intake, me["user_id"])
        async with remote.listening_tasks() as tasks:
            feed = MessageFeed(self._api, parser, intake, tasks)
            session = functools.partial(run_session, self._http, self._api, intake, feed)
            while True:
                await remote.retry_forever(session, intake)

    def render(self, markdown: str) -> list[Chunk]:
        from adapters.slack.render import render

        return render(markdown)

    def plain(self, chunk: Chunk) -> Chunk:
        return Chunk(blocks.plain_text(chunk))

    async def send(self, place: Place, request: SendRequest) -> str:
        unfurls = ("unfurl_links", "unfurl_media", "unfurl_app_links")
        posted = await self._api.call(
            "chat.postMessage",
            channel=place.chat,
            thread_ts=place.thread or None,
            metadata=blocks.metadata(request.key),
            mrkdwn=False,
            **dict.fromkeys(unfurls, self._settings.link_previews),
            **blocks.body(request),
        )
        return str(posted["ts"])

    async def find_sent(self, place: Place, key: str, since: float) -> str | None:
        return await history.find_sent(self._api, place, key, since)

    async def edit(self, place: Place, message: str, request: SendRequest) -> None:
        await self._api.call("chat.update", channel=place.chat, ts=message, **blocks.body(request))

    async def delete(self, place: Place, message: str) -> None:
        with contextlib.suppress(errors.MessageGone):
            await self._api.call("chat.delete", channel=place.chat, ts=message)

    async def react(self, place: Place, ref: str) -> None:
        with contextlib.suppress(AlreadyDone):
            await self._api.call("reactions.add", channel=place.chat, timestamp=ref, name="eyes")

    async def send_file(self, place: Place, name: str, data: bytes, key: str) -> str:
        return await files.upload(self._http, self._api, place, name, data)

    async def download(self, attachment: Attachment, limit: int) -> bytes:
        return await files.download(self._http, self._settings, attachment, limit)

    async def direct_chat(self, user: str) -> Place:
        return Place((await self._api.call("conversations.open", users=user))["channel"]["id"])

    async def check(self) -> list[Finding]:
        try:
            me, scopes = await self._api.identity()
        except errors.PlatformError as error:
            return [remote.failed_check("Slack", error)]
        findings = [Finding("ok", f"Slack knows the bot as {me.get('user')} in {me.get('team')}")]
        findings += [
            Finding("error", f"The Slack app lacks the scope {scope}, to {use}", SCOPE_FIX)
            for scope, use in SCOPES.items()
            if scopes is not None and scope not in scopes
        ]
        try:
            await self._api.socket_url()
        except errors.PlatformError as error:
            return [*findings, remote.failed_check("Slack", error)]
        return [*findings, Finding("ok", "The app-level token opens Socket Mode")]
