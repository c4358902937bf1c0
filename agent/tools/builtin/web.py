"""The `web` toolset: pages as readable text, and search."""

import json
import urllib.request
from dataclasses import dataclass
from functools import partial
from typing import Any

import aiohttp
from yarl import URL

from agent.decoding import decode_page, decode_text
from agent.tools.builtin.addresses import AddressGuard, Resolver, resolve
from agent.tools.builtin.files import page
from agent.tools.decorator import tool_from_function
from agent.tools.given_urls import parse_url
from agent.tools.registry import SendsOnly, Tool
from agent.tools.results import ToolError
from agent.tools.running import preload
from agent.tools.settings import ToolSettings
from hooks.threads import call_foreign
from hooks.word_breaks import between_words

MAX_BYTES = 2 * 2**20  # after decompression
MAX_REDIRECTS = 5
MAX_RESULTS = 8
SECONDS = 30
_BRAVE = "https://api.search.brave.com/res/v1/web"
_REDIRECTS = (301, 302, 303, 307, 308)


@dataclass(frozen=True, slots=True)
class Download:
    """A response's body, up to `MAX_BYTES`, and the address that it finally came from."""

    url: URL
    content_type: str
    charset: str | None
    body: bytes

    @property
    def was_cut(self) -> bool:
        return len(self.body) == MAX_BYTES


class Web:
    """The tools that fetch pages and search."""

    def __init__(self, settings: ToolSettings, resolver: Resolver = resolve) -> None:
        self._guard = AddressGuard(settings.web.allowed_networks, resolver)
        self._search = settings.web.search
        self._seconds = min(settings.timeout, SECONDS)

    def tools(self) -> list[Tool]:
        reason = None if self._search else "tools.web.search is not set"
        tool = partial(tool_from_function, toolset="web", timeout=self._seconds, untrusted=True)
        return [
            tool(self.web_fetch, outward=SendsOnly.URL),
            tool(self.web_search, outward=SendsOnly.QUERY, unavailable=reason),
        ]

    async def web_fetch(self, url: str, offset: int = 0) -> dict[str, Any]:
        """Fetch a public web page as text, from a character offset."""
        try:
            download = await self._download(parse_url(url))
        except (aiohttp.ClientError, ValueError) as error:
            raise ToolError(f"cannot fetch {url}: {error}") from None
        if "html" in download.content_type:
            await preload("bs4")
            await preload("trafilatura")
        text = await call_foreign(_readable, download, timeout=self._seconds)
        cut = {"cut_at_bytes": MAX_BYTES} if download.was_cut else {}
        return {"url": str(download.url), **cut, **page(text, offset)}

    async def web_search(self, query: str) -> dict[str, Any]:
        """Search the web."""
        assert self._search
        brave = self._search.provider == "brave"
        url = URL((self._search.base_url or _BRAVE).rstrip("/").removesuffix("/search")) / "search"
        params = {"q": query} if brave else {"q": query, "format": "json"}
        headers = {"X-Subscription-Token": self._search.api_key} if brave else {}
        try:
            # The operator chose this address, so the guard does not apply.
            async with (
                _session() as http,
                http.get(
                    url, params=params, headers=headers, proxy=_proxy(url), allow_redirects=False
                ) as response,
            ):
                if response.status != 200:
                    raise ToolError(f"the search service answered HTTP {response.status}")
                data = json.loads(await _read(response))
            found = (data.get("web", {}) if brave else data).get("results", [])
            return {"results": [_search_result(entry) for entry in found[:MAX_RESULTS]]}
        except aiohttp.ClientError as error:
            raise ToolError(f"cannot reach the search service ({type(error).__name__})") from None
        except (ValueError, AttributeError, TypeError):
            raise ToolError("the search service did not answer with JSON results") from None

    async def _download(self, url: URL) -> Download:
        for _ in range(MAX_REDIRECTS + 1):
            # A session for each hop, so that no connection checked for one name serves another.
            async with _session() as http, await self._request(http, url) as response:
                if response.status in _REDIRECTS and "Location" in response.headers:
                    url = url.join(URL(response.headers["Location"]))
                    continue
                if response.status >= 300:
                    raise ToolError(f"{url} answered HTTP {response.status}")
                return Download(url, response.content_type, response.charset, await _read(response))
        raise ToolError(f"more than {MAX_REDIRECTS} redirects")

    async def _request(self, http: aiohttp.ClientSession, url: URL) -> aiohttp.ClientResponse:
        """Send a request to a checked address, so that nothing looks the name up again."""
        if url.scheme not in ("http", "https") or not url.raw_host:
            raise ToolError(f"{url} is not an http or https address")
        for address in await self._guard.addresses(url.raw_host):
            try:
                return await http.get(
                    url.with_host(str(address)),
                    headers={"Host": url.host_port_subcomponent or ""},
                    server_hostname=url.raw_host.rstrip(".") if url.scheme == "https" else None,
                    proxy=_proxy(url),
                    allow_redirects=False,
                )
            except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
                reason = str(error)
            except aiohttp.ClientHttpProxyError as error:
                # Its own text has the proxy's address, password included.
                reason = f"the proxy answered HTTP {error.status}"
        raise ToolError(f"cannot connect to {url.host}: {reason}")


def _session() -> aiohttp.ClientSession:
    return aiohttp.ClientSession(
        headers={"User-Agent": "Mozilla/5.0 (compatible; Sluice)"},
        timeout=aiohttp.ClientTimeout(sock_connect=10),
    )


def _proxy(url: URL) -> str | None:
    proxy = urllib.request.getproxies().get(url.scheme)
    if not proxy or urllib.request.proxy_bypass(url.host_port_subcomponent or ""):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


async def _read(response: aiohttp.ClientResponse) -> bytes:
    body = bytearray()
    while len(body) < MAX_BYTES and (chunk := await response.content.read(2**16)):
        body += chunk
    return bytes(body[:MAX_BYTES])


def _readable(download: Download) -> str:
    """Return a page's article as Markdown, or any other text as it is."""
    is_html = "html" in download.content_type
    is_media = download.content_type.startswith(("image/", "audio/", "video/"))
    decode = decode_page if is_html else decode_text
    if is_media or (decoded := decode(download.body, download.charset)) is None:
        raise ToolError(f"{download.url} is {download.content_type}, not text that can be read")
    text = decoded.text
    if not is_html:
        return text
    import trafilatura

    article = trafilatura.extract(
        text, url=str(download.url), output_format="markdown", include_links=True, fast=True
    )
    # It finds no article in a fragment or a list of links.
    return article or trafilatura.html2txt(f"<html><body>{text}</body></html>")


def _search_result(entry: dict[str, Any]) -> dict[str, Any]:
    snippet = str(entry.get("content") or entry.get("description") or "")
    snippet = snippet[: between_words(snippet, 400)]
    return {"title": entry.get("title"), "url": entry.get("url"), "snippet": snippet}
