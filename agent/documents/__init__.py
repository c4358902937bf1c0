"""Reads a file of any supported format as text, in parts that name their page, sheet or slide.

`reading.read_document` is the one way in, for attachments and tools alike. It decodes plain text
itself. Anything that needs a parser goes to `converter`, a child process that runs `formats` and
`office`, because a parser on a stranger's file may hang, crash or take all the memory there is.

These must always hold:

- No parser is imported into the gateway's process, and the child gets none of its variables.
- A file gives its text, or `Unreadable` with the cause.
- The same file always gives the same text, so an offset into it can be kept.
"""
