"""Makes a converted formula safe to put into Markdown.

It escapes only what could become markup, because gates and the model's history read the result too.
"""

import re

_MARK = re.compile(
    r"""[`*~|]
    | \\(?![A-Za-z])
    | (?<![^\W_])_ | _(?![^\W_])
    | \](?=[(\[:]) | (?<=\A\])[(\[]     # a link, or the definition of one
    | <(?=[^\s<>]*[:@>])                # an address or a tag
    | &(?=\#?\w+;)
    """,
    re.VERBOSE,
)
# Matches up to where a backslash stops a line from being a list item, heading, quote or rule.
_LINE_MARK = re.compile(r"(?=[#>]|[-+](?:\s|$)|[-=][-=\s]*$)|\d{1,9}(?=[.)](?:\s|$))")
# Where the renderers would take a backslash for part of a Windows path, and show it.
_PATH = re.compile(r"(?<=\b[A-Za-z]:)|(?<=[.%])_")


def escape(line: str, before: str, after: str) -> str:
    """One line of a formula as Markdown.

    `before` is the character before it, or "" where it starts a line. `after` is the text that
    follows, whose first character gets a backslash if the two together would start a list.
    """
    joined = before + line + after
    start, end = len(before), len(before) + len(line)
    places = {mark.start() for mark in _MARK.finditer(joined) if start <= mark.start() < end}
    if not before and (mark := _LINE_MARK.match(joined)) and mark.end() <= end:
        places.add(mark.end())
    pieces = []
    for place in sorted(places):
        gap = " " if _PATH.match(joined, place) else ""
        pieces += [joined[start:place], gap, "\\"]
        start = place
    return "".join([*pieces, joined[start:end]])
