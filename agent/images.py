"""Turns an image file into the data URL that a model is sent."""

import base64

_SIGNATURES = {b"\xff\xd8\xff": "jpeg", b"\x89PNG": "png", b"GIF8": "gif"}


async def image_url(data: bytes) -> str | None:
    """Return None if `data` is not an image that models take."""
    kind = _kind(data)
    return kind and f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


def _kind(data: bytes) -> str | None:
    if data[:4] == b"RIFF" and data[8:12] == b"WEBP":
        return "webp"
    return next((kind for start, kind in _SIGNATURES.items() if data.startswith(start)), None)
