"""What servers say that they need when they refuse a request, as data.

To meet a new need, add it to `Need`, list the server's words in `NEED_PATTERNS`, and act on it in
`adapting` or in the protocol's exchange.
"""

import math
import re
from collections.abc import Iterator, Mapping
from enum import Enum, auto

from msgspec import Struct

MINUTE, HOUR = 60, 3600
# A bad key or a rate limit is no fault of the request's form, whatever parameters its text names.
_NOT_ABOUT_THE_REQUEST = (401, 429)
SMALLEST_TOKEN_CAP = 200  # a lower one leaves no room for an answer
MODEST_TOKEN_CAP = 8192  # every server of Anthropic's protocol that is in use takes it


class Need(Enum):
    """A change to its requests that some server insists on."""

    RESPONSES = auto()
    CHAT_COMPLETIONS = auto()
    NO_TOOLS = auto()
    SHORT_CALL_IDS = auto()
    ANSWER_AFTER_RESULTS = auto()  # no user message may follow a tool's result
    FLAT_SCHEMAS = auto()
    ALL_REASONING = auto()  # every assistant message must bring its reasoning
    NONEMPTY_REASONING = auto()
    NO_REASONING = auto()
    FRESH_REASONING = auto()  # the reasoning stored so far can no longer be verified
    CALL_SIGNATURES = auto()
    OTHER_TOKEN_CAP_KEY = auto()
    TOKEN_CAP = auto()
    NO_STREAM_OPTIONS = auto()
    NO_INCLUDE = auto()


Needs = Mapping[Need, int]  # the number is the cap for `TOKEN_CAP`, and otherwise 0


class Note(Struct, frozen=True):
    """A limit of a model that its owner should know of."""

    what: str
    fix: str

    def __str__(self) -> str:
        return f"{self.what} {self.fix}"


class NeedPattern(Struct, frozen=True):
    """The words by which a refusal states a need."""

    need: Need
    regex: str  # for `TOKEN_CAP`, a group holds the number unless `cap` does
    protocols: tuple[str, ...] = ("chat", "responses", "anthropic")
    lifetime: float = math.inf  # seconds; finite if an owner can fix the cause, 0 for one request
    cap: int = 0
    note: Note | None = None  # what an owner is told, once


NO_TOOLS = NeedPattern(
    Need.NO_TOOLS,
    r"(does not|doesn't) support (tools?\b|function.call)|support tool use|tools param requires"
    r"|(?<!parallel.)(?<!built.in.)\b(tools?|tool.(use|calling|calls)|function.calling)"
    r"\W{1,3}((is|are) )?not (support|enabled)"
    r"|unsupported param(eter)?\W{1,4}tools\b|enable-auto-tool-choice",
    lifetime=HOUR,
    note=Note(
        "The server says that this model does not support tools, so it chats without them.",
        "Choose a model that can call tools, or turn tool calling on at the server.",
    ),
)
_LOW_BALANCE = Note(
    "The balance at the model provider is low, so long answers may be cut.", "Add credit there."
)
_WANTS_REASONING = (
    r"(reasoning_content|thinking).{0,80}(passed back|is missing|is required)"
    r"|missing.{0,40}reasoning_content"
)
_CHAT, _RESPONSES, _ANTHROPIC = ("chat",), ("responses",), ("anthropic",)

# The first that fits is tried first. A refusal that comes again moves on to the next.
NEED_PATTERNS = (
    NeedPattern(
        Need.RESPONSES,
        r"(use|only (supported|available) (in|on|via|with|through)) (the )?\W?"
        r"(/?v1/responses|/responses|responses\W? (api|endpoint))",
        _CHAT,
    ),
    NeedPattern(Need.CHAT_COMPLETIONS, r"not supported (with|in) the responses api", _RESPONSES),
    NO_TOOLS,
    NeedPattern(
        Need.SHORT_CALL_IDS,
        r"call.?ids?\b.{0,120}(length (of )?9|a-z, A-Z|too long)|tool_calls.{0,9}id.{0,9}too long",
    ),
    NeedPattern(Need.ANSWER_AFTER_RESULTS, r"role \W{0,3}user\W{0,3} after role \W{0,3}tool"),
    NeedPattern(Need.FLAT_SCHEMAS, r"(oneOf|anyOf|allOf).{0,80}top.level"),
    NeedPattern(Need.ALL_REASONING, _WANTS_REASONING, _CHAT + _ANTHROPIC),
    NeedPattern(Need.NONEMPTY_REASONING, _WANTS_REASONING, _CHAT + _ANTHROPIC),
    NeedPattern(Need.NO_REASONING, r"reasoning_(content|details)", _CHAT),
    NeedPattern(Need.CALL_SIGNATURES, r"thought.signature", _CHAT),
    NeedPattern(
        Need.FRESH_REASONING,
        r"invalid_encrypted_content|encrypted content.{0,200}(verif|decrypt)"
        r"|type \W?reasoning\W? was provided without",
        _RESPONSES,
        lifetime=0,
    ),
    NeedPattern(
        Need.FRESH_REASONING,
        r"bound to a different|signature|cannot be modified",
        _ANTHROPIC,
        lifetime=0,
    ),
    NeedPattern(
        Need.NO_INCLUDE, r"encrypted.content is not supported|param\W+include\b", _RESPONSES
    ),
    NeedPattern(Need.NO_STREAM_OPTIONS, r"stream_options", _CHAT),
    NeedPattern(Need.TOKEN_CAP, r"can only afford (\d+)", lifetime=10 * MINUTE, note=_LOW_BALANCE),
    NeedPattern(
        Need.TOKEN_CAP,
        r"max_tokens: \d+ \S+ (\d+)|range of max_tokens \D{1,20}\d+, ?(\d+)"
        r"|at most (\d+) (completion|output) tokens"
        r"|max_(?:completion_)?tokens.{0,99}?(?:less than or equal to|<=|between \d+ and) \W?(\d+)",
    ),
    NeedPattern(Need.TOKEN_CAP, r"max_tokens\W+exceed context", _ANTHROPIC, 0, MODEST_TOKEN_CAP),
    NeedPattern(Need.TOKEN_CAP, r"max.(\w+.)?tokens", _ANTHROPIC, HOUR, MODEST_TOKEN_CAP),
    NeedPattern(
        Need.OTHER_TOKEN_CAP_KEY,
        r"(unsupported|unrecognized|unknown|extra).*max_(completion_)?tokens"
        r"|max_(completion_)?tokens.*(not supported|unsupported|not permitted)",
        _CHAT,
    ),
)


def stated_needs(status: int, refusal: str, protocol: str) -> Iterator[tuple[NeedPattern, int]]:
    """Yield each pattern that `refusal` matches, with its token cap or 0.

    A status of 0 means that the server never refused, so nothing is yielded.
    """
    if not status or status in _NOT_ABOUT_THE_REQUEST:
        return
    for pattern in NEED_PATTERNS:
        if protocol in pattern.protocols and (
            match := re.search(pattern.regex, refusal, re.I | re.S)
        ):
            if pattern.need is not Need.TOKEN_CAP:
                yield pattern, 0
            elif (
                cap := pattern.cap or int(next(filter(None, match.groups())))
            ) >= SMALLEST_TOKEN_CAP:
                yield pattern, cap
