"""The shape of `config.yaml`."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from adapters.settings import IdForm, PlatformSettings
from agent.settings import ModelEntry, ModelSettings, Positive
from agent.tools.settings import McpServer, Seconds, ToolSettings
from hooks.settings import FilterSettings, GateEntry, PluginSettings

DEFAULT_PORT = 8780


class Section(Struct, kw_only=True, forbid_unknown_fields=True):
    """A part of the file, in which an unknown key is an error."""


class AgentSettings(Section):
    system_prompt: str = "You are a helpful assistant in a chat. Be concise. Markdown works."
    post_response_hooks: list[GateEntry] = []
    gates: list[GateEntry] = []
    max_steps: Positive = 40
    toolsets: list[str] = field(default_factory=lambda: ["core"])
    guest_toolsets: list[str] = []
    approval_timeout: Seconds = 300
    busy: Literal["queue", "steer", "interrupt"] = "queue"

    @property
    def all_gates(self) -> list[GateEntry]:
        """Those of both lists, in the order in which they run."""
        return [*self.post_response_hooks, *self.gates]


class GoalSettings(Section):
    max_turns: Positive = 20
    max_tokens: Positive | None = None
    judge: str | ModelEntry | None = None


class ScheduleSettings(Section):
    timezone: str = "UTC"
    max_jobs: Positive = 20  # for one user
    min_interval: Seconds = 60


class ReviewSettings(Section):
    chat: str | None = None  # PLATFORM:ID; None is the first owner of the sender's platform
    expires: Annotated[float, Meta(gt=0, le=100 * 365 * 86_400)] = 86_400


class TriggerSettings(Section):
    secret: str
    to: str  # PLATFORM:ID
    prompt: str = ""  # without one, the text is posted as it is
    toolsets: list[str] = []

    def __post_init__(self) -> None:
        self.secret, self.to = self.secret.strip(), self.to.strip()
        self.prompt = self.prompt.strip()
        if not self.secret:
            raise ValueError("the secret is empty")
        if self.toolsets and not self.prompt:
            raise ValueError("toolsets need a prompt, without which no model is asked")


TriggerName = Annotated[
    str, IdForm(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}", "names of letters, digits, _, . and -")
]


class TranscriptionSettings(Section):
    name: str = "whisper-1"
    base_url: str = "https://api.openai.com/v1"
    api_key: str = ""


UnitPrice = Annotated[float, Meta(ge=0, le=100_000)]
Dollars = Annotated[float, Meta(gt=0, le=10**9)]


class Price(Section):
    """US dollars for a million tokens, or for a minute of a recording."""

    input: UnitPrice | None = None
    output: UnitPrice | None = None
    cached: UnitPrice | None = None  # None is the rate of `input`, as for `cache_write`
    cache_write: UnitPrice | None = None
    minute: UnitPrice | None = None

    def __post_init__(self) -> None:
        if self.minute is None and None in (self.input, self.output):
            raise ValueError("a price needs both input and output, or minute")


class GuestLimits(Section):
    """The limits of guests. What is not set is filled in by `gateway.config.limits`."""

    messages_per_minute: Positive | None = None
    user_tokens_per_day: Positive | None = None
    bot_tokens_per_day: Positive | None = None  # for all guests together
    user_cost_per_day: Dollars | None = None
    bot_cost_per_day: Dollars | None = None
    message_chars: Positive | None = None
    attachment_bytes: Positive | None = None
    queued_messages: Positive | None = None
    jobs: Positive | None = None
    goal_turns: Positive | None = None
    tasks: Positive | None = None


class Limits(Section):
    messages_per_minute: Positive = 300  # for one user
    user_tokens_per_day: Positive | None = 20_000_000
    bot_tokens_per_day: Positive | None = 200_000_000
    user_cost_per_day: Dollars | None = None
    bot_cost_per_day: Dollars | None = None
    message_chars: Positive = 100_000
    attachment_bytes: Positive = 20 * 2**20
    queued_messages: Positive = 1000  # in one session
    concurrent_turns: Positive = 256  # on one node
    message_age: Seconds = 86_400
    guests: GuestLimits | None = None


class StorageSettings(Section):
    url: str | None = None
    history_days: Positive | None = 365
    audit_days: Positive = 30


class HttpSettings(Section):
    host: str = "127.0.0.1"
    port: Annotated[int, Meta(ge=0, le=65535)] | None = None  # None tries DEFAULT_PORT
    console_token: str = ""
    unhealthy_after: Seconds = 180

    @property
    def url(self) -> str:
        """The server's address on this machine. A port that each start picks is written PORT."""
        host = "localhost" if self.host in ("", "0.0.0.0", "::") else self.host
        port = DEFAULT_PORT if self.port is None else self.port or "PORT"
        return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"


class Settings(Section):
    """The whole file. docs/configuration.md describes each key."""

    model: ModelSettings = field(default_factory=ModelSettings)
    # Each value is its platform's own `Settings`, and every platform has one.
    platforms: dict[str, PlatformSettings] = {}
    agent: AgentSettings = field(default_factory=AgentSettings)
    plugins: PluginSettings = field(default_factory=PluginSettings)
    filters: FilterSettings = field(default_factory=FilterSettings)
    tools: ToolSettings = field(default_factory=ToolSettings)
    mcp_servers: dict[str, McpServer] = {}
    goals: GoalSettings = field(default_factory=GoalSettings)
    schedules: ScheduleSettings = field(default_factory=ScheduleSettings)
    review: ReviewSettings = field(default_factory=ReviewSettings)
    triggers: dict[TriggerName, TriggerSettings] = {}
    transcription: TranscriptionSettings | None = None
    prices: dict[str, Price] = {}  # by NAME or NAME@HOST
    limits: Limits = field(default_factory=Limits)
    storage: StorageSettings = field(default_factory=StorageSettings)
    http: HttpSettings = field(default_factory=HttpSettings)
    log_level: Literal["debug", "info", "warning", "error"] = "info"


class Config(Struct, frozen=True):
    """A home folder as it was read."""

    home: Path
    settings: Settings
    credentials: frozenset[str]  # every secret that Sluice was given
    broken_platforms: dict[str, str] = {}  # why each cannot be loaded; its section is not read


class StartError(Exception):
    """Why a node cannot start, with the fix."""
