"""What the fake model's protocols share: cutting a reply up, and reading a message's content."""

import json
import re

NAME = "fake-model"
TOOL_ID = re.compile(r"[A-Za-z0-9_-]+")


def pieces_of(reply):
    return reply.pieces or [reply.text[i : i + 16] for i in range(0, len(reply.text), 16)]


def halves(arguments):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return text[: len(text) // 2], text[len(text) // 2 :]


def breaking_off(reply):
    if reply.broken == "error":
        yield {"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}


def blocks_of(content):
    return content if isinstance(content, list) else [{"type": "text", "text": content or ""}]


def text_of(content):
    return "\n\n".join(block["text"] for block in blocks_of(content) if block["type"] == "text")
