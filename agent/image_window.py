"""Chooses which of a conversation's images the model is still shown.

Removing an image changes the prompt from there on, which spoils the provider's cache. So none
leaves until a limit is passed, and then enough leave to make room for several more.
"""

from collections.abc import Sequence

from agent.context import (
    after_last_response,
    turn_start,
    with_remark,
    without_bound_thinking,
    without_key,
)
from agent.images import UnreadableImage, is_oversized, scaled_url
from agent.messages import Message

USUAL_IMAGES, USUAL_CHARS = 10, 3_500_000  # of data URLs; past either, half may stay
MAX_IMAGES = 20  # however new they are


async def with_newest_images(history: list[Message]) -> list[Message]:
    """Return a history with few and small images. It is `history` itself if that has no others."""
    if not any("images" in it for it in history):
        return history
    windowed = _windowed(history)
    scaled = [
        await with_scaled_images(it) if any(map(is_oversized, it.get("images", ()))) else it
        for it in windowed
    ]
    return history if scaled == history else without_bound_thinking(scaled)


async def with_scaled_images(message: Message) -> Message:
    """Scale the images of a message. A remark takes the place of any that cannot be read."""
    urls = []
    for url in message.get("images", ()):
        try:
            urls.append(await scaled_url(url))
        except UnreadableImage as why:
            message = with_remark(message, f"[An image was left out: {why}]")
    return message | {"images": urls} if urls else without_key(message, "images")


def keep_images(message: Message, count: int) -> Message:
    """Keep the last `count` images of a message, and tell the model of the others."""
    urls = message.get("images", ())
    if (gone := len(urls) - count) <= 0:
        return message
    what = "An image here is" if gone == 1 else f"{gone} images here are"
    message = message | {"images": urls[gone:]} if count else without_key(message, "images")
    return with_remark(message, f"[{what} no longer shown to you.]")


def count_unseen_images(history: Sequence[Message]) -> int:
    """Count the images that came after the model's last message."""
    return sum(len(it.get("images", ())) for it in history[after_last_response(history) :])


def _windowed(history: list[Message]) -> list[Message]:
    sizes = {i: [*map(len, it["images"])] for i, it in enumerate(history) if it.get("images")}
    count, chars = sum(map(len, sizes.values())), sum(map(sum, sizes.values()))
    if count <= USUAL_IMAGES and chars <= USUAL_CHARS:
        return history
    unseen, asked = after_last_response(history), turn_start(history)
    # What the model is working on stays: this turn's question, the last results, the last album.
    needed = {i for i in sizes if i >= unseen or (i >= asked and history[i]["role"] == "user")}
    needed.add(max(sizes))
    windowed, count, chars = list(history), 0, 0
    for index in sorted(sizes, key=lambda i: (i in needed, i), reverse=True):
        room = max(MAX_IMAGES - count, 0)
        count, chars = count + len(sizes[index]), chars + sum(sizes[index])
        fits = count <= USUAL_IMAGES // 2 and chars <= USUAL_CHARS // 2
        windowed[index] = keep_images(history[index], room if fits or index in needed else 0)
    return windowed
