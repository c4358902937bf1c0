"""Which addresses the `web` toolset may connect to."""

import asyncio
import socket
from collections.abc import Awaitable, Callable, Iterable
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from agent.tools.results import ToolError

Address = IPv4Address | IPv6Address
Resolver = Callable[[str], Awaitable[list[str]]]

_NAT64 = ip_network("64:ff9b::/96")
_GLOBAL_UNICAST = ip_network("2000::/3")
# Some releases of Python call these global.
_SPECIAL = tuple(map(ip_network, ("192.0.0.0/24", "192.88.99.0/24", "2001::/23", "3fff::/20")))


def is_public(address: Address) -> bool:
    """Tell whether an address is on the internet. IPv4 inside IPv6 is judged as itself."""
    if isinstance(address, IPv6Address):
        if address in _NAT64:
            return is_public(IPv4Address(address.packed[-4:]))
        if carried := address.ipv4_mapped or address.sixtofour:
            return is_public(carried)
        if address not in _GLOBAL_UNICAST:
            return False
    special = any(address in network for network in _SPECIAL)
    return address.is_global and not address.is_multicast and not special


async def resolve(host: str) -> list[str]:
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return [str(entry[4][0]) for entry in found]


class AddressGuard:
    """Refuses hosts that are neither public nor in the operator's allowed networks."""

    def __init__(self, allowed_networks: Iterable[str], resolver: Resolver) -> None:
        self._allowed = [ip_network(network) for network in allowed_networks]
        self._resolver = resolver

    async def addresses(self, host: str) -> list[Address]:
        """Resolve and check `host`. Raises `ToolError` if any of its addresses is refused.

        Connect to the addresses returned, since a second look-up could answer differently.
        """
        try:
            found = [ip_address(host)]
        except ValueError:
            try:
                found = [ip_address(text) for text in await self._resolver(host)]
            except (OSError, UnicodeError):
                found = []
        if not found:
            raise ToolError(f"{host} does not resolve")
        for address in found:
            if not is_public(address) and not any(address in net for net in self._allowed):
                raise ToolError(f"{host} is not a public address")
        return sorted(dict.fromkeys(found), key=lambda address: address.version)
