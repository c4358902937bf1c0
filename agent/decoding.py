"""The one place where the bytes of a file or a web page become text."""

import codecs
import re
import threading
from collections.abc import Iterator
from dataclasses import dataclass

PIECE_BYTES = 2**18
# Unicode, and what Windows and its console save text in. Each further code page is one more way to
# misread a lone accent, so the rarer ones are left out.
_COMMON = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16"),
    *("cp1250", "cp1251", "cp1252", "cp1253", "cp1254", "cp1255", "cp1256", "cp874"),
    *("cp866", "koi8-r", "cp932", "euc-jp", "gb18030", "big5", "cp949"),
)
# The codecs that keep a byte-order mark in the text, for those that would take it out.
_MARKED = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_LINE_BREAK = re.compile(rb"(?<!\0)\n(?!\0)")  # not UTF-16's, whose mark is on its first line only
# Side by side, calls are no faster, and each takes tens of megabytes for a large file.
_detecting = threading.Lock()


@dataclass(frozen=True, slots=True)
class DecodedText:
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


def detect_encoding(data: bytes, *, any_encoding: bool = False) -> str:
    """Name the Python codec that fits `data` best. Binary data fits none, and gets UTF-8.

    `any_encoding` suits a web page, which is long and often names its own. A few words can be too
    little to tell code pages apart. The first call imports a library, and a large file takes time,
    so keep this off the event loop.
    """
    import chardet

    with _detecting:
        fitting = chardet.detect_all(
            data,
            max_bytes=len(data) or 1,
            include_encodings=None if any_encoding else _COMMON,
            ignore_threshold=True,
        )
    # A lone £ or ñ fits several code pages about equally well. So the most used one has a head
    # start, which is larger the less text there is to go by.
    weights: dict[str | None, float] = {"Windows-1252": 1.1 + 16 / (len(data) or 1)}
    found = max(fitting, key=lambda it: it["confidence"] * weights.get(it["encoding"], 1))
    marked = next((it for mark, it in _MARKED.items() if data.startswith(mark)), None)
    # The library names no encoding for a text with many control characters, such as a colour log.
    encoding = codecs.lookup(marked or found["encoding"] or "utf-8").name
    return "utf-8" if encoding == "ascii" else encoding  # so that an edit may add any character


def decode_text(data: bytes, *, any_encoding: bool = False) -> DecodedText | None:
    """Decode text exactly, in the encoding that `detect_encoding` names. None means binary."""
    encoding = detect_encoding(data, any_encoding=any_encoding)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        return None
    if "\0" in text or data.startswith(b"%PDF-"):  # which may have no other sign of being binary
        return None
    return DecodedText(text.removeprefix("\ufeff"), encoding, text.startswith("\ufeff"))


def decode_in_pieces(data: bytes, encoding: str) -> Iterator[str]:
    """Yield the text a piece at a time, since all of it may take four times the file's memory.

    A piece ends with a line, unless that line is very long. A file that stops in the middle of a
    character ends in U+FFFD. Raises `UnicodeError` on reaching binary data.
    """
    decoder, text = codecs.getincrementaldecoder(encoding)(), ""
    for start in range(0, len(data), PIECE_BYTES):
        if end := text.rfind("\n") + 1 or len(text):
            yield text[:end]
        more = decoder.decode(data[start : start + PIECE_BYTES])
        if "\0" in more:
            raise UnicodeError("text has no NUL")
        text = text[end:] + (more if start else more.removeprefix("\ufeff"))
    decoder.errors = "replace"
    yield text + decoder.decode(b"", final=True)


def decode_output(data: bytes) -> str:
    """Decode a command's output, in which each line may come from another file or program.

    So a stray byte, or a character that `cut` has halved, spoils at most its own line.
    """
    lines = _LINE_BREAK.split(data)
    return "\n".join(it.decode(detect_encoding(it), "replace") for it in lines).lstrip("\ufeff")
