"""What the model is told of a message: who speaks, what they quoted, and what they attached."""

from dataclasses import dataclass, field

from adapters.types import Inbound
from agent.goals import timestamp
from gateway.handlers import attachments as media
from gateway.work.claim import Claim

QUOTE_CHARS = 2000
LATE_SECONDS = 60


@dataclass(slots=True)
class Asked:
    text: str
    images: list[str] = field(default_factory=list)
    notice: str = ""  # for the user, on what could not be read


async def compose(claim: Claim) -> Asked:
    work, inbound = claim.work, claim.work.inbound
    if work.kind == "goal":
        return Asked(inbound.text)
    if work.kind == "job":
        late = lateness(claim)
        notice = f"⏰ Job {work.about}{late}" if late else ""
        due = timestamp(inbound.at)
        return Asked(f"[A job that you scheduled is due, at {due}.] {inbound.text}", notice=notice)
    read = [await media.read(claim, attachment) for attachment in inbound.attachments]
    images = [it.image for it in read if it.image]
    body = "\n\n".join(filter(None, [inbound.text, *(it.text for it in read)]))
    notice = " ".join(dict.fromkeys(it.trouble for it in read if it.trouble))
    if not (body or images or inbound.quote):
        return Asked("", notice=notice)
    if notice:
        body += "\n\n[An attachment could not be read, and the user has been told.]"
    return Asked(words(inbound, body), images, notice)


def words(inbound: Inbound, body: str | None = None) -> str:
    text = inbound.text if body is None else body
    if not inbound.place.private:
        text = f"[{_name(inbound.sender_name or inbound.sender)}] {text}"
    if inbound.quote:
        quoted = "\n".join(f"> {line}" for line in inbound.quote[:QUOTE_CHARS].splitlines())
        text = f"[In reply to {_name(inbound.quote_author) or 'this'}]\n{quoted}\n\n{text}"
    return text


def lateness(claim: Claim) -> str:
    due = claim.work.inbound.at
    return f" (late: it was due at {timestamp(due)})" if claim.now - due > LATE_SECONDS else ""


def _name(chosen: str) -> str:
    """Users choose their names, so one must not be able to close its bracket."""
    return " ".join(chosen.replace("[", "(").replace("]", ")").split())[:64]
