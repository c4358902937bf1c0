"""What the adapters share for reading the JSON that a platform sends. It does no I/O."""

import json
from collections import OrderedDict
from collections.abc import Iterable
from typing import Any, TypeVar

from adapters.types import Attachment

K = TypeVar("K")
V = TypeVar("V")
JsonObject = dict[str, Any]

# What reading a payload of an unexpected shape raises.
MALFORMED = (AttributeError, LookupError, TypeError, ValueError)
IMAGE_TYPES = frozenset({"image/gif", "image/jpeg", "image/png", "image/webp"})
# Apps label these as video, as `application/ogg`, or not at all.
AUDIO_ENDINGS = (".aac", ".flac", ".m4a", ".mp3", ".oga", ".ogg", ".opus", ".wav")
QUOTE_GONE = "(That message was deleted, or cannot be read.)"


class BoundedDict(OrderedDict[K, V]):
    """Keeps what was looked up. Past `size` entries, the one set longest ago makes room."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self._size = size

    def __setitem__(self, key: K, value: V) -> None:
        super().__setitem__(key, value)
        self.move_to_end(key)
        if len(self) > self._size:
            self.popitem(last=False)


def json_or_none(body: bytes | str) -> Any:
    """Return None for what is not JSON, such as the error page of a proxy."""
    try:
        return json.loads(body)
    except (RecursionError, ValueError):
        return None


def join_parts(parts: Iterable[str | None], between: str = "\n") -> str:
    """Join the parts that are not empty."""
    return between.join(filter(None, parts))


def classify_attachment(ref: str, name: str, mime: str, size: int) -> Attachment:
    """Build an `Attachment` whose kind follows from its MIME type, or for audio from its name."""
    mime = mime.partition(";")[0].lower()
    if mime.startswith("audio/") or name.lower().endswith(AUDIO_ENDINGS):
        return Attachment("voice", ref, name, mime, size)
    if mime.startswith("video/") and mime != "video/mp2t":  # as which TypeScript is labelled
        return Attachment("other", "", "a video")
    return Attachment("image" if mime in IMAGE_TYPES else "file", ref, name, mime, size)
