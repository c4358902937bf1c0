"""The node's HTTP server: health, metrics, the console, triggers, and the routes of adapters."""

import contextlib
from collections.abc import AsyncIterator
from functools import partial

import structlog
from aiohttp import web

from gateway.config.settings import DEFAULT_PORT, StartError
from gateway.runtime import health
from gateway.services import Services

log = structlog.get_logger()


@contextlib.asynccontextmanager
async def serving(
    services: Services, routes: list[web.RouteDef], console: web.RouteDef
) -> AsyncIterator[int | None]:
    """Yield the port, or None if the default one is taken. `routes` are the adapters'.

    Triggers cannot do without it, as their posts and secrets would go to whoever has the port.
    """
    settings = services.node.config.settings.http
    app = web.Application()
    app.add_routes([*routes, console])
    app.router.add_get("/healthz", partial(_verdict, services, "healthy"))
    app.router.add_get("/readyz", partial(_verdict, services, "ready"))
    app.router.add_get("/metrics", partial(_metrics, services))
    app.router.add_post("/triggers/{name}", partial(_trigger, services))
    runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.2)
    await runner.setup()
    port: int | None = DEFAULT_PORT if settings.port is None else settings.port
    try:
        await web.TCPSite(runner, settings.host, port).start()
        port = runner.addresses[0][1]
        log.info("serving HTTP", host=settings.host, port=port)
    except OSError as error:
        trouble = f"cannot listen on {settings.host}:{port} ({error.strerror}); set http.port"
        if settings.port is not None or services.node.config.settings.triggers:
            await runner.cleanup()
            raise StartError(trouble) from error
        (log.error if routes else log.warning)("running without HTTP", reason=trouble)
        port = None
    try:
        yield port
    finally:
        await runner.cleanup()


async def _trigger(services: Services, request: web.Request) -> web.Response:
    """Serve a trigger. The route is always there, since a reload may add the first one."""
    from gateway.inbound import triggers

    return await triggers.serve(services, request)


async def _verdict(services: Services, quality: str, _: web.Request) -> web.Response:
    checks = (await health.report(services)).checks
    failing = [check.part for check in checks if not getattr(check, quality)]
    redact = services.node.config.pipeline.filters.redact
    body = {"ok": not failing, "checks": {check.part: redact(check.state) for check in checks}}
    return web.json_response(body, status=503 if failing else 200)


async def _metrics(services: Services, _: web.Request) -> web.Response:
    report = await health.report(services)
    gauges = {
        "queue_depth": {name: float(depth) for name, (depth, _) in report.queues.items()},
        "queue_age_seconds": {name: age for name, (_, age) in report.queues.items()},
        "healthy": {check.part: float(check.healthy) for check in report.checks},
    }
    headers = {"Content-Type": "text/plain; version=0.0.4; charset=utf-8"}
    return web.Response(body=services.metrics.exposition(gauges), headers=headers)
