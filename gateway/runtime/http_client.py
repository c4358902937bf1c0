"""The one HTTP client session that models and platforms share."""

from typing import Any
from urllib.request import (  # type: ignore[attr-defined]  # typeshed lacks the second
    getproxies_environment,
    proxy_bypass_environment,
)

import aiohttp
from yarl import URL

from gateway.config.environment import ConfigError
from gateway.config.values import web_url


def client_session() -> aiohttp.ClientSession:
    """Return a session without limits, timeouts or cookies. A bad proxy raises `ConfigError`.

    aiohttp's own `trust_env` would read the environment and `.netrc` on a thread for each request.
    """
    variables = getproxies_environment()
    proxies = {s: _proxy(s, variables[s]) for s in ("http", "https") if s in variables}

    class Request(aiohttp.ClientRequest):
        # Made anew for each redirect, so every host gets its own decision.
        def __init__(self, method: str, url: URL, **options: Any) -> None:
            proxy = proxies.get("https" if url.scheme in ("https", "wss") else "http")
            address = f"{url.host}:{url.port}"
            if proxy and not proxy_bypass_environment(address, variables):
                options["proxy"] = proxy
            super().__init__(method, url, **options)

    return aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0),
        cookie_jar=aiohttp.DummyCookieJar(),
        timeout=aiohttp.ClientTimeout(),
        request_class=Request,
    )


def _proxy(scheme: str, value: str) -> URL:
    try:
        return URL(web_url(value.strip() if "://" in value else f"http://{value.strip()}"))
    except ValueError as error:
        raise ConfigError(f"environment variable {scheme.upper()}_PROXY {error}") from None
