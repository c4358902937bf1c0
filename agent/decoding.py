"""The one place where the bytes of a file or a web page become text."""

import codecs
import math
import re
from dataclasses import dataclass

# Valid Unicode is no accident, so these are believed however odd their text looks.
_UNICODE = ["ascii", "utf_8", "utf_16"]
# These are guesses, and the earlier one wins a tie. Each further code page would be one more way
# to misread the others: given all that it knows, the library takes "café" for Urdu.
_CODE_PAGES = ["cp1252", "cp1251", "cp932"]
# What web pages mean by these names, as browsers read them.
_SUPERSETS = {"shift_jis": "cp932", "gb2312": "gb18030", "euc_kr": "cp949"}
_MAX_CHAOS = 0.2  # the library's own measure and limit for a guess that does not read as text
# Some PDFs consist of printable bytes alone, but their words are compressed.
_BINARY = re.compile(r"\0|\A%PDF-")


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

        Unless the original was plain UTF-8 it gets a byte-order mark, which Excel needs, and which
        overrides an encoding that the text itself declares.
        """
        return text.encode("utf-8-sig" if self.has_bom or self.encoding != "utf_8" else "utf-8")


def decode_text(data: bytes, declared: str | None = None) -> DecodedText | None:
    """Decode UTF-8, UTF-16 with its mark, cp1252, cp1251 or Shift-JIS. Return None for binary.

    `declared` names the encoding that a web page claims, which may be any other. A few words in a
    code page can be too little to tell which one it is. The first call imports a library, and a
    large file takes time, so keep this off the event loop.
    """
    from charset_normalizer import from_bytes
    from charset_normalizer.utils import iana_name

    believed, guessed = _UNICODE, _CODE_PAGES
    if declared:
        name = iana_name(declared, strict=False)
        believed, guessed = [_SUPERSETS.get(name, name), *_UNICODE], _CODE_PAGES[:1]
    order = [*believed, *guessed]
    # Without a threshold the library scores every valid reading. Its own choice among them breaks
    # ties by the alphabet, and can prefer a code page to valid UTF-8.
    readings = from_bytes(
        data, cp_isolation=order, threshold=math.inf, preemptive_behaviour=False, chunk_size=4096
    )
    scored = [(0.0 if it.encoding in believed else it.chaos, it) for it in readings]
    chaos, best = min(
        scored, key=lambda pair: (pair[0], order.index(pair[1].encoding)), default=(0.0, None)
    )
    if best is None or chaos >= _MAX_CHAOS or _BINARY.search(text := str(best)):
        return None
    utf_16 = "utf_16_be" if data.startswith(codecs.BOM_UTF16_BE) else "utf_16_le"
    encoding = {"ascii": "utf_8", "utf_16": utf_16}.get(best.encoding, best.encoding)
    return DecodedText(text, encoding, best.bom)
