"""What each platform would refuse or show, written apart from the renderers."""

import re
from collections import Counter
from functools import lru_cache, partial
from html import unescape
from itertools import combinations
from urllib.parse import urlsplit
from xml.etree import ElementTree

from adapters.discord import render as discord
from adapters.matrix import render as matrix
from adapters.render.markdown import parse
from adapters.slack import blocks
from adapters.slack import render as slack
from adapters.telegram import render as telegram
from adapters.types import Chunk, Entity, SendRequest
from tests.fakes import slack_rules

WORD = re.compile(r"[^\W_]+")
ENTITY = re.compile(r"&#?\w+;")
LIST_NUMBER = re.compile(r"(?<![\w.])[0-9]{1,9}(?=[.)](?:\s|$))")


def units(text: str) -> int:
    return len(text.encode("utf-16-le")) // 2


def covered(chunk: Chunk, entity: Entity) -> str:
    """Raises if the entity cuts a surrogate pair."""
    start, end = 2 * entity.offset, 2 * (entity.offset + entity.length)
    return chunk.text.encode("utf-16-le")[start:end].decode("utf-16-le")


def assert_sendable(text: str, limit: int) -> None:
    assert text.replace("\u200b", "").strip(), "blank"
    assert text == text.strip(), "would be trimmed"
    assert units(text) <= limit, "too long"
    assert not re.search("[\x00-\x08\x0b-\x1f]", text), "control character"


def read_telegram(chunk: Chunk) -> tuple[str, list[str]]:
    """The text on show, and the addresses and languages behind it."""
    assert_sendable(chunk.text, 4096)
    hidden = [entity.url or entity.language or "" for entity in chunk.entities]
    assert len(chunk.entities) <= 100, "too many entities"
    assert len("".join(hidden)) < 9000, "too much entity data"
    for entity in chunk.entities:
        assert units(covered(chunk, entity)) == entity.length > 0, "entity out of range"
        assert bool(entity.url) == (entity.type == "text_link")
        if entity.url:
            url = urlsplit(entity.url)
            assert url.scheme in ("http", "https") and "." in url.hostname and url.port != 0
    for outer, inner in combinations(chunk.entities, 2):
        assert outer.offset <= inner.offset, "entities out of order"
        if inner.offset < outer.offset + outer.length:
            assert inner.offset + inner.length <= outer.offset + outer.length, "entities cross"
            kinds = {outer.type, inner.type}
            assert len(kinds) == 2, "an entity inside its own kind"
            assert "pre" not in kinds, "a style on a code block"
            assert "code" not in kinds or "blockquote" in kinds, "a style on code"
    return chunk.text, hidden


# A model of the client's grammar: at each place the first rule that matches wins.
DISCORD_RULES = {
    "block": r"```(?:(?P<hidden>[\w+#.-]+)\n)?\n*(?P<literal>.+?)\n*```",
    "escape": r"\\(?P<literal>[^0-9A-Za-z\s])",
    "enclosed url": r"<(?P<literal>https?://[^\s>]+)>",
    "url": r"(?P<literal>https?://[^\s<]*[^\s<.,:;\"')\]])",
    "link": r"\[(?P<inner>(?:\\.|[^\\\[\]])+)\]\(\s*(?P<hidden><https?:[^\s>]+>|https?:[^\s)]+)\)",
    "bold": r"\*\*(?P<inner>(?:\\.|[^\\])+?)\*\*(?!\*)",
    "underline": r"__(?P<inner>(?:\\.|[^\\])+?)__(?!_)",
    "low italic": r"_(?P<inner>(?:__|\\.|[^\\_])+?)_(?![A-Za-z0-9_])",
    "italic": r"\*(?=\S)(?P<inner>(?:\*\*|\\.|\s+(?:\\.|[^\s*\\]|\*\*)|[^\s*\\])+?)\*(?!\*)",
    "strike": r"~~(?P<inner>.+?)~~",
    "spoiler": r"\|\|(?P<inner>.+?)\|\|",
    "code": r"(?P<ticks>`+)(?P<literal>.*?[^`])(?P=ticks)(?!`)",
    "text": r"(?P<literal>.[^h<\\`*_~|\[\n]*)",
}
RULES = {name: re.compile(rule, re.DOTALL) for name, rule in DISCORD_RULES.items()}
LINE_START = re.compile(
    r"(?:> |>$)?(?:#{1,3} |-# |>>> |(?P<bullets>(?: *(?:[-*+]|\d+[.)])(?: |$))*))", re.M
)


def read_discord(chunk: Chunk) -> tuple[str, list[str]]:
    """The text on show, and the addresses and languages behind it."""
    assert_sendable(chunk.text, 2000)
    assert not chunk.entities
    fences = chunk.text.count("```")
    assert fences % 2 == 0, "fences do not balance"
    assert fences == len(re.findall("^```", chunk.text, re.M)), "a fence inside a line"
    hidden: list[str] = []
    return _read(chunk.text, hidden, lines=True), hidden


def _read(text: str, hidden: list[str], lines: bool = False) -> str:
    shown, at = [], 0
    while at < len(text):
        if lines and (at == 0 or text[at - 1] == "\n"):
            start = LINE_START.match(text, at)
            shown.append(start["bullets"] or "")
            if (at := start.end()) == len(text):
                break
        if text[at] == "\n":
            shown.append("\n")
            at += 1
            continue
        match = next(found for rule in RULES.values() if (found := rule.match(text, at)))
        parts = match.groupdict()
        hidden.append(parts.get("hidden") or "")
        shown.append(parts.get("literal") or _read(parts["inner"], hidden))
        at = match.end()
    return "".join(shown)


def read_matrix(chunk: Chunk) -> tuple[str, list[str]]:
    """The text on show, and the addresses and languages behind it."""
    if not (html := getattr(chunk, "html", "")):
        return chunk.text, []
    tags = "a|blockquote|br|code|del|em|h[1-6]|pre|strong"
    hidden = re.findall(r'<(?:a href="|code class="language-)([^"]*)">', html)
    ElementTree.fromstring(f"<p>{''.join(re.findall('<(?!br>)[^>]*>', html))}</p>")  # they nest
    text = re.sub("<br>|</?(?:blockquote|h[1-6]|pre)>", "\n", html)
    text = re.sub(rf'</?(?:{tags})(?: (?:href|class)="[^"]*")?>', "", text)
    assert "<" not in text, "a tag that clients do not allow"
    return unescape(text).strip("\n").replace("\xa0", " "), [*map(unescape, hidden)]


def read_slack(chunk: Chunk) -> tuple[str, list[str]]:
    """The text on show, and the addresses and languages behind it."""
    sent = blocks.body(SendRequest(chunk=chunk, key=""))
    assert not slack_rules.notifies(sent, is_edit=True)
    return slack_rules.read_message(sent)[:2]


PLATFORMS = {
    "telegram": (telegram.render, read_telegram),
    "discord": (discord.render, read_discord),
    "matrix": (partial(matrix.render, length=4000), read_matrix),
    "slack": (slack.render, read_slack),
}


def shown(platform: str, markdown: str) -> str:
    render, read = PLATFORMS[platform]
    return "\n".join(read(chunk)[0] for chunk in render(markdown))


def assert_whole(platform: str, markdown: str) -> None:
    """The platform takes every chunk, and shows every word and no mark that rendering added."""
    render, read = PLATFORMS[platform]
    readings = [read(chunk) for chunk in render(markdown)]
    assert bool(readings) == bool(markdown.strip()), "nothing to send"
    text = _squeezed("".join(text for text, _ in readings))
    assert text == _parsed(markdown), "shows something else"
    everything = " ".join([text, *(each for _, hidden in readings for each in hidden)])
    words = Counter(WORD.findall(ENTITY.sub(" ", markdown)))
    # A list that repeats its first number counts up instead, so one of each number is enough.
    numbers = set(LIST_NUMBER.findall(markdown))
    for word, count in words.items():
        assert everything.count(word) >= (1 if word in numbers else count), f"lost {word!r}"


@lru_cache(maxsize=1)  # each platform is given the same text in turn
def _parsed(markdown: str) -> str:
    return _squeezed(parse(markdown).text)


def _squeezed(text: str) -> str:
    return re.sub(r"[\s\u200b]", "", text).replace("•", "-").replace("%2A", "*")
