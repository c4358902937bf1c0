"""Markdown to a `Document`."""

import re

from adapters.render.document import VISIBLE, Document, Run

# Finds all that could be markup, and all white space that the parser would change.
_MARKUP = re.compile(r"[\\`*_~\[<&|\r\t]|\n(?:[^\S\n]|\n\n|[-+=#>]|\d+[.)])| \n")


def parse(markdown: str) -> Document:
    """Parse Markdown into a document, which has something visible unless the text is blank."""
    if not markdown.strip():
        return Document([])
    # Mends a surrogate pair that arrived in halves, and replaces a half that is alone.
    source = markdown.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")
    if _MARKUP.search("\n\n" + source):  # the start of a text is like that of a paragraph
        from adapters.render.layout import lay_out  # plain prose never loads the parser

        document = Document(lay_out(source))
        if VISIBLE.search(document.text):
            return document
    document = Document([Run(source)])
    return document if VISIBLE.search(document.text) else Document([Run("\ufffd")])
