"""The errors that an adapter may raise. The type tells the gateway what to do next.

Their messages are logged and shown, so none may hold a token.
"""


class PlatformError(Exception):
    """The base of these errors. Raised as it is, it is a refusal that no retry will change."""


class Transient(PlatformError):
    """An outage or a timeout. With `maybe_sent`, the call may have taken effect all the same."""

    def __init__(self, reason: str, *, maybe_sent: bool = False) -> None:
        super().__init__(reason)
        self.maybe_sent = maybe_sent


class RateLimited(PlatformError):
    """The platform asks for a wait, in this chat or for the whole bot.

    `Abilities.limited_apart` says which of the chat's calls have to wait.
    """

    def __init__(self, seconds: float, *, whole_bot: bool = False) -> None:
        super().__init__(f"rate limited for {seconds:g} s")
        self.seconds = seconds
        self.whole_bot = whole_bot


class FormatRejected(PlatformError):
    """The platform refused the chunk's formatting, and may take it as plain text."""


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


# After these the same call may yet succeed. Any other refusal is final.
RETRYABLE = (Misconfigured, RateLimited, Transient)
