"""Turns Markdown into a platform's messages, with no I/O.

`markdown.parse` reads the text into a `Document`, and `split` cuts that into pieces which fit a
message. Each platform's own `render` module writes a piece in its form.

No word may be lost, and no two may be joined: the filters saw the text as it was written, and
dropping what stands between two words could assemble a secret that they never saw.
"""

from adapters.render.document import Run, Style
from adapters.render.split import split_markdown

__all__ = ["Run", "Style", "split_markdown"]
