"""The pipeline's input and output: where a text comes from, and what became of it."""

from dataclasses import dataclass
from typing import Literal

from hooks.cleared import Cleared
from hooks.settings import Surface

# How a chat shows unfinished text: it can be corrected, only added to, or not shown at all.
Live = Literal["edit", "append", "none"]
Stage = Literal["transform", "gate", "filter", "callback"]  # a callback is recorded if it fails
Verdict = Literal["pass", "rewrite", "block", "nudge", "redact", "error"]


@dataclass(frozen=True, slots=True)
class Origin:
    """The turn that a text belongs to. Hooks see it, so it holds no chat id, user id or secret."""

    session_id: str = ""
    turn_id: str = ""
    platform: str = ""
    model: str = ""
    user_message: str = ""
    attempt: int = 1
    segments: tuple[str, ...] = ()  # of this turn so far, as cleared
    live: Live = "none"
    hooks: frozenset[str] | None = None  # the gates and plugins that this chat uses; None is all
    in_chat: bool = False  # a person reads it, so LaTeX becomes symbols and silence sends nothing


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
class Outcome:
    """What `Pipeline.clear` made of a text."""

    shown: Cleared | None  # None when the text is withheld or nudged
    history: str  # what the model will read back
    nudge: str | None = None  # the hint for a regeneration
    decisions: tuple[Decision, ...] = ()
