"""Classifies how a tool call ended, for history and for plugins."""

from typing import Any

from agent.messages import ToolOutcome
from agent.tools.caller import NotApproved
from agent.tools.results import ToolError, reported_error


def classify_call(
    text: str, failure: Exception | None, seconds: float
) -> tuple[ToolOutcome, dict[str, Any]]:
    """Return a call's outcome, and the keywords that describe it to `post_tool_call`."""
    message = reported_error(text)
    outcome: ToolOutcome = "ok" if message is None else "error"
    if isinstance(failure, NotApproved):
        outcome = "denied"
    return outcome, {
        "result": text,
        "status": "blocked" if outcome == "denied" else outcome,
        "error_type": None if message is None else type(failure or ToolError()).__name__,
        "error_message": message,
        "duration_ms": round(seconds * 1000),
    }
