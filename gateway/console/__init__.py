"""The operator's web console: static pages, and the JSON calls behind them.

Every request passes `serve`, which checks the token and runs the filters over everything that goes
out. So a call only reads or changes the store, and cannot forget either. The package is imported
when the console is first opened.
"""

import asyncio
import hmac
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

import msgspec
from aiohttp import web

from gateway.console import (
    conversations,
    cost,
    manage,
    overview,
    people,
    playground,
    reviews,
    transcripts,
    turn_query,
)
from gateway.services import Services
from gateway.store import reports
from gateway.store.database import StoreError, Superseded
from hooks.surrogates import repair_surrogates

COOKIE = "sluice_console"
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_FILES = {f"/{path.name}": path for path in Path(__file__).with_name("static").iterdir()}
_CALLS: dict[str, tuple[type, Callable[[Services, Any], Awaitable[object]]]] = {
    "GET /api/overview": (overview.Period, overview.report),
    "GET /api/status": (dict, overview.status),
    "GET /api/cost": (cost.Breakdown, cost.report),
    "GET /api/filters": (dict, conversations.choices),
    "GET /api/transcript": (transcripts.TranscriptRequest, transcripts.page),
    "GET /api/turns": (turn_query.TurnSearch, conversations.turns),
    "GET /api/turn": (conversations.TurnId, conversations.turn),
    "GET /api/people": (people.PeopleSearch, people.listing),
    "POST /api/person": (people.AccessChange, people.change),
    "POST /api/erase": (people.PersonId, people.erase),
    "GET /api/manage": (manage.ManageCursor, manage.listing),
    "POST /api/goal": (manage.GoalSwitch, manage.switch_goal),
    "POST /api/job": (manage.JobSwitch, manage.switch_job),
    "POST /api/pairing": (manage.PairingApproval, manage.approve),
    "GET /api/reviews": (dict, reviews.listing),
    "POST /api/review": (reviews.ReviewDecision, reviews.decide),
    "GET /api/playground": (dict, playground.choices),
    "POST /api/playground": (playground.Trial, playground.run),
}


async def serve(services: Services, request: web.Request) -> web.Response:
    ticket = _ticket(services.node.config.settings.http.console_token)
    by_link = hmac.compare_digest(_ticket(request.query.get("token", "")), ticket)
    by_cookie = hmac.compare_digest(_ticket(request.cookies.get(COOKIE, "")), _ticket(ticket))
    try:
        if not (by_link or by_cookie):
            raise web.HTTPUnauthorized(text="Run `sluice console` and open the link it prints.")
        response = await _respond(services, request)
    except web.HTTPException as refusal:
        response = web.Response(status=refusal.status, text=refusal.text)
    except (msgspec.DecodeError, UnicodeError) as error:
        response = web.Response(status=400, text=f"The request is not valid: {error}")
    except Superseded:
        response = web.Response(status=409, text="That has changed or expired. Nothing was done.")
    except StoreError:
        response = web.Response(status=503, text="The store is failing. The log has the cause.")
    if by_link:
        secure = request.headers.get("X-Forwarded-Proto") == "https"
        response.set_cookie(
            COOKIE, ticket, path="/console", httponly=True, samesite="Lax", secure=secure
        )
    response.headers.update(HEADERS)
    return response


async def _respond(services: Services, request: web.Request) -> web.Response:
    if not (path := request.match_info["path"]):
        return web.Response(status=303, headers={"Location": "/console/"})
    if file := _FILES.get("/index.html" if path == "/" else path):
        return web.Response(text=file.read_text("utf-8"), content_type=_TYPES[file.suffix])
    if (call := f"{request.method} {path}") not in _CALLS:
        raise web.HTTPNotFound
    kind, handle = _CALLS[call]
    answer = await handle(services, await _arguments(request, kind))
    filters = services.node.config.pipeline.filters
    return web.json_response(await asyncio.to_thread(reports.filtered, filters, answer))


def _ticket(secret: str) -> str:
    """Return a digest of the token, which as a cookie does not give the token away.

    It is ASCII and of one length, so it can be compared in constant time.
    """
    return hmac.new(repair_surrogates(secret).encode(), COOKIE.encode(), "sha256").hexdigest()


async def _arguments(request: web.Request, kind: type) -> object:
    # SameSite lets in other ports of this host. A page there cannot send JSON without leave.
    foreign = request.headers.get("Sec-Fetch-Site", "none") not in ("same-origin", "none")
    if foreign or (request.method == "POST" and request.content_type != "application/json"):
        raise web.HTTPForbidden(text="Only the console's own page may ask for this.")
    if request.method == "POST":
        return msgspec.json.decode(await request.read(), type=kind)
    return msgspec.convert(dict(request.query), kind, strict=False)
