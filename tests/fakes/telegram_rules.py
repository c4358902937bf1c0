"""What Telegram asks of a message. Written apart from the adapter."""

import itertools
import re

from aiohttp import web

STYLES = {"bold", "italic", "underline", "strikethrough", "spoiler"}
CODE = {"code", "pre"}
QUOTES = {"blockquote", "expandable_blockquote"}


class Refusal(Exception):
    """`fair` marks one that a correct client cannot foresee, which stays out of `refused`."""

    def __init__(self, text, status=400, *, fair=False, **parameters):
        super().__init__(f"Bad Request: {text}" if status == 400 else text)
        self.status, self.fair, self.parameters = status, fair, parameters

    def response(self):
        body = {"ok": False, "error_code": self.status, "description": str(self)}
        extra = {"parameters": self.parameters} if self.parameters else {}
        return web.json_response(body | extra, status=self.status)


def units(text):
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def check_text(params):
    text, entities = params.get("text", ""), params.get("entities", [])
    if not text.strip():
        raise Refusal("text must be non-empty")
    if len(text) > 4096:
        raise Refusal("message is too long")
    if len(entities) > 100 or sum(len(e.get("url", "")) for e in entities) > 9500:
        raise Refusal("ENTITIES_TOO_LONG")
    for entity in entities:
        if entity["type"] not in STYLES | CODE | QUOTES | {"text_link"}:
            raise Refusal("can't parse entities: unsupported type")
        if not 0 <= entity["offset"] < entity["offset"] + entity["length"] <= units(text):
            raise Refusal("can't parse entities: entity is outside the text")
        if entity["type"] == "text_link" and not re.match(r"\w+:\S+$", entity.get("url", "")):
            raise Refusal("entity URL is invalid: wrong HTTP URL")
    for a, b in itertools.permutations(entities, 2):
        overlap = max(a["offset"], b["offset"]) < min(e["offset"] + e["length"] for e in (a, b))
        kinds = {a["type"], b["type"]}
        if overlap and (kinds <= QUOTES or (a["type"] in CODE and b["type"] not in QUOTES)):
            raise Refusal("can't parse entities: these entities cannot nest")
    return text


def check_buttons(params):
    rows = params.get("reply_markup", {}).get("inline_keyboard", [])
    buttons = {key["text"]: key["callback_data"] for row in rows for key in row}
    if not all(1 <= len(data.encode()) <= 64 for data in buttons.values()):
        raise Refusal("BUTTON_DATA_INVALID")
    return buttons
