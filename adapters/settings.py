"""The keys that every platform's section of `config.yaml` has."""

from typing import Literal

from msgspec import Struct


class Id(str):
    """A platform's id. The config may give it as a number, and a list of them with commas."""

    __slots__ = ()


class Profile(Struct, kw_only=True, forbid_unknown_fields=True):
    """What a platform or one chat may set for itself. None takes the wider setting."""

    system_prompt: str | None = None
    model: str | None = None
    toolsets: list[str] | None = None
    guest_toolsets: list[str] | None = None
    hooks: list[str] | None = None
    busy: Literal["queue", "steer", "interrupt"] | None = None
    shared_session: bool | None = None
    streaming: bool | None = None
    commentary: bool | None = None
    progress: Literal["off", "names", "arguments"] | None = None
    file_over: int | None = None  # characters from which an answer goes as a file


class PlatformSettings(Profile, kw_only=True):
    @property
    def configured(self) -> bool:
        """Whether `sluice run` should start this platform."""
        return False

    @property
    def credentials(self) -> list[str]:
        """What the secret filter must never let out."""
        return []


class BotSettings(PlatformSettings, kw_only=True):
    token: str = ""
    allowed_users: list[Id] = []
    allowed_chats: list[Id] = []
    free_chats: list[Id] = []  # groups where the bot answers without being addressed
    pairing: bool = True
    link_previews: bool = False
    chats: dict[Id, Profile] = {}

    @property
    def configured(self) -> bool:
        return bool(self.token)

    @property
    def credentials(self) -> list[str]:
        return [self.token]
