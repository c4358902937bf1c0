"""What the model is told of a message: who speaks, and what they answer, forward and attach.

A label in brackets at the start of a line says who wrote what follows, and only Sluice writes one.
So every line of someone else's message is quoted with `>`. So is the rest of a file, or of a
message in a group, if a line of it could pass for a label.
"""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from adapters.types import Attachment, Inbound
from gateway.handlers import attachments
from gateway.handlers.attachments import AttachmentContent
from gateway.work.context import WorkContext
from hooks.clipping import fair_limit
from hooks.word_breaks import between_words

EXCERPT_CHARS = 60
NAME_CHARS = 64
# A bracket, plain or full-width, with nothing visible before it on its line.
_OPENING = r"[\s\u00ad\u200b-\u200f\u202a-\u202e\u2060-\u2069\ufeff]*[\[\uff3b]"
_LABELS = (
    "in reply to|forwarded from|edited |embedded,|file ['\"]|voice note|transcript of|time: "
    "|posted (to this chat|in answer to)"
)
FIXED_LABEL = re.compile(rf"{_OPENING}\s*({_LABELS})", re.IGNORECASE)
ANY_LABEL = re.compile(rf"{_OPENING}[^\]\uff3d]{{1,200}}[\]\uff3d](?!\()")  # a name, in a group


@dataclass(frozen=True, slots=True)
class Prompt:
    """One message for the model. With neither text nor images, there is nothing to answer."""

    text: str
    images: Sequence[str] = ()
    notice: str = ""  # for the chat, such as what could not be read
    untrusted: str = ""  # what in it an outsider wrote, such as "a forwarded message"
    sent: Inbound | None = None  # what it puts into words, unless Sluice wrote it
    kept: Sequence[str] = ()  # the paths of its files in the workspace


async def compose(context: WorkContext, inbound: Inbound) -> Prompt:
    """Read the message's files, and put all of it into words and images."""
    forwarded = [file for it in inbound.forwards for file in it.attachments]
    files = dict.fromkeys((*inbound.quote_attachments, *forwarded, *inbound.attachments))
    read = {file: await attachments.read(context, file) for file in files}
    return _Composer(context, inbound, read).prompt()


def words_only(context: WorkContext, inbound: Inbound) -> Prompt:
    """Put the message into words, and leave its files unread."""
    return _Composer(context, inbound, {}).prompt()


class _Composer:
    """Lays out one message: what it answers, what it forwards, its own words and its files."""

    def __init__(
        self, context: WorkContext, inbound: Inbound, read: Mapping[Attachment, AttachmentContent]
    ) -> None:
        self._context, self._inbound, self._read = context, inbound, read
        self._label = FIXED_LABEL if inbound.place.private else ANY_LABEL
        self._troubles = [it.trouble for it in read.values() if it.trouble]

    def prompt(self) -> Prompt:
        inbound, read = self._inbound, self._read.values()
        words = (inbound.text, inbound.quote, inbound.embeds, *(it.text for it in inbound.forwards))
        images = [it.image for it in read if it.image]
        has_content = images or any(words) or any(it.text for it in read)
        text = _paragraphs(*self._others(), self._own()) if has_content else ""
        notice = " ".join(dict.fromkeys(self._troubles))
        untrusted = self._untrusted() if has_content else ""
        return Prompt(text, images, notice, untrusted, inbound, [it.path for it in read if it.path])

    def _others(self) -> list[str]:
        inbound, blocks = self._inbound, []
        if inbound.corrects:
            said = ", which said" if inbound.text_before else ""
            label = f"Edited an earlier message{said}"
            return [self._block(label, inbound.text_before), "[Edited version]"]
        if inbound.quote or inbound.quote_attachments:
            label = f"In reply to {label_name(inbound.quote_author) or 'this'}"
            whole = inbound.quote_whole or inbound.quote
            blocks.append(self._block(label, whole, inbound.quote_attachments))
        if inbound.quote_whole:
            blocks.append(self._block("In reply to this part of it", inbound.quote))
        for it in inbound.forwards:
            label = f"Forwarded from {label_name(it.author) or 'an unknown author'}"
            blocks.append(self._block(label, it.text, it.attachments))
        return blocks

    def _own(self) -> str:
        inbound, text = self._inbound, self._inbound.text
        if not inbound.place.private:
            text = self._harmless(f"[{label_name(inbound.sender_name) or inbound.sender}] {text}")
        embeds = inbound.embeds and self._block("Embedded, not the sender's words", inbound.embeds)
        files = [self._harmless(it.text) for it in self._files(inbound.attachments)]
        remarks = dict.fromkeys(it.remark for it in self._read.values())
        return _paragraphs(text, embeds, *files, *remarks)

    def _block(self, label: str, text: str, files: Sequence[Attachment] = ()) -> str:
        """Quote a text and its files under a label. If the text is cut, both sides are told."""
        limit, cut = self._context.limits.message_chars, ""
        if len(text) > limit:
            self._troubles.append(f"I read only the first {limit:,} characters of the quoted text.")
            cut = f"[Cut: {len(text) - limit:,} more characters, and the user has been told.]"
        shown = (it.text or (it.image and "[Image]") for it in self._files(files))
        quoted = quoted_lines(_paragraphs(text[:limit], *shown).splitlines())
        return "\n".join(filter(None, (f"[{label}]", quoted, cut)))

    def _files(self, files: Sequence[Attachment]) -> list[AttachmentContent]:
        return [self._read[file] for file in files if file in self._read]

    def _harmless(self, labelled: str) -> str:
        """Quote all after the first line, which has the true label, if any of it looks like one."""
        first, *rest = labelled.splitlines() or [""]
        return f"{first}\n{quoted_lines(rest)}" if any(map(self._label.match, rest)) else labelled

    def _untrusted(self) -> str:
        inbound, context = self._inbound, self._context
        quotes = not inbound.corrects and (inbound.quote or inbound.quote_attachments)
        # A voice note is the sender speaking, but an audio file may be anybody.
        has_file = any(
            (it.text or it.image) and not attachments.is_voice_note(file)
            for file, it in self._read.items()
        )
        is_outsider = context.role != "owner" or inbound.sender != context.author.sender
        reasons = {
            "a forwarded message": inbound.forwards,
            "a quote of someone else's words": quotes and not inbound.quote_is_ours,
            "a file": has_file,
            "an embed": inbound.embeds,
            "another member's message": is_outsider and not context.session.member,
        }
        return next((reason for reason, holds in reasons.items() if holds), "")


async def quotation(context: WorkContext, text: str) -> str:
    """The start of `text` in quotation marks after a space, or "" if the gates would not show it.

    It is for a notice, which gates do not see by default.
    """
    start = await _cleared_start(context, text)
    return start and f" “{start}”"


async def excerpt(context: WorkContext, text: str) -> str:
    """Return the cleared start of `text` as inline code, or "" if the gates would not show it.

    As code, no mark in it makes a link or reaches the text around it.
    """
    start = await _cleared_start(context, text.replace("`", "'"))
    return start and f"`{start}`"


async def _cleared_start(context: WorkContext, text: str) -> str:
    pipeline = context.config.pipeline
    # Redacted before it is cut, and cut between words, so that no check misses half of a match.
    start = " ".join(pipeline.filters.redact(text[:2000]).split())
    if len(start) > EXCERPT_CHARS:
        whole_words = start[:EXCERPT_CHARS].rpartition(" ")[0]
        start = (whole_words or start[: between_words(start, EXCERPT_CHARS)]) + "…"
    return start if start and await pipeline.clear_verbatim(start, context.origin) else ""


def label_name(chosen: str) -> str:
    """Make a user's chosen name safe as a label, so it cannot close its bracket or end its line."""
    plain = " ".join(unicodedata.normalize("NFKC", chosen).split())
    return plain.replace("[", "(").replace("]", ")")[:NAME_CHARS]


def quoted_block(label: str, texts: Sequence[str], limit: int | None = None) -> str:
    """Quote others' texts under a label. The longest are cut to fit `limit`, which is then said."""
    share = limit and fair_limit([*map(len, texts)], limit)
    lines = [f"[{label}]"]
    for text in texts:
        kept = between_words(text, share or len(text))
        lines += (f"> {line}" for line in text[:kept].splitlines())
        if kept < len(text):
            lines.append(f"[Cut: {len(text) - kept:,} more characters.]")
    return "\n".join(lines)


def quoted_lines(lines: Sequence[str]) -> str:
    return "\n".join(f"> {line}" for line in lines)


def _paragraphs(*texts: str) -> str:
    return "\n\n".join(filter(None, texts))
