"""The conversation loop, its providers and its tools. It knows no platform and no store.

`loop` runs one `Turn`: it calls the model, clears the text through the pipeline, runs the tool
calls, and repeats until the model answers. `model_call` asks the model through `providers`, and
`calls` runs the `tools`. All that happens is reported as one of the `events`, which the gateway
commits and the `Agent` of `api` collects into a `result`.

Before a request, `compaction` and `image_window` keep history within the model's limits, and
`masking` hides private values. After it, `call_repair` mends the slips in its tool calls.

The gateway also uses some parts by themselves. `goals` and `judge` decide whether a goal needs
another turn, `documents` and `images` read files for a model, and `prices` says what a call cost.

These must always hold:

- Every text for the user leaves as a `Cleared` value, once and in order.
- The loop waits for each event to be handled. A tool starts only after the event that asks for it,
  so a stored call without a result may have run, and is never run again.
- History has one form, which `messages` defines, whichever provider wrote or will read it.
- Text from a model, a tool or a caller has its surrogates repaired where it enters, and only
  `decoding` guesses the encoding of bytes.
"""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agent.api import Agent
    from agent.messages import ContentSegment
    from agent.result import ConversationResult

__all__ = ["Agent", "ContentSegment", "ConversationResult"]


def __getattr__(name: str) -> Any:
    # On first use, so that importing a setting or a tool does not import aiohttp.
    from importlib import import_module

    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("agent.api" if name == "Agent" else "agent.result"), name)
