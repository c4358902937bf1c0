"""The pipeline that clears all outgoing text, and the hooks that users add to it.

`loading` imports the operator's gates and plugins. `gates` and `plugins` adapt each of them to one
shape, the `PipelineStep` of `step`, which the gates in `builtin` have too. A `Pipeline` takes a
whole text through the stages in `clearing`: transforms rewrite it, LaTeX becomes symbols, gates
pass, block or nudge it, `filters` redact it, and passive hooks observe the result. While the model
still writes, `stream` releases as much as those same checks allow.

A message, a tool call and its result pass the same gates, if those name that surface, but no other
stage. `plugin_events` runs the callbacks that plugins have for the events of a turn. `masking` uses
the filters to hide values from the model. `testing`, `trial` and `replay` run a hook outside a
chat.

Hooks are foreign code. `supervisor` calls them and records their failures, on the threads that
`threads` and `runner` provide.

These must always hold:

- Only the pipeline makes a `Cleared` value, and nothing else may be shown to anyone.
- The filters run last, so they also cover what a transform or a gate wrote. A `Decision` holds only
  filtered text.
- A stream never shows text that a check has yet to see, unless a transform is set to `stream:
  ahead`.
- A user's hook never runs on the gateway's event loop. One that raises or hangs is logged and
  skipped, unless it has `on_error: block`. The filters fail closed.
- This package uses neither the network nor the store, and imports no other package of Sluice.
  A `policy` gate reaches its model through the `AskModel` that the host gives it.
"""

from hooks.gates import Hook, HookResult
from hooks.plugins import VALID_HOOKS
from hooks.prose import map_prose

__all__ = ["VALID_HOOKS", "Hook", "HookResult", "map_prose"]
