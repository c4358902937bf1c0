"""The one place where the bytes of a file or a web page become text.

It is done as in a browser: chardetng guesses the encoding, and webencodings decodes.
"""

import codecs
import io
import re
from collections.abc import Iterator
from typing import AnyStr

import rs_chardet
import webencodings
from msgspec import Struct

PIECE_BYTES = 2**18
SAMPLE_BYTES = 2**15
# Twice that many bytes, and on to the end of a character.
_SAMPLE = re.compile(rb".{,%d}[\x80-\xff]*.?" % (2 * SAMPLE_BYTES), re.DOTALL)
# chardetng takes a pound sign for the Polish Ł, so outside a word it is shown a euro sign instead.
_POUND, _EURO = re.compile(rb"(?<![A-Za-z\x80-\xff])\xa3(?![A-Za-z\x80-\xff])"), b"\x80"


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


def decode_text(data: bytes, declared: str | None = None) -> DecodedText | None:
    """Decode text, with U+FFFD for a byte that does not fit. None means binary data.

    `declared` names the encoding, if something does. A large file takes time, so keep this off the
    event loop.
    """
    text, encoding = webencodings.decode(data, webencodings.lookup(declared or "") or _guess(data))
    if "\0" in text or text.startswith("%PDF-"):  # which may have no other sign of being binary
        return None
    name = encoding.codec_info.name
    has_bom = name.startswith("utf") and data.startswith("\ufeff".encode(name))
    return DecodedText(text, name, has_bom)


def decode_page(data: bytes, declared: str | None = None) -> DecodedText | None:
    """Do as `decode_text` for HTML, which may name its own encoding."""
    from bs4.dammit import EncodingDetector

    declared = declared or EncodingDetector.find_declared_encoding(data, is_html=True)
    return decode_text(data, declared)


def decode_output(data: bytes) -> str:
    """Decode a command's output, even if it is binary. Each line may be from another file."""
    return "".join(webencodings.decode(it, _guess(it))[0] for it in data.splitlines(keepends=True))


def decode_in_pieces(data: bytes, declared: str | None = None) -> tuple[Iterator[str], str]:
    """Return the text a piece at a time, and its codec. All of it may take four times the memory.

    A piece ends with a line, unless that line is very long. The pieces raise `UnicodeError` on
    reaching binary data.
    """
    pieces, encoding = webencodings.iter_decode(_pieces(data), declared or _guess(data))
    return _whole_lines(pieces), encoding.codec_info.name


def encode_in_pieces(text: str, encoding: str) -> bytes:
    """Do what `str.encode` does, which on a thread would hold the GIL from start to end."""
    encoded = io.BytesIO()
    encoded.writelines(codecs.iterencode(_pieces(text), encoding))
    return encoded.getvalue()


def _guess(data: bytes) -> str:
    """Ask about a sample from where the bytes stop being ASCII, since the library holds the GIL."""
    starts = range(0, len(data), SAMPLE_BYTES)
    start = next((at for at in starts if not data[at : at + SAMPLE_BYTES].isascii()), 0)
    sample = next(_SAMPLE.finditer(data, start))[0]
    return str(rs_chardet.detect_rs_enc_name(_POUND.sub(_EURO, sample)))


def _whole_lines(pieces: Iterator[str]) -> Iterator[str]:
    text = ""
    for more in pieces:
        if end := text.rfind("\n") + 1 or len(text):
            yield text[:end]
        if "\0" in more:
            raise UnicodeError("text has no NUL")
        text = text[end:] + more
    yield text


def _pieces(data: AnyStr) -> Iterator[AnyStr]:
    return (data[start : start + PIECE_BYTES] for start in range(0, len(data), PIECE_BYTES))
