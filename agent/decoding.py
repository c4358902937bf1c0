"""The one place where the bytes of a file or a web page become text."""

import codecs
from dataclasses import dataclass

# Each further code page of one byte a letter is a way to misread the others: given cp1250 and
# cp1253 too, the library takes a few words of French for Czech or Greek.
_COMMON = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "cp1252", "cp1251", "koi8-r"),
    *("cp932", "euc-jp", "gb18030", "big5", "cp949"),
)
# The codecs that keep a byte-order mark in the text, for those that would take it out.
_MARKED = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}


@dataclass(frozen=True, slots=True)
class DecodedText:
    """A text, and how it was stored."""

    text: str  # without the byte-order mark
    encoding: str  # a Python codec that adds no mark of its own
    has_bom: bool

    def encode(self, text: str) -> bytes:
        """Store `text` in the same way. Raises `UnicodeEncodeError` if the encoding cannot."""
        return ("\ufeff" * self.has_bom + text).encode(self.encoding)

    def encode_for_chat(self, text: str) -> bytes:
        """Encode `text` as UTF-8, so that its reader need not guess and perhaps guess otherwise.

        Unless the original was plain UTF-8 or ASCII it gets a byte-order mark, which Excel needs,
        and which overrides an encoding that the text itself declares.
        """
        plain = not self.has_bom and (self.encoding == "utf-8" or self.text.isascii())
        return text.encode("utf-8" if plain else "utf-8-sig")


def decode_text(data: bytes, *, any_encoding: bool = False) -> DecodedText | None:
    """Decode text in a common encoding. Return None for binary data.

    `any_encoding` suits a web page, which is long and often names its own. A few words can be too
    little to tell code pages apart. The first call imports a library, and a large file takes time,
    so keep this off the event loop.
    """
    import chardet

    known = None if any_encoding else _COMMON
    found = chardet.detect(data, max_bytes=len(data) or 1, include_encodings=known)
    # The library names no encoding for a text with many control characters, such as a colour log.
    encoding = next((it for mark, it in _MARKED.items() if data.startswith(mark)), None)
    encoding = codecs.lookup(encoding or found["encoding"] or "utf-8").name
    if encoding == "ascii":  # so that an edit may add any character
        encoding = "utf-8"
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        return None
    if "\0" in text or found["mime_type"] == "application/pdf":  # which may have no other bytes
        return None
    return DecodedText(text.removeprefix("\ufeff"), encoding, text.startswith("\ufeff"))
