"""The kinds of work that the inbox holds.

`Item` is the closed union of them, and its tags are the only place where a kind is a string. A new
kind of work is a type here and a handler in `gateway.handlers`.
"""

from typing import Any, Literal, get_args

from msgspec import Struct

from adapters.types import Inbound
from agent.messages import ContentSegment, Usage
from agent.tools.caller import Findings
from gateway.store.review_types import Held, HeldCall, PostedRequest, Ruling
from hooks.settings import Surface

TaskOutcome = Literal["finished", "failed", "stopped"]


class _Item(Struct, frozen=True, tag_field="kind", omit_defaults=True):
    pass


class Written(_Item, frozen=True):
    """Work that someone has asked for just now."""

    inbound: Inbound

    @property
    def author(self) -> Inbound:
        """Whose rights it runs with, and where its answer goes."""
        return self.inbound


class _Standing(_Item, frozen=True):
    """Work that runs later, in the name of whoever set it up."""

    creator: Inbound

    @property
    def author(self) -> Inbound:
        return self.creator


class UserMessage(Written, frozen=True, tag="message"):
    additions: tuple[Inbound, ...] = ()  # edits of earlier messages and, in a retry, what steered

    @property
    def messages(self) -> tuple[Inbound, ...]:
        return self.inbound, *self.additions


class Command(Written, frozen=True, tag="command"):
    approved: bool = False  # by an owner in a review, so gates are not asked about its text again


class GoalStep(_Standing, frozen=True, tag="goal"):
    missing: str = ""  # what the judge found wanting


class GoalJudgement(_Standing, frozen=True, tag="judge"):
    turn: str


class _JobFiring(_Standing, frozen=True):
    job: int
    text: str
    due: float


class JobRun(_JobFiring, frozen=True, tag="job"):
    """A job whose text is a task for the agent."""


class Reminder(_JobFiring, frozen=True, tag="reminder"):
    """A job whose text is sent as it is."""


class Review(_Standing, frozen=True, tag="review"):
    """Something that waits for an owner. `creator` is the message that led to it."""

    id: str
    held: Held
    person: str
    gate: str  # the one that doubts it, if a gate does
    reason: str
    conversation: str
    turn: str
    at: float
    expires: float
    goal: str = ""  # the id of the goal that waits with it
    posted: PostedRequest | None = None
    task: str = ""  # the id of the task that it comes from
    question: str = ""  # what the sender had asked, unless that is itself what is held


class DecidedReview(_Standing, frozen=True, tag="decided"):
    review: Review
    ruling: Ruling


class ApprovedMessage(_Standing, frozen=True, tag="approved_message"):
    """`creator` is the message, as the owner saw it or rewrote it."""


class ApprovedCall(_Standing, frozen=True, tag="approved_call"):
    held: HeldCall
    goal: str = ""


class LateAnswer(_Standing, frozen=True, tag="late_answer"):
    """What the chat was sent after a review or a task, on its way into history between turns."""

    cause: str  # for the model
    text: str
    conversation: str
    goal: str = ""


class IncomingPost(_Standing, frozen=True, tag="incoming_post"):
    """What a trigger or a script has sent, as `creator`, to an id that may be a person's."""

    prompt: str = ""


class PlainPost(_Standing, frozen=True, tag="post"):
    """A post whose text is sent as it is."""

    approved: bool = False  # by an owner in a review, so gates on `message` are not asked again


class PromptedPost(_Standing, frozen=True, tag="prompted_post"):
    """A post whose text is handed to the agent."""

    prompt: str
    approved: bool = False


class Task(_Standing, frozen=True, tag="task"):
    """A turn that runs beside the chat. `creator` is the message that led to it."""

    number: int  # by which its session knows it
    text: str
    began: float
    conversation: str  # the chat's, when it began
    owner: bool  # with `toolsets`, the rights that it began with, which it never exceeds
    toolsets: tuple[str, ...]
    depth: int  # 1, unless a task started it
    parent: str = ""  # the turn whose call started it, if a person's command did not
    mark: str = ""  # the untrusted text that the model had read by then


class TaskResult(_Standing, frozen=True, tag="task_result"):
    task: Task
    outcome: TaskOutcome
    text: str = ""  # as it was cleared for `surface`
    surface: Surface = "final"
    notice: str = ""
    mark: str = ""  # the untrusted text that the task has read
    usage: Usage = Usage()  # with that of its own tasks

    @property
    def as_text(self) -> str:
        return "\n\n".join(filter(None, (self.text, self.notice)))

    @property
    def is_for_chat(self) -> bool:
        """Whether the chat gets it if no turn takes it. A stop has been confirmed already."""
        return self.task.depth == 1 and self.outcome != "stopped"


Item = (
    UserMessage
    | Command
    | GoalStep
    | GoalJudgement
    | JobRun
    | Reminder
    | IncomingPost
    | PlainPost
    | PromptedPost
    | Review
    | DecidedReview
    | ApprovedMessage
    | ApprovedCall
    | LateAnswer
    | Task
    | TaskResult
)


def tag_of(kind: type[Item]) -> str:
    """Return how the `kind` columns spell a type."""
    return str(kind.__struct_config__.tag)


KINDS: dict[str, type[Any]] = {tag_of(kind): kind for kind in get_args(Item)}


class Progress(Struct, omit_defaults=True):
    """What a turn needs, beside its history, to go on after it was parked or interrupted."""

    began: float = 0
    steps: int = 0
    segment_number: int = 0  # of the segment under way, which keys its messages in the chat
    segments: tuple[ContentSegment, ...] = ()
    nudge: str | None = None
    usage: Usage = Usage()
    goal: str = ""  # the id of the goal that this turn counts towards
    goal_prompt: str = ""  # what a goal's step asked of the model
    steered: tuple[Inbound, ...] = ()
    tasks: tuple[str, ...] = ()  # the ids of those that it has started
    results_taken: tuple[str, ...] = ()  # those of its tasks whose results a call has returned
    task_usage: Usage = Usage()  # what those have spent
    held_calls: tuple[str, ...] = ()  # the ids of calls that are known not to have started
    findings: tuple[tuple[str, Findings], ...] = ()  # what hooks have said of those calls
    told_of_outage: bool = False

    @property
    def all_usage(self) -> Usage:
        return self.usage + self.task_usage


class Work(Struct, frozen=True, kw_only=True):
    """A row of the inbox, as it stood when it was read."""

    id: int  # orders the rows that are in the inbox together, and means nothing beyond that
    turn: str  # random, so it can be shown, key a message and be remembered
    session: str
    item: Item
    urgent: bool
    task: str  # the id of the task in whose lane it runs, or empty in the chat's own lanes
    fence: int
    crashes: int
    stopped: bool
    waiting_since: float | None  # since when its model has been unavailable
    progress: Progress | None  # None until the turn's opening message is in history

    @property
    def started(self) -> bool:
        return self.fence > 0
