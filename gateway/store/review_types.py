"""What a review holds, and what an owner has decided about it.

These are stored inside the inbox's items, so their tags and field names never change.
"""

from typing import ClassVar, Literal

from msgspec import Struct

from adapters.types import Place
from agent.messages import ToolCall
from hooks.settings import Surface


class _Held(Struct, frozen=True, tag_field="kind", omit_defaults=True):
    surface: ClassVar[Surface] = "message"

    text: str  # what an owner is shown

    @property
    def kind(self) -> str:
        """Return the word by which listings name it."""
        return str(self.__struct_config__.tag)


class HeldAnswer(_Held, frozen=True, tag="answer"):
    """A final text, which has passed the filters and every gate but the one that doubts it."""

    surface: ClassVar[Surface] = "final"


class HeldMessage(_Held, frozen=True, tag="message"):
    """A person's message, in the words that the model would read."""

    images: int = 0


class HeldCommand(_Held, frozen=True, tag="command"):
    """The text after a command that hands it to the model, such as /goal."""

    name: str


class HeldCall(_Held, frozen=True, tag="call"):
    """A tool call that has not started. Its text is exactly what will run, and is not filtered."""

    surface: ClassVar[Surface] = "call"

    tool: str
    call: ToolCall


Held = HeldAnswer | HeldMessage | HeldCommand | HeldCall


class PostedRequest(Struct, frozen=True):
    """The message that asks for a decision in the review chat."""

    route: str
    place: Place
    text: str  # as it was cleared
    approvable: bool  # False if the chat could not be shown enough to approve by


class Ruling(Struct, frozen=True, omit_defaults=True):
    """How a review ended."""

    verdict: Literal["approved", "edited", "rejected", "expired", "withdrawn"]
    by: str = ""  # a person, the console or the command line
    text: str = ""  # an edit's
    announced: bool = False  # the review chat has been told, as the decision was made there

    @property
    def releases(self) -> bool:
        return self.verdict in ("approved", "edited")

    def __str__(self) -> str:
        done = "edited and approved" if self.verdict == "edited" else self.verdict
        return f"{done} by {self.by}" if self.by else done
