"""How a platform can refuse. Adapters raise nothing else, and no message here holds a token."""


class PlatformError(Exception):
    """A refusal that no retry will change."""


class Transient(PlatformError):
    """An outage or a timeout."""

    def __init__(self, reason: str, *, maybe_sent: bool = False) -> None:
        super().__init__(reason)
        self.maybe_sent = maybe_sent


class RateLimited(PlatformError):
    def __init__(self, seconds: float, *, whole_bot: bool = False) -> None:
        super().__init__(f"rate limited for {seconds:g} s")
        self.seconds = seconds
        self.whole_bot = whole_bot


class FormatRejected(PlatformError):
    """The same chunk may pass as plain text."""


class MessageGone(PlatformError):
    """The message to edit was deleted."""


class ThreadGone(PlatformError):
    """The topic or thread is deleted, closed or locked, while its chat remains."""


class ChatMoved(PlatformError):
    """The chat has a new id, which the adapter uses from now on."""


class Unreachable(PlatformError):
    """The bot was blocked or removed, or may not write here."""


class Unsupported(PlatformError):
    """This platform, or this server of it, cannot do that."""


class Misconfigured(PlatformError):
    """Only the operator can mend this. The message says how."""
