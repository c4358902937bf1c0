"""The one place where the bytes of a file or a web page become text.

chardet chooses among the code pages. Unicode is not left to it, since it takes UTF-8 with a
terminal's colours for binary data, and its models take about 60 MB once they are loaded.
"""

import codecs
import io
import threading
from collections.abc import Iterator
from typing import AnyStr

from msgspec import Struct

PIECE_BYTES = 2**18
# What Windows and its console save text in. Each further code page is one more way to misread a
# lone accent, so the rarer ones are left out.
_COMMON = (
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp874"),
    *("cp866", "koi8-r", "cp932", "euc-jp", "gb18030", "big5", "cp949"),
)
# The codecs that keep a byte-order mark in the text, for those that would take it out.
_MARKED = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_CHARACTERS_PER_STRAY_BYTE = 2  # a code page's bytes form far fewer UTF-8 characters by chance
# Side by side, calls are no faster, and each takes tens of megabytes for a large file.
_detecting = threading.Lock()


class DecodedText(Struct, frozen=True):
    """A text, and how it was stored."""

    text: str  # without the byte-order mark
    encoding: str  # a Python codec that adds no mark of its own
    has_bom: bool

    def encode(self, text: str) -> bytes:
        """Store `text` in the same way. Raises `UnicodeEncodeError` if the encoding cannot."""
        return ("\ufeff" * self.has_bom + text).encode(self.encoding)

    @property
    def encoding_for_chat(self) -> str:
        """The codec to send it in, which is UTF-8, so that its reader need not guess.

        Unless the original was plain UTF-8 or ASCII it gets a byte-order mark, which Excel needs,
        and which overrides an encoding that the text itself declares.
        """
        plain = not self.has_bom and (self.encoding == "utf-8" or self.text.isascii())
        return "utf-8" if plain else "utf-8-sig"


def detect_encoding(data: bytes, *, any_encoding: bool = False) -> str | None:
    """Name the Python codec that fits `data` best, or return None if none does.

    `any_encoding` suits a web page, which is long and often names its own. A few words can be too
    little to tell code pages apart. A code page needs a library to be imported, and a large file
    takes time, so keep this off the event loop.
    """
    if marked := next((it for mark, it in _MARKED.items() if data.startswith(mark)), None):
        return marked
    if _is_utf_8(data) and not (any_encoding and b"\x1b$" in data):  # ISO-2022 has only 7 bits
        return "utf-8"
    import chardet

    with _detecting:
        fitting = chardet.detect_all(
            data,
            max_bytes=len(data),
            include_encodings=None if any_encoding else _COMMON,
            ignore_threshold=True,
        )
    # A lone £ or ñ fits several code pages about equally well. So the most used one has a head
    # start, which is larger the less text there is to go by.
    weights: dict[str | None, float] = {"Windows-1252": 1.1 + 16 / len(data)}
    found = max(fitting, key=lambda it: it["confidence"] * weights.get(it["encoding"], 1))
    return found["encoding"] and codecs.lookup(found["encoding"]).name


def _is_utf_8(data: bytes) -> bool:
    """Tell whether the bytes are UTF-8, apart from a few stray ones such as logs have.

    The library takes a text with one stray byte for a code page, which garbles all the rest.
    """
    stray_bytes, characters = len(data), 0
    for text in codecs.iterdecode(_pieces(data), "utf-8", "ignore"):
        stray_bytes -= len(text.encode())
        characters += len(text) - len(text.encode("ascii", "ignore"))
    return characters >= stray_bytes * _CHARACTERS_PER_STRAY_BYTE


def decode_text(data: bytes, *, any_encoding: bool = False) -> DecodedText | None:
    """Decode text as `detect_encoding` says, with U+FFFD for a stray byte. None means binary."""
    encoding = detect_encoding(data, any_encoding=any_encoding)
    if encoding is None or data.startswith(b"%PDF-"):  # which may have no other sign of it
        return None
    text = data.decode(encoding, "replace")
    if "\0" in text:
        return None
    return DecodedText(text.removeprefix("\ufeff"), encoding, text.startswith("\ufeff"))


def decode_in_pieces(data: bytes, encoding: str) -> Iterator[str]:
    """Yield the text a piece at a time, since all of it may take four times the file's memory.

    A piece ends with a line, unless that line is very long. Raises `UnicodeError` on reaching
    binary data.
    """
    text = ""
    for number, more in enumerate(codecs.iterdecode(_pieces(data), encoding, "replace")):
        if end := text.rfind("\n") + 1 or len(text):
            yield text[:end]
        if "\0" in more:
            raise UnicodeError("text has no NUL")
        text = text[end:] + (more if number else more.removeprefix("\ufeff"))
    yield text


def encode_in_pieces(text: str, encoding: str) -> bytes:
    """Do what `str.encode` does, which on a thread would hold the GIL from start to end."""
    encoded = io.BytesIO()
    encoded.writelines(codecs.iterencode(_pieces(text), encoding))
    return encoded.getvalue()


def decode_output(data: bytes) -> str:
    """Decode a command's output, which is shown even if it is binary."""
    return data.decode(detect_encoding(data) or "utf-8", "replace").removeprefix("\ufeff")


def _pieces(data: AnyStr) -> Iterator[AnyStr]:
    return (data[start : start + PIECE_BYTES] for start in range(0, len(data), PIECE_BYTES))
