"""A file as part of a request, for the adapters that upload one."""

from aiohttp.abc import AbstractStreamWriter
from aiohttp.payload import Payload

PIECE_BYTES = 256 * 1024


class Upload(Payload):
    """Writes bytes a piece at a time, as fast as the connection takes them.

    aiohttp would hand plain bytes to the transport all at once, which copies and encrypts the whole
    file on the event loop. It copies a `BytesIO` too, to learn its size.
    """

    _autoclose = True  # it holds nothing that needs closing

    def __init__(self, data: bytes, name: str) -> None:
        super().__init__(data, filename=name)  # from which it tells the content's type
        self._size = len(data)

    async def write(self, writer: AbstractStreamWriter) -> None:
        for start in range(0, len(self._value), PIECE_BYTES):
            await writer.write(self._value[start : start + PIECE_BYTES])

    def decode(self, encoding: str = "utf-8", errors: str = "strict") -> str:
        return str(self._value, encoding, errors)
