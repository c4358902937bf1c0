"""Serves fakes on a free loopback port."""

import contextlib

from aiohttp import web


@contextlib.asynccontextmanager
async def serving(*fakes):
    """Yield the base URL of one server that has every fake's `routes()`."""
    app = web.Application(client_max_size=2**26)
    for fake in fakes:
        app.add_routes(fake.routes())
    runner = web.AppRunner(app, shutdown_timeout=0.05, handler_cancellation=True, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0, backlog=2048).start()
    try:
        yield f"http://127.0.0.1:{runner.addresses[0][1]}"
    finally:
        await runner.cleanup()
