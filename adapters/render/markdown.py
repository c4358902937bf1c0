"""Markdown to a `Document`."""

import re

from adapters.render.document import VISIBLE, Document, Run

# Finds all that could be markup, and all white space that the parser would change.
_MARKUP = re.compile(r"[\\`*_~\[<&|\r\t]|\n(?:[^\S\n]|\n\n|[-+=#>]|\d+[.)])| \n")


def parse(markdown: str) -> Document:
    """Parse Markdown into a document, which has something visible unless the text is blank."""
    if not markdown.strip():
        return Document([])
    if _MARKUP.search("\n\n" + markdown):  # the start of a text is like that of a paragraph
        from adapters.render.layout import lay_out  # plain prose never loads the parser

        document = Document(lay_out(markdown))
        if VISIBLE.search(document.text):
            return document
    document = Document([Run(markdown)])
    return document if VISIBLE.search(document.text) else Document([Run("\ufffd")])
