"""Markdown in, messages out, with no word lost and no I/O.

`markdown.parse` reads the text into a `Document`, `split.split` cuts that into pieces which fit a
message, and `telegram` and `discord` each write a piece in their platform's form.
"""
