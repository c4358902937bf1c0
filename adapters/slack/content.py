"""What a Slack message holds, as Markdown and attachments, whoever wrote it.

Its `blocks` are what Slack shows, and `text` serves only where there are none. Shared messages and
the previews of links are both under `attachments`, and its files are under `files`.
"""

import json
import re
from collections.abc import Iterator, Mapping
from itertools import groupby
from typing import Any

from adapters.payloads import JsonObject, classify_attachment, join_parts
from adapters.types import Attachment, Forward

MAX_PEOPLE = 20  # whose names are looked up for one message
CARD_TEXTS = ("service_name", "author_name", "pretext", "title", "title_link", "from_url")
BLOCK_TEXTS = ("title", "label", "text", "fields", "elements", "accessory", "alt_text")
MARKS = (("code", "`"), ("italic", "*"), ("bold", "**"), ("strike", "~~"))  # innermost first
_MARKUP = re.compile(r"<([^<>|]*)(?:\|([^<>]*))?>")
_PERSON = re.compile(r'(?:<@|"user_id": ")([UW][A-Z0-9]+)')


def people_in(message: JsonObject) -> set[str]:
    """Return the ids of its author and of the first people that it mentions."""
    ids = dict.fromkeys([message.get("user"), *_PERSON.findall(json.dumps(message))])
    return set([*filter(None, ids)][:MAX_PEOPLE])


def mentions(message: JsonObject, user: str) -> bool:
    """Tell whether the author's own words mention the user, which what they share cannot."""
    return bool(re.search(rf"<@{user}[|>]", message.get("text") or ""))


class ContentReader:
    """Reads one message, or one of its `attachments`. `names` has people's names by their id."""

    def __init__(self, message: JsonObject, names: Mapping[str, str]) -> None:
        self._message, self._names = message, names
        self._cards: list[JsonObject] = message.get("attachments") or []

    def author(self) -> str:
        message = self._message
        app = message.get("username") or message.get("bot_profile", {}).get("name", "")
        return str(self._names.get(message.get("user", "")) or message.get("author_name") or app)

    def words(self) -> str:
        """Return what its author wrote."""
        message = self._message
        shared = (it["message"].get("blocks", ()) for it in message.get("message_blocks", ()))
        blocks = [*(message.get("blocks") or ()), *(block for its in shared for block in its)]
        text = join_parts(map(self._block, blocks)) or self._mrkdwn(message.get("text") or "")
        tables = (block for card in self._cards if _is_table(card) for block in card["blocks"])
        return join_parts([text, *map(self._block, tables)])

    def words_without(self, user: str) -> str:
        """Return `words` with the mentions of one user left out."""
        marked = ContentReader(self._message, {**self._names, user: "\0"}).words()
        return re.sub("@\0 ?", "", marked).strip() if "@\0" in marked else marked

    def embeds(self) -> str:
        """Return the text of its previews and cards, which come from a website or an app."""
        cards = [it for it in self._cards if not (it.get("is_share") or _is_table(it))]
        outside = (it for it in self._message.get("files") or () if it.get("is_external"))
        links = (join_parts([it.get("title"), it.get("url_private")]) for it in outside)
        return join_parts([*map(self._card, cards), *links], "\n\n")

    def forwards(self) -> tuple[Forward, ...]:
        shared = ((ContentReader(it, self._names), it) for it in self._cards if it.get("is_share"))
        return tuple(
            Forward(it.author(), it.whole_text(), it.all_files(), str(card.get("author_id", "")))
            for it, card in shared
        )

    def files(self) -> tuple[Attachment, ...]:
        return tuple(map(_attachment, self._message.get("files") or ()))

    def whole_text(self) -> str:
        shared = (join_parts([it.author and f"{it.author}:", it.text]) for it in self.forwards())
        return join_parts([self.words(), *shared, self.embeds()], "\n\n")

    def all_files(self) -> tuple[Attachment, ...]:
        return (*self.files(), *(file for it in self.forwards() for file in it.attachments))

    def _card(self, card: JsonObject) -> str:
        fields = (
            join_parts(map(it.get, ("title", "value")), ": ") for it in card.get("fields") or ()
        )
        heading = self._mrkdwn(join_parts(dict.fromkeys(map(card.get, CARD_TEXTS))))
        rest = self._mrkdwn(join_parts([*fields, card.get("image_url"), card.get("footer")]))
        text = join_parts([heading, ContentReader(card, self._names).words(), rest])
        return text or self._mrkdwn(card.get("fallback", ""))

    def _block(self, block: Any) -> str:
        """Return the text of a block, of one of its parts, or of a list of them."""
        match block:
            case list():
                return join_parts(map(self._block, block))
            case {"type": "rich_text_section", "elements": elements}:
                return self._inline(elements).removesuffix("\n")
            case {"type": "rich_text_quote", "elements": elements}:
                return "> " + self._inline(elements).removesuffix("\n").replace("\n", "\n> ")
            case {"type": "rich_text_preformatted", "elements": elements}:
                code = "".join(map(self._element, elements))
                return f"```{block.get('language', '')}\n{code}\n```"
            case {"type": "rich_text_list"}:
                return "\n".join(self._items(block))
            case {"type": "table" | "data_table", "rows": rows}:
                return "\n".join(f"| {' | '.join(map(self._block, row))} |" for row in rows)
            case {"type": "mrkdwn", "text": text}:
                return self._mrkdwn(text)
            case dict():
                return self._block([*map(block.get, (*BLOCK_TEXTS, "url", "image_url"))])
        return "" if block is None else str(block)

    def _items(self, listing: JsonObject) -> Iterator[str]:
        for number, item in enumerate(listing["elements"], listing.get("offset", 0) + 1):
            marker = f"{number}." if listing.get("style") == "ordered" else "-"
            yield f"{'    ' * listing.get('indent', 0)}{marker} {self._block(item)}"

    def _inline(self, elements: list[JsonObject]) -> str:
        parts = []
        for style, group in groupby(elements, key=lambda it: it.get("style") or {}):
            text = "".join(map(self._element, group))
            core = text.strip()  # marks count only if they touch the text
            marks = "".join(mark for name, mark in MARKS if core and style.get(name))
            parts.append(text.replace(core, f"{marks[::-1]}{core}{marks}", 1))
        return "".join(parts)

    def _element(self, element: JsonObject) -> str:
        match element:
            case {"type": "user", "user_id": user}:
                return self._person(user)
            case {"type": "channel", "channel_id": channel}:
                return f"#{channel}"
            case {"type": "usergroup", "usergroup_id": name} | {"type": "broadcast", "range": name}:
                return f"@{name}"
            case {"type": "emoji", "unicode": str(points)} if points:
                return "".join(chr(int(it, 16)) for it in points.split("-"))
            case {"type": "emoji", "name": name}:
                return f":{name}:"
            case {"url": str(url)}:
                return _link(url, element.get("text") or element.get("fallback") or "")
        return str(element.get("text") or element.get("fallback") or element.get("value") or "")

    def _mrkdwn(self, text: str) -> str:
        def read(markup: re.Match[str]) -> str:
            target, label = markup[1], markup[2] or ""
            match target[:1]:
                case "@":
                    return self._person(target[1:])
                case "#":
                    return f"#{label or target[1:]}"
                case "!":
                    return label or f"@{target[1:]}"
            return _link(target, label)

        text = _MARKUP.sub(read, text)
        return text.replace("&lt;", "<").replace("&gt;", ">").replace("&amp;", "&")

    def _person(self, user: str) -> str:
        return f"@{self._names.get(user) or user}"


def _is_table(card: JsonObject) -> bool:
    """Tell a table that the sender pasted, which Slack attaches as if it were a preview."""
    is_bare = not card.keys() & {"app_id", "from_url", "is_app_unfurl", "is_share"}
    return is_bare and [it.get("type") for it in card.get("blocks") or ()] == ["table"]


def _link(url: str, label: str) -> str:
    """Slack makes links of typed host names, addresses and numbers, which stay as typed."""
    if url in (label, f"http://{label}", f"mailto:{label}", f"tel:{label}"):
        return label
    return f"[{label}]({url})" if label else url


def _attachment(file: JsonObject) -> Attachment:
    if file.get("is_external"):
        return Attachment("other", "", "a file that is kept outside Slack")
    if not (url := file.get("url_private_download") or file.get("url_private")):
        return Attachment("other", "", "a file that Slack does not show to the bot")
    mime = file.get("mimetype") or ""
    if file.get("subtype") == "slack_audio":  # a voice clip, which some apps label as video
        mime = f"audio/{mime.partition('/')[2] or 'mp4'}"
    return classify_attachment(url, file.get("name") or file["id"], mime, file.get("size") or 0)
