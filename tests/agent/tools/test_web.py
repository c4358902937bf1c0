import asyncio
import gzip
from ipaddress import IPv6Address, ip_address

import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st
from yarl import URL

from agent.tools import ToolError
from agent.tools.builtin.addresses import is_public
from agent.tools.builtin.web import MAX_BYTES, Web
from agent.tools.settings import ToolSettings, WebSettings
from tests.fakes.server import serving

OPEN = {"allowed_networks": ["127.0.0.1/32"]}
ARTICLE = "<p>Blåbær grow on low shrubs in the northern forests, and ripen late in summer.</p>"
RUSSIAN = "Отчёт о продажах за месяц"


class Site:
    def __init__(self):
        self.requests = []

    def routes(self):
        return [web.get("/{name:.*}", self.answer)]

    async def answer(self, request):
        self.requests.append(request)
        match request.match_info["name"]:
            case "article" | "fragment" as name:
                html = f"<html><script>var x</script><body>{ARTICLE * 5}</body></html>"
                body = (html if name == "article" else "<b>Blåbær</b>").encode("latin-1")
                return web.Response(body=body, content_type="text/html", charset="latin-1")
            case "undeclared":
                return web.Response(body=RUSSIAN.encode("cp1251"), content_type="text/plain")
            case "meta":
                body = f'<meta charset="koi8-r"><p>{RUSSIAN}</p>'.encode("koi8-r")
                return web.Response(body=body, content_type="text/html")
            case "cut":  # the limit falls between the two bytes of the last letter
                start = RUSSIAN.encode().ljust(MAX_BYTES - 1)
                return web.Response(body=start + "я".encode(), content_type="text/plain")
            case "redirect":
                raise web.HTTPFound(request.query.get("to", "/redirect"))
            case "bomb":
                body = gzip.compress(b"a" * MAX_BYTES * 5, 1)
                return web.Response(body=body, headers={"Content-Encoding": "gzip"})
            case "picture":
                return web.Response(body=b"\x89PNG", content_type="image/png")
            case "missing":
                raise web.HTTPNotFound
            case "stall":
                await asyncio.Event().wait()
            case "search":
                found = {"results": [{"title": "T", "url": "U", "content": request.query["q"]}]}
                keyed = request.headers.get("X-Subscription-Token") == "key"
                return web.json_response({"web": found} if keyed else found)
        return web.Response(text="plain")


@pytest.fixture
async def site(bench):
    site = Site()
    async with serving(site) as site.url:
        site.port = URL(site.url).port
        yield site


def resolving(*answers):
    """The web tools, with a resolver that gives these answers in turn."""
    pending = list(answers)

    async def resolver(host):
        return pending.pop(0)

    return Web(ToolSettings(web=WebSettings(**OPEN)), resolver)


@pytest.mark.parametrize(
    "address",
    [
        *("0.0.0.0", "10.0.0.1", "100.64.0.1", "127.0.0.1", "169.254.1.1", "172.16.0.1"),
        *("192.0.0.99", "192.168.0.1", "198.18.0.1", "224.0.0.1", "255.255.255.255"),
        *("::", "::1", "::127.0.0.1", "::ffff:0:a00:1", "64:ff9b:1::1", "2001::1"),
        *("fc00::1", "fe80::1%lo", "fec0::1", "ff02::1"),
    ],
)
def test_special_addresses_are_not_public(address):
    assert not is_public(ip_address(address))


def test_ordinary_addresses_are_public():
    assert is_public(ip_address("11.0.0.1"))
    assert is_public(ip_address("2a00::1"))


@given(st.ip_addresses(v=4))
def test_an_ipv4_address_inside_an_ipv6_one_is_judged_as_itself(address):
    forms = (f"::ffff:{address}", f"64:ff9b::{address}", 0x2002 << 112 | int(address) << 80)
    assert {is_public(IPv6Address(form)) for form in forms} == {is_public(address)}


@pytest.mark.parametrize(
    "host", ["127.0.0.1", "localhost", "2130706433", "0x7f.1", "[::ffff:127.0.0.1]", "a@127.0.0.1"]
)
async def test_loopback_is_refused_however_it_is_spelled(bench, site, host):
    bench.load()
    assert "not a public" in await bench.error("web_fetch", {"url": f"http://{host}:{site.port}/"})
    assert not site.requests


async def test_the_address_that_was_checked_is_the_one_connected_to(site):
    page = await resolving(["127.0.0.1"]).web_fetch(f"http://site.test:{site.port}/")
    assert page["content"] == "plain"
    assert site.requests[0].host == f"site.test:{site.port}"


async def test_a_name_is_judged_again_at_each_redirect_and_by_all_its_addresses(site):
    tools = resolving(["127.0.0.1"], ["127.0.0.1", "::ffff:127.0.0.1"])
    with pytest.raises(ToolError, match="not a public address"):
        await tools.web_fetch(f"http://site.test:{site.port}/redirect?to=/plain")
    assert len(site.requests) == 1


@pytest.mark.parametrize("path", ["article", "fragment", "redirect?to=/article"])
async def test_a_page_comes_back_as_readable_text(bench, site, path):
    bench.load(web=OPEN)
    text = (await bench.json("web_fetch", {"url": f"{site.url}/{path}"}))["content"]
    assert "Blåbær" in text
    assert "<" not in text
    assert "var x" not in text


@pytest.mark.parametrize(
    ("path", "said"),
    [
        ("redirect", "more than 5 redirects"),
        ("redirect?to=file:///nothing", "not an http or https address"),
        ("missing", "HTTP 404"),
        ("picture", "image/png, not text"),
    ],
)
async def test_what_cannot_be_read_is_a_clear_error(bench, site, path, said):
    bench.load(web=OPEN)
    assert said in await bench.error("web_fetch", {"url": f"{site.url}/{path}"})


async def test_size_and_time_are_capped(bench, site):
    bench.load(web=OPEN)
    page = await bench.json("web_fetch", {"url": f"{site.url}/bomb"})
    assert page["total_chars"] == page["cut_at_bytes"] == MAX_BYTES
    bench.load(web=OPEN, timeout=0.1)
    assert "timed out" in await bench.error("web_fetch", {"url": f"{site.url}/stall"})


async def test_a_proxy_is_asked_for_the_checked_address_and_not_the_name(site, monkeypatch):
    asked = []

    async def proxy(reader, writer):
        asked.append((await reader.readuntil(b"\r\n\r\n")).decode().split()[:2])
        writer.write(b"HTTP/1.1 403 Forbidden\r\nContent-Length: 0\r\n\r\n")
        writer.close()

    async with await asyncio.start_server(proxy, "127.0.0.1", 0) as server:
        port = server.sockets[0].getsockname()[1]
        monkeypatch.setenv("HTTPS_PROXY", f"http://user:word@127.0.0.1:{port}")
        url = f"https://site.test:{site.port}/"
        with pytest.raises(ToolError, match=r"site.test: the proxy answered HTTP 403$"):
            await resolving(["127.0.0.1"]).web_fetch(url)
        with pytest.raises(ToolError, match="not a public address"):
            await resolving(["::ffff:127.0.0.1"]).web_fetch(url)
        monkeypatch.setenv("HTTP_PROXY", f"127.0.0.1:{port}")
        monkeypatch.setenv("NO_PROXY", "site.test")
        assert await resolving(["127.0.0.1"]).web_fetch(url.replace("https", "http"))
    assert asked == [["CONNECT", f"127.0.0.1:{site.port}"]]


@pytest.mark.parametrize("service", [{}, {"provider": "brave", "api_key": "key"}])
async def test_search_is_offered_once_a_service_is_set(bench, site, service):
    bench.load()
    assert "web_search" not in await bench.offered()
    bench.load(web={"search": {"base_url": site.url, **service}})
    found = await bench.json("web_search", {"query": "a & b"})
    assert found == {"results": [{"title": "T", "url": "U", "snippet": "a & b"}]}


@pytest.mark.parametrize("path", ["undeclared", "meta", "cut"])
async def test_a_page_is_read_in_its_own_encoding(bench, site, path):
    bench.load(web=OPEN)
    assert RUSSIAN in (await bench.json("web_fetch", {"url": f"{site.url}/{path}"}))["content"]
