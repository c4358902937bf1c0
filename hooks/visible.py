"""The text that a reader sees once Markdown is rendered."""

import re

INVISIBLE = (
    r"\x00-\x08\x0e-\x1f\x7f-\x9f\xad\u034f\u0600-\u0605\u061c\u06dd\u070f\u0890\u0891\u08e2"
    r"\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u202a-\u202e\u2060-\u206f\u3164"
    r"\ufe00-\ufe0f\ufeff\uffa0\ufff9-\ufffb\U000110bd\U000110cd\U00013430-\U0001343f"
    r"\U0001bca0-\U0001bca3\U0001d173-\U0001d17a\U000e0000-\U000e0fff"
)
"""The inside of a character class: control, format and other characters that take no room."""

# A text with none of these is shown as it is written.
_MARKS = "*_~`|[<&\\#>"
_STEP = 65_536


def visible_text(markdown: str) -> str:
    """Return the words without marks, escapes or invisible characters, in linear time.

    Code stays as it is written, blocks are separated by line breaks, and a table's cell is
    `label: value`. What a reader can see beside the words, such as a link's target or title, gets
    a line of its own. A line that a chat and a terminal show differently is given in both forms.
    """
    if any(mark in markdown for mark in _MARKS):
        from hooks.visible_blocks import visible_blocks  # Plain prose never loads the parser.

        markdown = "\n".join(visible_blocks(markdown))
    # In steps, since `re` holds the GIL while it runs.
    steps = range(0, len(markdown), _STEP)
    return "".join([re.sub(f"[{INVISIBLE}]+", "", markdown[at : at + _STEP]) for at in steps])
