"""`POST /triggers/NAME`: who may post, how much and how often.

A request counts against the limits only once it has shown the secret, and is answered only once
its post is committed. One that is refused leaves nothing behind, so it can be sent again.
"""

import asyncio
import hmac
import re
from collections.abc import Mapping

import structlog
from aiohttp import web

from gateway.config.settings import Limits, TriggerSettings
from gateway.inbound.post_body import read_body
from gateway.services import Services
from gateway.store import counters, posts, sessions
from gateway.store.database import StoreError, Tx
from gateway.store.work import IncomingPost
from hooks.offload import offload

log = structlog.get_logger()
MAX_BYTES, READ_SECONDS = 2**20, 10
SIGNATURE = "X-Hub-Signature-256"
# The first that a request has. A proxy may give each try an X-Request-ID of its own.
DELIVERY_HEADERS = (
    "X-GitHub-Delivery",
    "Idempotency-Key",
    "X-Idempotency-Key",
    "Webhook-ID",
    "Svix-ID",
    "X-Gitlab-Event-UUID",
    "X-Delivery-ID",
    "X-Request-ID",
)


class RequestRefused(Exception):
    """A request is not taken. Raised in a transaction, it undoes all that the request did."""

    def __init__(self, status: int, why: str, headers: Mapping[str, str] | None = None) -> None:
        self.response = web.json_response({"error": why}, status=status, headers=headers)
        self.why = why


async def serve(services: Services, request: web.Request) -> web.Response:
    name, settings = request.match_info["name"], services.node.config.settings
    if (trigger := settings.triggers.get(name)) is None:
        return RequestRefused(404, "there is no trigger of that name").response
    try:
        body = await _authenticated_body(request, trigger.secret)
        text = await _text(request, body, trigger, settings.limits)
        delivery = next(filter(None, map(request.headers.get, DELIVERY_HEADERS)), "")
        now, route = services.clock.now(), sessions.parse_address(trigger.to).platform
        post = IncomingPost(posts.message(name, trigger.to, text, now, delivery), trigger.prompt)
        try:
            is_new = await services.db.write(_store, route, post, settings.limits, now)
        except StoreError:
            raise RequestRefused(503, "the store is unavailable", {"Retry-After": "5"}) from None
    except RequestRefused as refusal:
        # Anyone can make a request without the secret, and must not be able to fill the log.
        report = log.debug if refusal.response.status in (401, 408, 413) else log.warning
        report("refused a trigger's request", trigger=name, reason=refusal.why)
        return refusal.response
    status = "accepted" if is_new else "duplicate"
    return web.json_response({"status": status}, status=202 if is_new else 200)


async def _authenticated_body(request: web.Request, secret: str) -> bytes:
    scheme, _, token = request.headers.get("Authorization", "").partition(" ")
    if scheme.lower() == "bearer" and _is_same(token.strip(), secret):
        return await _read(request)
    if signature := request.headers.get(SIGNATURE):
        body = await _read(request)
        if _is_same(
            signature.lower(), f"sha256={hmac.digest(secret.encode(), body, 'sha256').hex()}"
        ):
            return body
    why = f"give the trigger's secret as a bearer token, or sign the body with it in {SIGNATURE}"
    raise RequestRefused(401, why, {"WWW-Authenticate": "Bearer"})


def _is_same(given: str, expected: str) -> bool:
    return hmac.compare_digest(given.encode(errors="surrogateescape"), expected.encode())


async def _read(request: web.Request) -> bytes:
    too_large = RequestRefused(413, f"the body is over the limit of {MAX_BYTES:,} bytes")
    if (request.content_length or 0) > MAX_BYTES:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(READ_SECONDS):
            async for piece in request.content.iter_any():
                body += piece
                if len(body) > MAX_BYTES:
                    raise too_large
    except TimeoutError:
        raise RequestRefused(408, f"the body did not arrive in {READ_SECONDS} seconds") from None
    except web.RequestPayloadError:
        raise RequestRefused(400, "the body is not in the encoding that its headers name") from None
    return bytes(body)


async def _text(request: web.Request, body: bytes, trigger: TriggerSettings, limits: Limits) -> str:
    content_type = request.headers.get("Content-Type", "")
    try:
        text = await offload(len(body), lambda: read_body(body, content_type))
    except ValueError as error:
        raise RequestRefused(400, str(error)) from None
    if len(text) > limits.message_chars:
        raise RequestRefused(
            413, f"the text is over the limit of {limits.message_chars:,} characters"
        )
    if not (text or trigger.prompt):
        raise RequestRefused(400, "the body is empty, so there is nothing to post")
    event = request.headers.get("X-GitHub-Event", "")  # which GitHub's payloads do not name
    return f"GitHub event: {event}\n{text}" if re.fullmatch(r"[a-z_]{1,64}", event) else text


def _store(tx: Tx, route: str, post: IncomingPost, limits: Limits, now: float) -> bool:
    """Return False for a repeat, which no limit refuses."""
    if not posts.accept(tx, route, post, now):
        return False
    sender, rate = post.creator.sender, limits.messages_per_minute
    if counters.count_message(tx, sessions.person(route, sender), now, now) > rate:
        wait = {"Retry-After": str(60 - int(now) % 60)}
        raise RequestRefused(429, f"the trigger is over the limit of {rate:,} posts a minute", wait)
    if posts.count_waiting(tx, route, sender) > limits.queued_messages:
        why = f"{limits.queued_messages:,} of the trigger's posts are waiting, which is the limit"
        raise RequestRefused(429, why, {"Retry-After": "60"})
    return True
