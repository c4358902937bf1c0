"""The pipeline's input and output: where a text comes from, and what became of it."""

from collections.abc import Awaitable, Callable
from dataclasses import KW_ONLY, dataclass, field
from typing import Literal

from hooks.cleared import Cleared
from hooks.settings import Surface

# How a chat shows unfinished text: it can be corrected, only added to, or not shown at all.
Live = Literal["edit", "append", "none"]
# A callback is recorded if it fails or blocks. A review is what an owner decided.
Stage = Literal["transform", "gate", "filter", "callback", "review"]
Verdict = Literal["pass", "rewrite", "block", "nudge", "review", "redact", "error"]
AskModel = Callable[[str, str, str], Awaitable[str]]
"""Takes a model's name (empty for the chat's own), a system prompt and a prompt, and answers."""


class PromptTooLong(Exception):
    """An `AskModel` raises this if its model cannot read all of the prompt."""


@dataclass(frozen=True, slots=True)
class CallEvidence:
    """One finished tool call, as gates and judges are shown it."""

    name: str
    arguments: str  # as the model wrote them, which may not be JSON
    outcome: str
    result: str


@dataclass(frozen=True, slots=True)
class Origin:
    """The turn that a text belongs to. Each kind of hook is given only its own part of this."""

    session_id: str = ""
    turn_id: str = ""
    platform: str = ""
    model: str = ""
    user_message: str = ""
    attempt: int = 1
    segments: tuple[str, ...] = ()  # of this turn so far, as cleared
    live: Live = "none"
    hooks: frozenset[str] | None = None  # the gates and plugins that this chat uses; None is all
    _: KW_ONLY
    in_chat: bool = False  # a person reads it, so LaTeX becomes symbols and silence sends nothing
    sender: str = ""  # this and `chat` are written PLATFORM:ID
    chat: str = ""
    role: str = ""  # the sender's
    tool_calls: tuple[CallEvidence, ...] = ()  # of this turn so far
    preceding: str = ""  # `segments` as the model wrote them, where a secret may have begun
    ask_model: AskModel | None = field(default=None, compare=False, repr=False)  # for `policy`
    command_prefix: str = "/"  # what is typed there before a command's name


@dataclass(frozen=True, slots=True)
class Decision:
    """The audit record of one hook's verdict on one text. Its texts have passed the filters."""

    hook: str
    stage: Stage
    surface: Surface
    verdict: Verdict
    seconds: float
    applied: bool = True  # False for a shadow, a spent nudge or a transform that did not win
    detail: str = ""  # a block's message, a nudge's hint, an error, or the kinds redacted
    before: str = ""  # both stay empty for a pass
    after: str = ""


@dataclass(frozen=True, slots=True)
class Refusal:
    """The verdict that keeps a text from going on, and the hook that gave it."""

    verdict: Literal["block", "nudge", "review"]
    hook: str
    message: str = ""  # for whoever would have got the text, or else a nudge's hint
    reason: str = ""  # for an owner


@dataclass(frozen=True, slots=True)
class HeldText:
    """A final text that waits for an owner. It has passed the filters and every other gate."""

    draft: str
    refusal: Refusal


@dataclass(frozen=True, slots=True)
class Outcome:
    """What `Pipeline.clear` made of a text."""

    shown: Cleared | None  # None when the text is withheld or nudged
    history: str  # what the model will read back
    nudge: str | None = None  # the hint for a regeneration
    decisions: tuple[Decision, ...] = ()
    held: HeldText | None = None  # `shown` then tells the sender that it waits
