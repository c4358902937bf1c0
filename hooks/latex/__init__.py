"""Rewrites the LaTeX in a Markdown text as Unicode symbols, for readers that cannot show LaTeX.

It is a stage of the pipeline and not of a renderer, because it joins and respaces characters, and
gates and filters must judge the result.

`stream` walks the Markdown past code, addresses and paths, with `blocks` following its lists,
quotes and fences. `spans` decides whether a delimiter opens a formula. `formula` parses one, with
the names in `symbols`, and `notation` and `environments` set its parts on a line. `escaping` makes
that Markdown.

Two things must always hold: the result is the same however the deltas cut the text, and whatever is
not clearly a formula, such as a price or a shell variable, stays exactly as it was written.
"""

from hooks.latex.stream import MathStream

__all__ = ["MathStream"]
