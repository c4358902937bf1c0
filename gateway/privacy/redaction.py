"""Takes a person out of texts and messages that are someone else's. Nothing here does any I/O.

It reads the layout of `gateway.handlers.prompt`: a label in brackets says who wrote what follows,
and what someone else wrote is quoted line by line.
"""

import re
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from agent.messages import Message
from gateway.handlers.prompt import label_name
from gateway.store.database import Row
from gateway.store.ledger import ERASED
from gateway.store.sessions import parse_address

GAP = "[Erased at its author's request.]"
NOTICE = "A notice about someone whose data has been erased was here."
SHORTEST_NAME, SHORTEST_LINE = 3, 8  # bytes; shorter ones would match by chance
_QUOTE_FIELDS = ("quote", "quote_whole", "quote_author", "quote_sender", "quote_attachments")
_LABEL = re.compile(r"\[(?:In reply to|Forwarded from) ([^\]\n]*)\]$")
_PART = "this part of it"
_DEPTH = re.compile(r"(?:> ?)*")
_SENTENCE_END = re.compile(r"(\n+|(?<=[.!?])\s+|(?<=[。！？]))")
# A letter or a digit, in a script that puts spaces between its words.
_LETTER = r"[^\W_\u0e00-\u0eff\u3000-\ud7af]"


def any_word_of(words: Iterable[str]) -> re.Pattern[str]:
    either = "|".join(map(re.escape, sorted(words, key=len, reverse=True))) or "(?!)"
    return re.compile(rf"(?<!{_LETTER})(?:{either})(?!{_LETTER})")


def inbounds_in(data: Any) -> Iterator[Row]:
    """Yield every `Inbound` in decoded JSON, with those that it was joined from."""
    if _is_inbound(data):
        yield data
    if isinstance(data, dict | list):
        for part in data.values() if isinstance(data, dict) else data:
            yield from inbounds_in(part)


def split_quotes(text: str, authors: Collection[str] | None) -> tuple[str, list[str]]:
    """Return the text with a gap for each quote or forward of `authors`, and the lines taken out.

    With None it takes out every quote, and no forward.
    """
    kept: list[str] = []
    taken: list[str] = []
    inside: int | None = None  # how deeply the label of the block being taken is itself quoted
    for line in text.split("\n"):
        prefix = line[: len(line) - len(_DEPTH.sub("", line, 1))]
        depth, label = prefix.count(">"), _LABEL.search(line)
        goes_on = line.startswith("[Cut: ", len(prefix)) or (label and label[1] == _PART)
        if inside is not None and (depth > inside or goes_on):
            taken.append(line.removeprefix(prefix))
        elif label and (label[1] in authors if authors is not None else "[In " in label[0]):
            kept.append(line[: label.start()] + (GAP if authors is not None else "[A quote]"))
            inside = depth
        else:
            kept.append(line)
            inside = None
    return "\n".join(kept), taken


def talk_of(message: Message) -> list[tuple[str, str]]:
    """Return the author and text of each paragraph, if the message tells of a group's talk."""
    authors = message.get("native", {}).get("authors", ())
    paragraphs = message["content"].split("\n\n")[1:]
    return [*zip(authors, paragraphs, strict=False)]


@dataclass(frozen=True)
class Subject:
    """The person, as one platform knows them."""

    accounts: tuple[str, ...]
    platform: str
    names: frozenset[str]
    files: frozenset[str] = frozenset()  # the paths of theirs that others have quoted
    said: tuple[tuple[float, str], ...] = ()  # their lines in the session, each with its time

    @cached_property
    def senders(self) -> frozenset[str]:
        addresses = map(parse_address, self.accounts)
        return frozenset(it.id for it in addresses if it.platform == self.platform)

    @cached_property
    def labels(self) -> frozenset[str]:
        """What stands for them in brackets. One who has no name is labelled by their id."""
        return frozenset(filter(None, map(label_name, self.names | self.senders)))

    @cached_property
    def by_id(self) -> re.Pattern[str]:
        return any_word_of(self.accounts)

    @cached_property
    def by_name(self) -> re.Pattern[str]:
        names = self.names | {label_name(it) for it in self.names}
        return any_word_of(it for it in names if len(it.encode()) >= SHORTEST_NAME)

    def said_before(self, at: float) -> list[str]:
        return [line for when, line in self.said if when <= at]

    def wrote_quote(self, inbound: Row) -> bool:
        """Tell whether the text that a message quotes is the person's, or a notice about them.

        A name counts only where the platform gave no id, since anyone can choose any name.
        """
        if sender := inbound.get("quote_sender"):
            return sender in self.senders
        if self.by_id.search(inbound.get("quote_whole") or inbound.get("quote", "")):
            return True  # a notice about them, such as a request for a review
        return not inbound.get("quote_is_ours") and self._is_named(inbound.get("quote_author"))

    def wrote_forward(self, forward: Row) -> bool:
        sender = forward.get("sender")
        return sender in self.senders if sender else self._is_named(forward["author"])

    def quoted_as(self, data: Any) -> set[str]:
        """Return the names under which decoded JSON quotes or forwards them."""
        found = set()
        for it in inbounds_in(data):
            found |= {one["author"] for one in it.get("forwards", ()) if self.wrote_forward(one)}
            if self.wrote_quote(it):
                found.add(it.get("quote_author", ""))
        return found

    def opens(self, text: str) -> bool:
        """Tell whether a message in a group is labelled as theirs."""
        return any(f"\n[{label}] " in f"\n{text}" for label in self.labels)

    def _is_named(self, author: str | None) -> bool:
        return bool(author) and (author in self.names or author in self.senders)


@dataclass
class Redactor:
    """Redacts the texts of one turn, and remembers what it took out of them.

    What it takes out of the turn's messages is looked for in its answers, so those come second.
    """

    subject: Subject
    authors: set[str]  # the labels of the quotes and forwards that are theirs
    taken: list[str] = field(default_factory=list)
    quotes_an_answer: bool = False  # the turn replies to the bot, whose words may name them

    def message(self, text: str) -> str:
        """Redact what a person sent, whose own words stay as they are."""
        text, taken = split_quotes(text, self.authors)
        self.taken += taken
        for path in self.subject.files:
            text = text.replace(path, ERASED)
        return text

    def answer(self, text: str) -> str:
        """Redact what the bot wrote: what it repeats of them, and each sentence that names them."""
        text, by_name = self.repeats(self.message(text)), self.subject.by_name
        if not by_name.search(text):
            return text
        # The name is marked first, since it may hold a full stop itself.
        parts = _SENTENCE_END.split(by_name.sub("\0", text))
        self.taken += [it for it in parts if "\0" in it]
        return "".join(ERASED if "\0" in it else it for it in parts)

    def notice(self, text: str) -> str:
        """Take the person out of a notice.

        One that has their id is replaced whole, since it may have their name and words too.
        """
        return NOTICE if self.subject.by_id.search(text) else self.answer(text)

    def repeats(self, text: str) -> str:
        for line in self.taken:
            if len(line.encode()) >= SHORTEST_LINE:
                text = text.replace(line, ERASED)
        return text

    def talk(self, message: Message) -> Message | None:
        """Take their paragraphs out of a group's talk. Return None if no other is left."""
        kept = []
        for author, paragraph in talk_of(message):
            if author not in self.subject.accounts:
                kept.append((author, self.message(paragraph)))
                continue
            lines = (it.removeprefix("> ") for it in paragraph.split("\n")[1:])
            self.taken += [re.sub(r"^\[[^\]]*\] ", "", it) for it in lines]
        if not kept:
            return None
        heading = message["content"].partition("\n\n")[0]
        content = "\n\n".join([heading, *(text for _, text in kept)])
        return message | {"content": content, "native": {"authors": [it for it, _ in kept]}}

    def data(self, data: Any, key: str = "", kind: str = "") -> Any:
        """Redact decoded JSON: work, its progress, or the messages of a turn."""
        if isinstance(data, list):
            theirs = self.subject.senders
            kept = (it for it in data if not (_is_inbound(it) and it["sender"] in theirs))
            return [self.data(it, key, kind) for it in kept]
        if _is_inbound(data):
            return self._inbound(data)
        if isinstance(data, dict):
            if data.get("kind") == "call":  # what an owner approves must be what runs
                return data
            return {name: self.data(it, name, data.get("kind", "")) for name, it in data.items()}
        if not isinstance(data, str):
            return data
        is_bots = key in ("content", "reason", "missing") or (
            key == "text" and kind in ("answer", "late_answer", "task_result")
        )
        return self.answer(data) if is_bots else self.message(data)

    def _inbound(self, inbound: Row) -> Row:
        subject, inbound = self.subject, dict(inbound)
        if subject.wrote_quote(inbound):
            self.taken += (inbound.get("quote_whole") or inbound.get("quote", "")).splitlines()
            inbound = {key: it for key, it in inbound.items() if key not in _QUOTE_FIELDS}
            inbound["quote"] = GAP
        elif inbound.get("quote_is_ours"):  # which may be the bot's answer to them
            self.quotes_an_answer = True
            inbound |= {it: self.answer(inbound[it]) for it in _QUOTE_FIELDS[:2] if it in inbound}
        if forwards := inbound.get("forwards"):
            gap = {"author": "", "text": GAP}
            inbound["forwards"] = [gap if subject.wrote_forward(it) else it for it in forwards]
        if parts := inbound.get("parts"):
            inbound["parts"] = [*map(self._inbound, parts)]
        return inbound


def _is_inbound(data: Any) -> bool:
    return isinstance(data, dict) and {"place", "sender"} <= data.keys()
