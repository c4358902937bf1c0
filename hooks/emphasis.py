"""Emphasis and strikethrough beside Chinese, Japanese and Korean text, as the renderers read them.

`adapters/render/emphasis.py` explains the rule. It is repeated here because neither package may
import the other, and a test keeps the two in step.
"""

import re

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline, emphasis, strikethrough

_CJK = re.compile(
    r"[\u1100-\u11ff\u2e80-\ua4cf\ua960-\ua97f\uac00-\ud7ff\uf900-\ufaff\ufe10-\ufe1f"
    r"\ufe30-\ufe6f\uff00-\uffef\U00020000-\U0003ffff\U000e0100-\U000e01ef]"
)
# One asterisk before the end of a clause points to a footnote, and opens nothing.
_FOOTNOTE = re.compile(r"\*[，。、；：！？）」』】,.;:!?)]")


def cjk_emphasis(parser: MarkdownIt) -> None:
    """Add the rule to a parser that has strikethrough enabled."""
    parser.inline.ruler.before("strikethrough", "cjk_emphasis", _marks)


def _marks(state: StateInline, silent: bool) -> bool:
    """Read a run of marks with the stock rules, then widen what it may open and close."""
    start, known = state.pos, len(state.delimiters)
    if state.src[start] not in "*~":
        return False
    if not (emphasis.tokenize(state, silent) or strikethrough.tokenize(state, silent)):
        return False
    before = state.src[start - 1 : start].strip()
    after = state.src[state.pos : min(state.pos + 1, state.posMax)].strip()
    if _CJK.search(before + after):
        for mark in state.delimiters[known:]:
            mark.open |= bool(after) and not _FOOTNOTE.match(state.src, start)
            mark.close |= bool(before)
    return True
