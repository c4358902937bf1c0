import base64
import io
import random
import subprocess
import sys

import pytest
from PIL import ExifTags, Image

from agent.images import MAX_SIDE, UnreadableImage, image_url, is_oversized


def saved(image, kind, **options):
    image.save(file := io.BytesIO(), kind, **options)
    return file.getvalue()


def opened(url):
    return Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2])))


def noise(width, height):
    return Image.frombytes("RGB", (width, height), random.Random(0).randbytes(width * height * 3))


async def test_a_small_image_goes_as_it_is():
    data = saved(noise(64, 48), "jpeg")
    assert await image_url(data) == f"data:image/jpeg;base64,{base64.b64encode(data).decode()}"


@pytest.mark.parametrize("kind", ["jpeg", "png"])
async def test_a_large_image_is_scaled_and_keeps_its_shape(kind):
    url = await image_url(saved(noise(2000, 1000), kind))
    width, height = opened(url).size
    assert width <= MAX_SIDE and width / height == pytest.approx(2, 0.01)
    assert not is_oversized(url)


async def test_every_row_of_a_tall_image_keeps_its_place():
    tall = Image.linear_gradient("L").resize((10, 3 * MAX_SIDE + 1))
    shown = opened(await image_url(saved(tall, "png"))).convert("L")
    assert [*shown.tobytes()] == pytest.approx([*tall.resize(shown.size).tobytes()], abs=2)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_large_transparent_image_is_in_memory_only_once():
    script = """
import asyncio, pathlib, re, sys, PIL.Image, agent.images
def peak():
    return int(re.search(r"VmHWM:\\s+(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
before = peak()
asyncio.run(agent.images.image_url(sys.stdin.buffer.read()))
print((peak() - before) * 1024)
"""
    data = saved(Image.new("RGBA", (6400, 2000)), "png", compress_level=1)
    grown = int(subprocess.check_output([sys.executable, "-c", script], input=data))
    assert grown < 1.5 * 6400 * 2000 * 4


@pytest.mark.parametrize("kind", ["jpeg", "png", "tiff", "webp"])
async def test_a_photo_taken_sideways_is_turned_upright(kind):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    assert opened(await image_url(saved(noise(60, 40), kind, exif=exif))).size == (40, 60)


@pytest.mark.parametrize(("ink", "paper"), [(0, 255), (255, 0)])
async def test_a_drawing_on_a_transparent_ground_stays_visible(ink, paper):
    drawing = Image.new("RGBA", (8, 8), (ink, ink, ink, 0))
    drawing.putpixel((0, 0), (ink, ink, ink, 255))
    shown = opened(await image_url(saved(drawing, "png")))
    assert (shown.getpixel((0, 0)), shown.getpixel((4, 4))) == ((ink,) * 3, (paper,) * 3)


@pytest.mark.parametrize(
    ("kind", "mode", "grey"),
    [("bmp", "L", 128), ("tiff", "L", 128), ("avif", "L", 128), ("png", "I;16", 128 * 256)],
)
async def test_a_format_that_models_do_not_take_is_converted(kind, mode, grey):
    shown = opened(await image_url(saved(Image.new(mode, (16, 16), grey), kind)))
    assert shown.format in ("PNG", "JPEG")
    assert shown.getpixel((8, 8)) == pytest.approx((128,) * 3, abs=3)


@pytest.mark.parametrize("side", [7000, 14_000])
async def test_a_decompression_bomb_is_refused_with_the_limit(side):
    with pytest.raises(UnreadableImage, match="36 megapixels"):
        await image_url(saved(Image.new("1", (side, side)), "png"))


async def test_a_damaged_image_is_refused_and_text_is_no_image():
    with pytest.raises(UnreadableImage, match="damaged"):
        await image_url(saved(noise(2000, 100), "png")[:5000])
    assert await image_url(b"BMW sales, by year") is None
