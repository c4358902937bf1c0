"""The embedded model's process, which `agent.providers.local` starts.

It downloads and loads one model, and then serves chat completions on loopback. Its standard output
carries one JSON object a line: any number of `{"progress": sentence}`, and then either
`{"error": sentence}` or the server's `name`, `url`, `key` and `context_tokens`. It ends when its
standard input closes.
"""


class UnavailableError(Exception):
    """The model cannot be downloaded or loaded. The message is a sentence for the user."""
