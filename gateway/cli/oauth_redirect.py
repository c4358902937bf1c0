"""Gets the address that a browser was redirected to after an OAuth sign-in.

A browser on this machine delivers it to a loopback port. From anywhere else that page cannot load,
and the person pastes its address. Both ways are open at once, and the first to arrive counts.
"""

import asyncio
import contextlib
import os
import socket
import sys
from collections.abc import AsyncIterator, Iterator
from urllib.parse import parse_qs, urlsplit

import click
from aiohttp import web

_LOOPBACK = {"127.0.0.1": "127.0.0.1", "localhost": "127.0.0.1", "::1": "::1"}


class RedirectReceiver:
    """Waits for one redirect. `uri` is where the authorization server must send the browser."""

    def __init__(self, uri: str) -> None:
        self.uri = uri
        self._listening = False
        self._state: str | None = None
        self._typed = b""
        self._address: asyncio.Future[str] = asyncio.get_running_loop().create_future()

    @contextlib.asynccontextmanager
    async def listening(self) -> AsyncIterator[None]:
        """Serve `uri` if it is on loopback. A port of 0 in it becomes a free one."""
        with self._bind() or contextlib.nullcontext() as listener:
            runner = web.ServerRunner(web.Server(self._on_request, access_log=None))
            await runner.setup()
            try:
                if listener:
                    await web.SockSite(runner, listener).start()
                    self._listening = True
                yield
            finally:
                await runner.cleanup()

    async def wait(self, state: str) -> str:
        """Return the address that carries `state`, which tells this sign-in from any other."""
        self._state = state
        with self._reading_stdin():
            return await self._address

    def _bind(self) -> socket.socket | None:
        url = urlsplit(self.uri)
        if url.scheme != "http" or not (host := _LOOPBACK.get(url.hostname or "")):
            return None
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        try:
            listener = socket.create_server(
                (host, 80 if url.port is None else url.port), family=family
            )
        except OSError as error:
            reason = os.strerror(error.errno or 0)
            click.echo(
                f"Cannot listen on {url.netloc} ({reason}), so only pasting works.", err=True
            )
            return None
        if url.port == 0:
            netloc = f"{url.netloc.removesuffix(':0')}:{listener.getsockname()[1]}"
            self.uri = self.uri.replace(url.netloc, netloc, 1)
        return listener

    def _accept(self, address: str) -> bool:
        if parse_qs(address.partition("?")[2].partition("#")[0]).get("state") != [self._state]:
            return False
        if not self._address.done():
            self._address.set_result(address)
        return True

    async def _on_request(self, request: web.BaseRequest) -> web.Response:
        if self._accept(f"http://{urlsplit(self.uri).netloc}{request.raw_path}"):
            return web.Response(text="You can close this page. The terminal has the result.")
        return web.Response(status=404, text="This is not the sign-in that Sluice is waiting for.")

    @contextlib.contextmanager
    def _reading_stdin(self) -> Iterator[None]:
        """Read on the loop, as a thread could not be stopped if the redirect comes first."""
        loop = asyncio.get_running_loop()
        try:
            descriptor = sys.stdin.fileno()
            loop.add_reader(descriptor, self._on_input, descriptor)
        except OSError:  # stdin is /dev/null or a file
            self._on_end_of_input()
            yield
            return
        try:
            yield
        finally:
            loop.remove_reader(descriptor)

    def _on_input(self, descriptor: int) -> None:
        data = os.read(descriptor, 2**16)
        *lines, self._typed = (self._typed + (data or b"\n")).split(b"\n")
        for line in filter(None, (it.decode(errors="replace").strip() for it in lines)):
            # Some browsers leave the scheme out of what is copied.
            if not self._accept(line if line.startswith("http") else f"http://{line}"):
                click.echo("That is not this sign-in's address. Paste all of it.", err=True)
        if not data:
            asyncio.get_running_loop().remove_reader(descriptor)
            self._on_end_of_input()

    def _on_end_of_input(self) -> None:
        if self._address.done():
            return
        if self._listening:
            click.echo("Nothing can be pasted here. Waiting for the browser.", err=True)
        else:
            message = "there is no input to paste the address into; run this in a terminal"
            self._address.set_exception(click.ClickException(message))
