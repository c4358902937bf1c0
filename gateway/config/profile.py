"""How the agent behaves on one platform or in one chat, as the operator wrote it."""

from typing import Annotated, Literal

from msgspec import Meta, Struct


class Profile(Struct, kw_only=True, forbid_unknown_fields=True):
    """What a platform or one chat may set for itself. None takes the wider setting."""

    system_prompt: str | None = None
    model: str | None = None
    toolsets: list[str] | None = None
    guest_toolsets: list[str] | None = None
    hooks: list[str] | None = None
    busy: Literal["queue", "steer", "interrupt"] | None = None
    shared_session: bool | None = None
    group_context: Annotated[int, Meta(ge=0, le=200)] | None = None  # messages
    streaming: bool | None = None
    commentary: bool | None = None
    progress: Literal["off", "names", "arguments"] | None = None
    file_over: int | None = None  # characters from which an answer goes as a file
