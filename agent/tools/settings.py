"""The parts of `config.yaml` that shape tools."""

import re
from ipaddress import ip_network
from typing import Annotated, Literal
from urllib.parse import urlsplit

from msgspec import Meta, Struct, field

Seconds = Annotated[float, Meta(gt=0)]


class TerminalSettings(Struct, kw_only=True, forbid_unknown_fields=True):
    unconfined: bool = False  # accepted only where the sandbox cannot work
    network: bool = True
    env: dict[str, str] = {}


class SearchSettings(Struct, kw_only=True, forbid_unknown_fields=True):
    provider: Literal["searxng", "brave"] = "searxng"
    base_url: str = ""  # empty means the provider's own
    api_key: str = ""

    def __post_init__(self) -> None:
        if self.provider == "searxng" and not self.base_url:
            raise ValueError("searxng needs a base_url")
        if self.provider == "brave" and not self.api_key:
            raise ValueError("brave needs an api_key")


class WebSettings(Struct, kw_only=True, forbid_unknown_fields=True):
    search: SearchSettings | None = None
    allowed_networks: list[str] = []  # reachable although they are not public

    def __post_init__(self) -> None:
        for network in self.allowed_networks:
            ip_network(network)


class ToolMarks(Struct, kw_only=True, forbid_unknown_fields=True):
    """One entry of `tools.marks`. None leaves what the tool says of itself."""

    untrusted: bool | None = None
    outward: bool | None = None


class ToolSettings(Struct, kw_only=True, forbid_unknown_fields=True):
    """The `tools` section."""

    toolsets: dict[str, list[str]] = {}  # a name, and the toolsets that it includes
    timeout: Seconds = 120
    workspace: str = "workspace"  # relative to the home folder
    send_binary_files: bool = False  # no gate or filter can read them
    guard: Literal["ask", "watch", "off"] = "watch"
    marks: dict[str, ToolMarks] = {}  # by the name of a tool, or else of its toolset
    terminal: TerminalSettings = field(default_factory=TerminalSettings)
    web: WebSettings = field(default_factory=WebSettings)


class OAuthSettings(Struct, kw_only=True, forbid_unknown_fields=True):
    """For what an MCP server's own metadata cannot supply. Most servers need none of it."""

    client_id: str = ""  # empty registers a client at the first sign-in
    client_secret: str = ""
    scope: str = ""  # separated by spaces; empty takes those that the server suggests
    redirect_uri: str = ""  # empty is a free loopback port

    def __post_init__(self) -> None:
        if self.client_secret and not self.client_id:
            raise ValueError("a client_secret needs a client_id")
        if not re.fullmatch(r"[ !#-\[\]-~]*", self.scope):  # the characters of RFC 6749
            raise ValueError("scope takes names separated by spaces")
        if self.redirect_uri and not _is_redirect_uri(self.redirect_uri):
            raise ValueError("redirect_uri takes a URL such as http://127.0.0.1:8765/callback")


def _is_redirect_uri(text: str) -> bool:
    try:
        url = urlsplit(text)
        url.port  # noqa: B018 - raises for one that is no number
    except ValueError:
        return False
    return url.scheme in ("http", "https") and bool(url.hostname) and not re.search(r"[\s{#]", text)


class McpServer(Struct, kw_only=True, forbid_unknown_fields=True):
    """One entry of `mcp_servers`."""

    command: str = ""
    args: list[str] = []
    env: dict[str, str] = {}
    url: str = ""
    headers: dict[str, str] = {}
    oauth: OAuthSettings = field(default_factory=OAuthSettings)
    enabled: bool = True
    needs_approval: bool = False
    timeout: Seconds | None = None  # for one call; None is `tools.timeout`

    def __post_init__(self) -> None:
        if bool(self.command) == bool(self.url):
            raise ValueError("an MCP server needs either a command or a url")
        if self.oauth != OAuthSettings() and (self.command or self.has_credentials):
            raise ValueError("oauth needs a url, and no Authorization header or password in it")

    @property
    def has_credentials(self) -> bool:
        """Whether the config fills the Authorization header, which OAuth would replace."""
        in_url = "@" in urlsplit(self.url).netloc
        return in_url or "authorization" in map(str.lower, self.headers)
