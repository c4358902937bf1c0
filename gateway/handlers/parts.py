"""Joins the messages that belong together into one, and applies an edit to any of them."""

from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from adapters.types import Inbound


def parts_of(message: Inbound) -> tuple[Inbound, ...]:
    """Return the messages that it was joined from, or itself alone."""
    return message.parts or (message,)


def join(parts: Sequence[Inbound]) -> Inbound:
    """Return one message with the first part's identity, and the content of all in order."""
    first = parts[0]
    return replace(
        next((it for it in parts if it.quote or it.quote_attachments), first),
        id=first.id,
        ref=first.ref,
        at=parts[-1].at,
        text="\n".join(it.text for it in parts if it.text),
        embeds="\n\n".join(it.embeds for it in parts if it.embeds),
        attachments=tuple(file for it in parts for file in it.attachments),
        forwards=tuple(forward for it in parts for forward in it.forwards),
        more_follows=parts[-1].more_follows,
        parts=tuple(parts) if len(parts) > 1 else (),
    )


def version_in(messages: Iterable[Inbound], edit: Inbound) -> Inbound | None:
    """Return the message that `edit` corrects, or an earlier edit of it, if either is there."""
    parts = (part for message in messages for part in parts_of(message))
    return next((it for it in parts if (it.corrects or it.id) == edit.corrects), None)


def with_edit(message: Inbound, edit: Inbound) -> Inbound:
    """Return `message` as it stands after `edit`, which may concern none of its parts."""
    if (old := version_in([message], edit)) is None:
        return message
    new = replace(old, text=edit.text, embeds=edit.embeds, attachments=edit.attachments)
    whole = join([new if it is old else it for it in parts_of(message)])
    return replace(whole, at=message.at, ref=message.ref)


def has_same_files(one: Inbound, other: Inbound) -> bool:
    """Compare two versions of a message. A file's `ref` can change while the file does not."""
    files = [[replace(file, ref="") for file in it.attachments] for it in (one, other)]
    return files[0] == files[1]


def count_characters(message: Inbound) -> int:
    """Count the text that `limits.message_chars` bounds: the sender's, and what they forward."""
    return len(message.text) + sum(len(it.text) for it in message.forwards)
