"""What Slack asks of a call, and what it makes of a message. Written apart from the adapter."""

import json
import re

# Each method's scope and calls a minute. `{}` stands for the kind of conversation.
METHODS = {
    "apps.connections.open": (None, 50),
    "auth.test": (None, 300),
    "chat.delete": ("chat:write", 50),
    "chat.postMessage": ("chat:write", 300),
    "chat.update": ("chat:write", 50),
    "conversations.history": ("{}:history", 50),
    "conversations.open": ("im:write", 50),
    "conversations.replies": ("{}:history", 50),
    "files.completeUploadExternal": ("files:write", 100),
    "files.getUploadURLExternal": ("files:write", 100),
    "files.info": ("files:read", 100),
    "reactions.add": ("reactions:write", 50),
    "users.conversations": ("{}:read", 50),
    "users.info": ("users:read", 100),
}
KINDS = {"im": "im", "mpim": "mpim", "private_channel": "groups", "public_channel": "channels"}
BOXES = ("rich_text_section", "rich_text_quote", "rich_text_preformatted")


class Refusal(Exception):
    """`fair` marks one that a correct client cannot foresee, which stays out of `refused`."""

    def __init__(self, code, *, fair=False, wait=None, **more):
        super().__init__(code)
        self.fair, self.wait, self.body = fair, wait, {"ok": False, "error": code} | more


def require(holds, code="invalid_blocks", **how):
    if not holds:
        raise Refusal(code, **how)


def is_true(value):
    return value in (True, 1, "1", "true")


def read_message(params):
    """Return the text on show, the addresses and languages behind it, and the buttons."""
    text, blocks = params.get("text", ""), params.get("blocks", [])
    require(text or blocks, "no_text")
    require(len(text.encode()) <= 4000, "msg_too_long")
    require(len(json.dumps(blocks)) <= 13_000, "msg_blocks_too_long")
    require(len(blocks) <= 50)
    lines, hidden, buttons = [], [], {}
    for block in blocks:
        require(block["type"] in ("rich_text", "actions") and block["elements"])
        if block["type"] == "actions":
            buttons |= _buttons(block["elements"])
            continue
        for box in block["elements"]:
            require(box["type"] in BOXES and box["elements"])
            hidden += [box["language"]] if "language" in box else []
            lines.append("".join(_element(it, hidden) for it in box["elements"]))
    return "\n".join(lines) if blocks else text, hidden, buttons


def _element(element, hidden):
    require(element.get("style", {}).keys() <= {"bold", "italic", "strike", "code"})
    require(element.get("text") != "")
    if element["type"] == "link":
        require(re.fullmatch(r"https?://\S+", element["url"]))
        hidden += [element["url"]] if "text" in element else []
    return element.get("text") or element.get("url") or f"@{element['type']}"


def _buttons(keys):
    require(len(keys) <= 25 and len({key["action_id"] for key in keys}) == len(keys))
    for key in keys:
        require(1 <= len(key["text"]["text"]) <= 75 and key["text"]["type"] == "plain_text")
        require(len(key["action_id"]) <= 255 and len(key["value"]) <= 2000)
    return {key["text"]["text"]: key["value"] for key in keys}


def notifies(params, is_edit):
    """A mention counts in the blocks and in `text`, where a bare one depends on the parsing."""
    text, parse = params.get("text", ""), params.get("parse", "client" if is_edit else "none")
    finds_names = is_true(params.get("link_names")) or parse != "none"
    in_blocks = re.search(r'"type": "(user|usergroup|broadcast)"', json.dumps(params.get("blocks")))
    return bool(in_blocks or re.search("<[@!]", text) or (finds_names and re.search(r"@\w", text)))


def unfurls(params):
    """Slack decides when a message is posted. It unfurls media unless it is told not to."""
    is_on = is_true(params.get("unfurl_links")) or is_true(params.get("unfurl_media", True))
    return is_on and "://" in json.dumps([params.get("text"), params.get("blocks")])


def as_typed(text):
    """Return the `text` and `blocks` that a client makes of words with mentions in them."""
    pieces = re.split(r"<@(U\w+)>", text)
    escaped = [it.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;") for it in pieces]
    escaped[1::2] = [f"<@{it}>" for it in pieces[1::2]]
    elements = [
        {"type": "user", "user_id": it} if index % 2 else {"type": "text", "text": it}
        for index, it in enumerate(pieces)
        if it
    ]
    blocks = [{"type": "rich_text", "elements": [{"type": BOXES[0], "elements": elements}]}]
    return {"text": "".join(escaped)} | ({"blocks": blocks} if elements else {})
