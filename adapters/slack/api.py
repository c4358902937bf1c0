"""Calls to Slack's Web API, one attempt each and within each method's rate limit."""

import asyncio
import time
from collections import defaultdict, deque
from typing import Any

import aiohttp
import structlog
from slack_sdk.errors import SlackApiError
from slack_sdk.web.async_client import AsyncWebClient
from slack_sdk.web.async_slack_response import AsyncSlackResponse

from adapters import errors, remote
from adapters.payloads import MALFORMED, JsonObject
from adapters.slack import Settings

OPEN_SOCKET = "apps.connections.open"
# The calls that each method's tier allows the whole workspace in a minute. Posts are limited by
# channel, which the gateway sees to.
PER_MINUTE = {
    "chat.delete": 50,
    "chat.update": 50,
    "conversations.history": 50,
    "conversations.open": 50,
    "conversations.replies": 50,
    "files.completeUploadExternal": 100,
    "files.getUploadURLExternal": 100,
    "files.info": 100,
    "reactions.add": 50,
    "users.conversations": 50,
    "users.info": 100,
}
BAD_BOT_TOKEN = (
    "Slack does not accept the bot token. Copy the one that starts with xoxb- from the app's "
    "Install App page into SLACK_BOT_TOKEN."
)
BAD_APP_TOKEN = (
    "Slack does not accept the app-level token. Under Basic Information, generate one with the "
    "scope connections:write, and put it in SLACK_APP_TOKEN. It starts with xapp-."
)
SCOPE_FIX = "Add it under OAuth & Permissions, and then reinstall the app."

log = structlog.get_logger()


class AlreadyDone(errors.PlatformError):
    """The reaction is there already."""


_TOKEN_ERRORS = (
    *("account_inactive", "invalid_auth", "not_allowed_token_type", "not_authed"),
    *("token_expired", "token_revoked"),
)
_OUTAGES = ("fatal_error", "internal_error", "request_timeout", "service_unavailable")
_REFUSALS: dict[type[errors.PlatformError], tuple[str, ...]] = {
    AlreadyDone: ("already_reacted",),
    errors.FormatRejected: ("invalid_blocks", "invalid_blocks_format", "msg_blocks_too_long"),
    errors.MessageGone: ("cant_update_message", "edit_window_closed", "message_not_found"),
    errors.ThreadGone: (
        *("cannot_reply_to_message", "restricted_action_non_threadable_channel"),
        *("restricted_action_thread_locked", "thread_not_found"),
    ),
    errors.Unreachable: (
        *("channel_not_found", "ekm_access_denied", "is_archived", "messages_tab_disabled"),
        *("not_in_channel", "restricted_action", "restricted_action_read_only_channel"),
        *("restricted_action_thread_only_channel", "user_disabled", "user_not_found"),
    ),
}


class WebApi:
    """Makes calls, and raises `RateLimited` without one while a method's limit is used up."""

    def __init__(self, settings: Settings, http: aiohttp.ClientSession) -> None:
        # By default the client repeats a call whose connection broke, which can post twice.
        self._client = AsyncWebClient(
            settings.token, settings.base_url, session=http, retry_handlers=[]
        )
        self._client.proxy = None  # the session picks one, and unlike the client obeys NO_PROXY
        self._app_token = settings.app_token.strip()
        self._recent: defaultdict[str, deque[float]] = defaultdict(deque)  # each method's calls
        self._blocked_until: dict[str, float] = {}

    async def call(self, method: str, **arguments: Any) -> JsonObject:
        return dict((await self._request(method, arguments)).data)  # type: ignore[arg-type]

    async def call_or_none(self, method: str, **arguments: Any) -> JsonObject | None:
        """Like `call`, but wait out rate limits, and return None for a refusal that is final."""
        while True:
            try:
                return await self.call(method, **arguments)
            except errors.RateLimited as limit:
                await asyncio.sleep(limit.seconds)
            except (errors.Misconfigured, errors.Transient):
                raise
            except errors.PlatformError as error:
                log.warning("a request to Slack came to nothing", reason=str(error))
                return None

    async def identity(self) -> tuple[JsonObject, list[str] | None]:
        """Return who the bot is, and its scopes if the answer names them."""
        answer = await self._request("auth.test", {})
        if not answer.get("bot_id"):  # with a person's token, it would answer as that person
            raise errors.Misconfigured(BAD_BOT_TOKEN)
        scopes = answer.headers.get("x-oauth-scopes")
        return dict(answer.data), scopes and scopes.replace(",", " ").split()  # type: ignore[arg-type]

    async def socket_url(self) -> str:
        return str((await self.call(OPEN_SOCKET, app_token=self._app_token))["url"])

    def delay(self, method: str, share: float = 1) -> float:
        """Return how long it is until a call would stay within this share of the method's limit."""
        now, recent = time.monotonic(), self._recent[method]
        while recent and recent[0] <= now - 60:
            recent.popleft()
        allowed = int(PER_MINUTE.get(method, 0) * share)
        free_at = recent[-allowed] + 60 if 0 < allowed <= len(recent) else now
        return max(free_at, self._blocked_until.get(method, now), now) - now

    async def _request(self, method: str, arguments: JsonObject) -> AsyncSlackResponse:
        if seconds := self.delay(method):
            raise errors.RateLimited(seconds)
        if method in PER_MINUTE:
            self._recent[method].append(time.monotonic())
        request = getattr(self._client, method.replace(".", "_"))
        try:
            with remote.translate_network_errors("Slack"):
                async with asyncio.timeout(remote.CALL_TIMEOUT.total):
                    answer: AsyncSlackResponse = await request(**arguments)
        except SlackApiError as refused:
            error = _error(method, refused.response)
        except MALFORMED:  # as the client raises when an answer is not a JSON object
            error = errors.Transient("the answer is not Slack's", maybe_sent=True)
        else:
            return answer
        if isinstance(error, errors.RateLimited) and method in PER_MINUTE:
            self._blocked_until[method] = time.monotonic() + error.seconds
        raise error


def _error(method: str, response: AsyncSlackResponse | aiohttp.ClientResponse) -> Exception:
    """Translate a refusal. The client passes on aiohttp's response if it could not decode it."""
    if isinstance(response, aiohttp.ClientResponse):
        status, answer = response.status, {}
    else:
        status = response.status_code
        answer = response.data if isinstance(response.data, dict) else {}
    code = answer.get("error", "")
    if status == 429 or code in ("rate_limited", "ratelimited"):
        wait = response.headers.get("Retry-After", "")
        return errors.RateLimited(max(int(wait), 1) if wait.isdecimal() else 30)
    if status >= 500 or code in _OUTAGES or not code:
        # Slack says of its own failures that some of the work may have been done.
        return errors.Transient(f"Slack answered {code or status}", maybe_sent=True)
    if code in _TOKEN_ERRORS or (code, method) == ("missing_scope", OPEN_SOCKET):
        return errors.Misconfigured(BAD_APP_TOKEN if method == OPEN_SOCKET else BAD_BOT_TOKEN)
    if code == "missing_scope":
        # Without posts nothing works, so answers are kept until that is mended.
        kind = errors.Misconfigured if method == "chat.postMessage" else errors.PlatformError
        return kind(f"The Slack app lacks the scope {answer.get('needed')}. {SCOPE_FIX}")
    kind = next((kind for kind, codes in _REFUSALS.items() if code in codes), errors.PlatformError)
    return kind(f"Slack refused {method}: {code}")
