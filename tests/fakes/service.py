"""What the fake Telegram and Discord do alike with a request: record, fail and ration it."""

import asyncio
import json
import time

from aiohttp import web

JITTER = 0.25  # seconds by which a well-paced call may come early


class Buckets:
    """Token buckets, each named by a key."""

    def __init__(self):
        self._full_at = {}

    def take(self, *limits):
        """Take a token from each (key, per second, burst), or return the seconds to wait."""
        now = time.monotonic()
        after = {key: max(self._full_at.get(key, 0), now) + 1 / rate for key, rate, _ in limits}
        wait = max(after[key] - now - burst / rate for key, rate, burst in limits)
        if wait > JITTER:
            return wait
        self._full_at |= after
        return 0


async def read(http):
    """The parameters, the uploads as {field: (name, bytes)}, and all of it as one text."""
    params, uploads = dict(http.query), {}
    if http.content_type == "application/json":
        params = await http.json()
    else:
        for field, value in (await http.post()).items():
            if isinstance(value, web.FileField):
                with value.file:
                    uploads[field] = (value.filename, value.file.read())
            else:
                params[field] = value
    files = [f"{name} {data.decode(errors='replace')}" for name, data in uploads.values()]
    return params, uploads, " ".join([http.path, json.dumps(params, ensure_ascii=False), *files])


async def answer(platform, http, request, perform, fail):
    """Record the request, and answer with `await perform()` or, under a fault, `fail(fault)`.

    A fault with status 200 only delays or drops the usual answer.
    """
    platform.requests.append(request)
    fault = platform.fault(request)
    if fault is None:
        response = await perform()
    else:
        response = await perform() if fault.after else None
        await asyncio.sleep(fault.hang)
        if fault.drop:
            request.status = 0
            http.transport.abort()
            return web.Response(status=500)
        if fault.status != 200 or fault.retry_after is not None:
            response = fail(fault)
        elif response is None:
            response = await perform()
    request.status = response.status
    return response
