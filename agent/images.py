"""Turns an image file into the data URL that a model is sent, at a size that models use."""

from __future__ import annotations

import asyncio
import base64
import io
import math
import re
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

import structlog

if TYPE_CHECKING:
    from PIL.Image import Image

log = structlog.get_logger()

MAX_SIDE = 1568  # pixels; providers scale a larger image down themselves
MAX_BYTES = 600_000
# A JPEG is scaled while it is decoded. Any other image first takes up to four bytes a pixel.
MAX_JPEG_PIXELS, MAX_PIXELS = 80_000_000, 36_000_000

_STRIP_ROWS = 32  # of the reduced image
_SIGNATURES = {
    "jpeg": rb"\xff\xd8\xff",
    "png": rb"\x89PNG",
    "gif": rb"GIF8[79]a",
    "webp": rb"RIFF....WEBP",
    "bmp": rb"BM....\0\0\0\0",
    "tiff": rb"II\*\0|MM\0\*",
    "avif": rb"....ftypavi[fs]",
    "heic": rb"....ftyp(hei[cx]|mif1)",
}
_FORMATS_MODELS_TAKE = ("jpeg", "png", "gif", "webp")
_DAMAGED = "I could not read that image. It may be damaged."
# One image is decoded at a time, which bounds the memory that an album takes.
_decoder = ThreadPoolExecutor(1, "images")


class UnreadableImage(Exception):
    """An image cannot be shown to a model. The message tells the user why."""


async def image_url(data: bytes) -> str | None:
    """Return an image as a data URL: upright, opaque, and within `MAX_SIDE` and `MAX_BYTES`.

    Returns None if `data` is not an image, and raises `UnreadableImage` if it is a useless one.
    """
    kinds = (kind for kind, start in _SIGNATURES.items() if re.match(start, data, re.DOTALL))
    if (kind := next(kinds, None)) is None:
        return None
    kind, data = await asyncio.get_running_loop().run_in_executor(_decoder, _prepare, kind, data)
    return f"data:image/{kind};base64,{base64.b64encode(data).decode()}"


async def scaled_url(url: str) -> str:
    """Do what `image_url` does, for a data URL. A small one of no known format stays as it is."""
    try:
        data = await asyncio.to_thread(base64.b64decode, url.partition(",")[2])
    except ValueError as error:
        raise UnreadableImage(_DAMAGED) from error
    if (scaled := await image_url(data)) is None and is_oversized(url):
        raise UnreadableImage(_DAMAGED)
    return scaled or url


def is_oversized(url: str) -> bool:
    """Tell whether a data URL is longer than any that `image_url` makes."""
    return len(url) > MAX_BYTES * 4 // 3 + len("data:image/jpeg;base64,")


def _prepare(kind: str, data: bytes) -> tuple[str, bytes]:
    """Return the format and the bytes to send."""
    from PIL import ExifTags, Image

    if kind == "heic":
        raise UnreadableImage("I can't read HEIC images. Send it as a photo, or as a JPEG.")
    can_go_as_it_is = kind in _FORMATS_MODELS_TAKE and len(data) <= MAX_BYTES
    limit = MAX_JPEG_PIXELS if kind == "jpeg" else MAX_PIXELS
    try:
        with Image.open(io.BytesIO(data), formats=[kind.upper()]) as image:
            if image.width * image.height > limit:
                raise Image.DecompressionBombError
            can_go_as_it_is &= (
                max(image.size) <= MAX_SIDE
                and image.mode in ("RGB", "L", "P")
                and not image.has_transparency_data
                and not getattr(image, "is_animated", False)
                and image.getexif().get(ExifTags.Base.Orientation, 1) == 1
            )
            if can_go_as_it_is:
                return kind, data
            return _encode(_opaque(_scaled(image)), lossless=kind in ("png", "gif", "bmp"))
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        why = f"That image is too large: the limit is {limit // 10**6} megapixels."
        raise UnreadableImage(why) from error
    except Exception as error:  # a decoder, on a stranger's file
        log.warning("could not decode an image", format=kind, reason=type(error).__name__)
        if can_go_as_it_is:  # the provider may read it, and a refusal is recovered from
            return kind, data
        raise UnreadableImage(_DAMAGED) from error


def _scaled(image: Image) -> Image:
    """Return the image upright and within `MAX_SIDE`, as RGB or RGBA."""
    from PIL import ExifTags, ImageOps

    # A JPEG is decoded at a fraction of its size only if it is asked for in its own proportions.
    scale = MAX_SIDE / max(image.size)
    image.draft(None, (math.ceil(image.width * scale), math.ceil(image.height * scale)))
    image.load()
    small = _reduced(image, max(max(image.size) // MAX_SIDE, 1))
    small.getexif()[ExifTags.Base.Orientation] = image.getexif().get(ExifTags.Base.Orientation, 1)
    image.close()
    small.thumbnail((MAX_SIDE, MAX_SIDE))
    return ImageOps.exif_transpose(small)


def _reduced(image: Image, factor: int) -> Image:
    """Divide an image's sides by `factor`, in strips, since each conversion makes a whole copy."""
    from PIL import Image

    mode = "RGBA" if image.has_transparency_data else "RGB"
    width, height = image.size
    small = Image.new(mode, (math.ceil(width / factor), math.ceil(height / factor)))
    rows = _STRIP_ROWS * factor
    for top in range(0, height, rows):
        strip = image.crop((0, top, width, min(top + rows, height)))
        if strip.mode.startswith("I"):  # a plain conversion would turn most of 16 bits into white
            strip = strip.convert("I").point(lambda value: value / 256).convert("L")
        small.paste(strip.convert(mode).reduce(factor), (0, top // factor))
    return small


def _opaque(image: Image) -> Image:
    """Put an image on a background that contrasts with it. Servers often just drop the alpha."""
    from PIL import Image, ImageStat

    if not image.has_transparency_data:
        return image
    is_light = ImageStat.Stat(image.convert("L"), image.getchannel("A")).mean[0] > 224
    background = Image.new("RGB", image.size, "black" if is_light else "white")
    background.paste(image, mask=image)
    return background


def _encode(image: Image, lossless: bool) -> tuple[str, bytes]:
    """Encode within `MAX_BYTES`. A screenshot's text stays sharp if a PNG is small enough."""
    kind = "png" if lossless else "jpeg"
    while True:
        image.save(file := io.BytesIO(), kind, quality=80)
        if file.tell() <= MAX_BYTES:
            return kind, file.getvalue()
        if kind == "jpeg":
            image.thumbnail((max(image.size) * 4 // 5,) * 2)
        kind = "jpeg"
