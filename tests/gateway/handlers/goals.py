"""What the tests of goals share."""

from tests.gateway.chatting import verdict

DONE = verdict(True, "all there")
GO_ON = "Use /goal resume to keep going, or /goal clear to stop."
