"""Telegram's rich messages, which is how pasted formatted text arrives, as Markdown."""

import textwrap
from typing import Any

from adapters.payloads import JsonObject, join_parts

MARKS = {"bold": "**", "italic": "*", "strikethrough": "~~", "code": "`", "spoiler": "||"}
PREFIXES = {"superscript": "^", "subscript": "_"}
TARGETS = ("url", "email_address", "phone_number")
QUOTATIONS = ("blockquote", "expandable_blockquote", "pullquote")
# Each of these blocks holds its media as a message would, under the key on the right.
MEDIA = {kind: kind for kind in ("photo", "video", "animation", "audio", "document")}
MEDIA |= {"voice_note": "voice"}


class RichReader:
    """Reads one rich message. A block or style that it does not know still gives its text.

    Given `me`, it takes the bot's name out of the text.
    """

    def __init__(self, me: JsonObject | None) -> None:
        self._me = me
        self.mentions_bot = False
        self.media: list[JsonObject] = []  # each in the shape of a message that holds only this

    def blocks(self, blocks: list[JsonObject], between: str = "\n\n") -> str:
        return join_parts(map(self._block, blocks), between)

    def _block(self, block: JsonObject) -> str:
        caption = block.get("caption")
        credit = self._inline((caption if isinstance(caption, dict) else block).get("credit"))
        text = join_parts([self._body(block), self._inline(caption), credit and f"— {credit}"])
        return textwrap.indent(text, "> ") if block.get("type") in QUOTATIONS else text

    def _body(self, block: JsonObject) -> str:
        match block.get("type"):
            case "heading":
                return f"{'#' * min(block.get('size', 1), 6)} {self._inline(block['text'])}"
            case "pre":
                return f"```{block.get('language', '')}\n{self._inline(block['text'])}\n```"
            case "divider":
                return "---"
            case "mathematical_expression":
                return f"$${block['expression']}$$"
            case "list":
                return "\n".join(map(self._item, block["items"]))
            case "table":
                return self._table(block["cells"])
            case "map":
                return location_text(block["location"])
            case "buttons":
                return " · ".join(map(self._inline, block["buttons"]))
            case kind if kind in MEDIA:
                self.media.append({MEDIA[kind]: block[kind]})
                return ""
        own = self._inline(block.get("summary") or block.get("text"))
        return join_parts([own, self.blocks(block.get("blocks", []))])

    def _item(self, item: JsonObject) -> str:
        box = ("[x] " if item.get("is_checked") else "[ ] ") if item.get("has_checkbox") else ""
        body = self.blocks(item.get("blocks", []), "\n").replace("\n", "\n  ")
        return f"{item.get('label') or '-'} {box}{body}"

    def _table(self, rows: list[list[JsonObject]]) -> str:
        lines = [f"| {' | '.join(map(self._cell, row))} |" for row in rows]
        if rows and any(cell.get("is_header") for cell in rows[0]):
            lines.insert(1, "|" + "---|" * sum(map(_width, rows[0])))
        return "\n".join(lines)

    def _cell(self, cell: JsonObject) -> str:
        text = self._inline(cell.get("text")).replace("|", "\\|").replace("\n", " ")
        return text + " |" * (_width(cell) - 1)

    def _inline(self, node: Any) -> str:
        if isinstance(node, list):
            return "".join(map(self._inline, node))
        if not isinstance(node, dict):
            return str(node or "")
        kind, text = node.get("type", ""), self._inline(node.get("text") or node.get("button"))
        if self._me and names_bot(node, text, self._me):
            self.mentions_bot = True
            return text.partition("@")[0] if kind == "bot_command" else ""
        if kind == "mathematical_expression":
            return f"${node['expression']}$"
        if kind in MARKS and text:
            return f"{MARKS[kind]}{text}{MARKS[kind]}"
        if kind in PREFIXES:
            return f"{PREFIXES[kind]}({text})"
        target = next((node[key] for key in TARGETS if key in node), text)
        return f"{text} ({target})" if target != text else text or node.get("alternative_text", "")


def names_bot(entity: JsonObject, covered: str, me: JsonObject) -> bool:
    """Return whether an entity, or a piece of rich text, is a mention of the bot."""
    handle = f"@{me['username']}".lower()
    match entity.get("type"):
        case "mention":
            return covered.lower() == handle
        case "bot_command":
            return covered.lower().endswith(handle)
        case "text_mention":
            return bool(entity["user"]["id"] == me["id"])
    return False


def location_text(location: JsonObject) -> str:
    what = "Live location" if location.get("live_period") else "Location"
    return f"{what}: latitude {location['latitude']}, longitude {location['longitude']}"


def _width(cell: JsonObject) -> int:
    return min(int(cell.get("colspan", 1)), 20)  # no table has more columns
