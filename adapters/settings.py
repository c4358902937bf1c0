"""What a platform declares about its section of `config.yaml`.

These are the keys that concern the connection and who may use it. The gateway adds its own keys to
the same section, and no adapter reads those.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import ClassVar

from msgspec import Struct


@dataclass(frozen=True, slots=True)
class IdForm:
    """What one kind of id looks like, so that a name given in its place is refused with advice.

    Ids are always text, and their case matters. As metadata, in `Annotated[str, form]`, a form
    checks a setting of the platform's own. An id cannot hold white space, a comma, a semicolon,
    a square bracket or a quote, since those separate the ids of a list.
    """

    pattern: str  # must match the whole id
    description: str  # completes the sentence "allowed_users takes ..."

    def matches(self, text: str) -> bool:
        return re.fullmatch(self.pattern, text) is not None


ANY_ID = IdForm(r"\S+", "ids without spaces")
NUMERIC_ID = IdForm(r"-?[1-9][0-9]*", "numeric ids with all their digits, not names")


@dataclass(frozen=True, slots=True)
class ConnectionSetting:
    """A setting that a bot cannot connect without. Setup asks for it, and a variable can set it."""

    key: str
    label: str  # setup's prompt, after the platform's name
    suffix: str  # the variable's name, after the platform's name and an underscore
    secret: bool = True


BOT_TOKEN = ConnectionSetting("token", "bot token", "BOT_TOKEN")


class PlatformSettings(Struct, kw_only=True, forbid_unknown_fields=True):
    """The base of every platform's `Settings`."""

    reloadable: ClassVar[tuple[str, ...]] = ()  # the keys that `Adapter.reconfigure` applies

    @property
    def configured(self) -> bool:
        """Whether `sluice run` should start this platform."""
        return False

    @property
    def credentials(self) -> list[str]:
        """The values that the secret filter must never let out."""
        return []


class BotSettings(PlatformSettings, kw_only=True):
    """The settings of a platform where strangers can reach the bot, so that access is by id.

    A platform overrides the class variables to describe itself to the config reader and to setup.
    """

    user_id: ClassVar[IdForm] = ANY_ID
    chat_id: ClassVar[IdForm] = ANY_ID
    connection: ClassVar[tuple[ConnectionSetting, ...]] = (BOT_TOKEN,)
    setup_help: ClassVar[str] = ""  # where to get the connection settings; it may be long

    token: str = ""
    allowed_users: list[str] = []
    blocked_users: list[str] = []
    public: bool = False  # anyone who is not blocked is a guest
    allowed_chats: list[str] = []
    free_chats: list[str] = []  # groups where the bot answers without being addressed
    pairing: bool = True
    link_previews: bool = False
    chats: Mapping[str, object] = {}  # by chat id; the values are the gateway's business

    @property
    def configured(self) -> bool:
        return not self.missing

    @property
    def missing(self) -> list[ConnectionSetting]:
        """The connection settings that have no value. With any, the bot is not started.

        That is no error, as a token may be in the environment for the sake of a tool.
        """
        return [setting for setting in self.connection if not getattr(self, setting.key)]

    @property
    def credentials(self) -> list[str]:
        return [getattr(self, setting.key) for setting in self.connection if setting.secret]

    @property
    def receives_by_http(self) -> bool:
        """Whether messages come through the gateway's HTTP server, and not through `listen`."""
        return False
