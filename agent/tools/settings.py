"""The parts of `config.yaml` that shape tools."""

from ipaddress import ip_network
from typing import Annotated, Literal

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


class ToolSettings(Struct, kw_only=True, forbid_unknown_fields=True):
    toolsets: dict[str, list[str]] = {}  # a name, and the toolsets that it includes
    timeout: Seconds = 120
    workspace: str = "workspace"  # relative to the home folder
    send_binary_files: bool = False  # no gate or filter can read them
    terminal: TerminalSettings = field(default_factory=TerminalSettings)
    web: WebSettings = field(default_factory=WebSettings)


class McpServer(Struct, kw_only=True, forbid_unknown_fields=True):
    command: str = ""
    args: list[str] = []
    env: dict[str, str] = {}
    url: str = ""
    headers: dict[str, str] = {}
    enabled: bool = True
    needs_approval: bool = False
    timeout: Seconds | None = None  # for one call; None is `tools.timeout`

    def __post_init__(self) -> None:
        if bool(self.command) == bool(self.url):
            raise ValueError("an MCP server needs either a command or a url")
