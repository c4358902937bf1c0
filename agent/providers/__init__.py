"""Models, behind one interface.

A `Model` is a list of endpoints, with retries and fallbacks. An `Endpoint` makes one attempt at one
server, through the `ModelExchange` of its protocol: `chat_completions`, `responses` or `anthropic`.
An exchange builds a request and reads events, and does no I/O. `sse` carries both, and `reading`
makes a response of the events, with `text` to take reasoning and written calls out of its text.
The embedded model is one more server, which `local` starts.

Servers differ in what they take. When a refusal states a need that `needs` lists, the endpoint
adapts the request and sends it again at once, and `server` remembers what worked. `catalog` and
`context_size` find out how much a server can read.

Two things must always hold. Adapting happens only on the wire, so stored history has one form,
which any endpoint can be given. And every failure is a `ModelError`, whose message is safe to show.
"""

from agent.providers.errors import ModelError
from agent.providers.model import Model

__all__ = ["Model", "ModelError"]
