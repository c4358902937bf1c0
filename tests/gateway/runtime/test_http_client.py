import base64
import os
from unittest import mock

import aiohttp
import pytest
from aiohttp import web

from gateway.config import ConfigError
from gateway.runtime.http_client import client_session
from tests.fakes.server import serving


class Server:
    def __init__(self, name):
        self.name, self.headers = name, []

    def routes(self):
        return [web.get("/", self.answer)]

    async def answer(self, request):
        self.headers.append(request.headers)
        return web.Response(text=self.name, headers={"Set-Cookie": "visitor=1"})


@pytest.fixture(autouse=True)
def _no_proxies():
    with mock.patch.dict(os.environ, clear=True):
        yield


async def fetch(url):
    async with client_session() as http, http.get(f"{url}/") as response:
        return await response.text()


async def test_requests_take_the_proxy_unless_their_host_is_exempt():
    proxy = Server("proxy")
    async with serving(Server("origin")) as url, serving(proxy) as proxy_url:
        os.environ["HTTP_PROXY"] = proxy_url.replace("http://", "me:p%40ss@")
        assert await fetch(url) == "proxy"
        os.environ["NO_PROXY"] = "inner.example, 127.0.0.1"
        assert await fetch(url) == "origin"
    assert base64.b64decode(proxy.headers[0]["Proxy-Authorization"].split()[1]) == b"me:p@ss"


async def test_only_secure_requests_ask_the_https_proxy_for_a_tunnel():
    async with serving(Server("origin")) as url, serving(Server("proxy")) as proxy_url:
        os.environ["https_proxy"] = proxy_url
        assert await fetch(url) == "origin"
        for scheme in ("https", "wss"):
            with pytest.raises(aiohttp.ClientHttpProxyError):  # this proxy has no tunnels
                await fetch(url.replace("http", scheme))


async def test_no_cookie_is_kept():
    origin = Server("origin")
    async with serving(origin) as url, client_session() as http:
        for _ in range(2):
            await (await http.get(url.replace("127.0.0.1", "localhost"))).read()
    assert "Cookie" not in origin.headers[1]


async def test_a_proxy_that_cannot_be_used_is_named():
    os.environ["HTTPS_PROXY"] = "socks5://proxy.example:1080"
    with pytest.raises(ConfigError, match="HTTPS_PROXY takes a URL"):
        client_session()
