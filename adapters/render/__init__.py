"""Turns Markdown into a platform's messages, with no I/O.

`markdown.parse` reads the text into a `Document`, `split.split` cuts that into pieces which fit a
message, and `telegram` and `discord` each write a piece in their platform's form.

No word may be lost, and no two may be joined: the filters saw the text as it was written, and
dropping what stands between two words could assemble a secret that they never saw.
"""
