"""What the model is told of a message: who speaks, what they quoted, and what they attached."""

from collections.abc import Sequence
from dataclasses import dataclass

from adapters.types import Inbound
from gateway.handlers import attachments
from gateway.work.context import WorkContext

QUOTE_CHARS = 2000
EXCERPT_CHARS = 60


@dataclass(frozen=True, slots=True)
class Prompt:
    """One message for the model. With neither text nor images, there is nothing to answer."""

    text: str
    images: Sequence[str] = ()
    notice: str = ""  # for the chat, such as what could not be read


async def compose(context: WorkContext, inbound: Inbound) -> Prompt:
    read = [await attachments.read(context, attachment) for attachment in inbound.attachments]
    images = [it.image for it in read if it.image]
    body = "\n\n".join(filter(None, [inbound.text, *(it.text for it in read)]))
    notice = " ".join(dict.fromkeys(it.trouble for it in read if it.trouble))
    if not (body or images or inbound.quote):
        return Prompt("", notice=notice)
    body = "\n\n".join([body, *dict.fromkeys(it.remark for it in read if it.remark)])
    return Prompt(framed(inbound, body), images, notice)


def framed(inbound: Inbound, text: str) -> str:
    """`text` with its speaker's name in a group, and under what it answers."""
    if not inbound.place.private:
        text = f"[{_name(inbound.sender_name or inbound.sender)}] {text}"
    if inbound.quote:
        quoted = "\n".join(f"> {line}" for line in inbound.quote[:QUOTE_CHARS].splitlines())
        text = f"[In reply to {_name(inbound.quote_author) or 'this'}]\n{quoted}\n\n{text}"
    return text


async def quotation(context: WorkContext, text: str) -> str:
    """The start of `text` in quotation marks after a space, or "" if the gates would not show it.

    It is for a notice, which gates do not see by default.
    """
    pipeline = context.config.pipeline
    # Redacted before it is cut, and cut between words, so that no check misses half of a match.
    start = " ".join(pipeline.filters.redact(text[:2000]).split())
    if len(start) > EXCERPT_CHARS:
        start = start[:EXCERPT_CHARS].rpartition(" ")[0] + "…"
    return f" “{start}”" if start and await pipeline.clear_verbatim(start, context.origin) else ""


def _name(chosen: str) -> str:
    """Users choose their names, so one must not be able to close its bracket."""
    return " ".join(chosen.replace("[", "(").replace("]", ")").split())[:64]
