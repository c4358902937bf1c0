"""Ports for a server that must be told its port before it starts."""

import contextlib
import socket

# Below the range from which the system takes a port for port 0 or for an outgoing connection.
_PORTS = range(20_000, 32_000)
_held = []


def reserved_port():
    """Return a free TCP port of loopback, which no other test is given while this process lives.

    Holding the UDP port of the same number is what tells the other test processes.
    """
    for port in _PORTS:
        with contextlib.suppress(OSError), contextlib.ExitStack() as unless_free:
            marker = unless_free.enter_context(socket.socket(type=socket.SOCK_DGRAM))
            marker.bind(("127.0.0.1", port))
            socket.create_server(("127.0.0.1", port)).close()
            _held.append(unless_free.pop_all())
            return port
    raise RuntimeError("no port is free")
