"""CommonMark with tables and strikethrough, changed wherever it would drop text or be slow.

What a standard parser hides (link targets, definitions) is kept as written. The filters saw it only
in that form, so decoding it or taking marks out of it would show text that they never checked.
"""

import re

from markdown_it import MarkdownIt
from markdown_it.helpers import parseLinkLabel
from markdown_it.rules_block import StateBlock, paragraph, reference, table
from markdown_it.rules_inline import StateInline, backtick, image, link

from adapters.render.emphasis import cjk_emphasis

_MAX_NESTING = 24

# Marks that belong to what is being said. Each case starts at a mark, where the parser stops.
_LITERAL = re.compile(
    r"""(?<!\w) __[A-Za-z0-9]+(?:_[A-Za-z0-9]+)*__ (?!\w)     # __init__
    | (?<=[A-Za-z0-9)\]]) \* (?=[A-Za-z0-9(])                 # 2*3*4
    | (?<=[A-Za-z0-9)\]]) \*\* (?=\(?-?[0-9])                 # x**2
    | (?<=\b[a-z]) \*\* (?=[a-z]\b)                           # a**b
    | (?<=/) \*\*? (?=/|\.\w) | (?<![\w*]) \*\.\* (?!\*)      # src/**/*.py, *.*
    | (?<=[a-z]) :// [^\s<>`*\[\]\\]* [A-Za-z0-9/]            # https://host/_a_/b
    | (?: (?<=\b[A-Za-z]) : (?=\\)                            # C:\_a\*.txt
        | (?<![\w\\]) \\ (?=\\[\w.?$-]+\\)                    # \\host\share
        | (?<=[.%]) (?=\\(?:\.?\w|\.\.\\))                          # ..\_a, %TEMP%\_a
      ) (?: \\\*(?!\*) | [^\s`*\[\]] )+
    | (?<=\w) \\ (?=\.\w)                                     # project\.git
    """,
    re.VERBOSE,
)
_CELL_EDGE = re.compile(r"(?<!\\)\|")


class _VerbatimLinkParser(MarkdownIt):
    def normalizeLink(self, url: str) -> str:
        return url

    def normalizeLinkText(self, link: str) -> str:
        return link


def _literal(state: StateInline, silent: bool) -> bool:
    match = _LITERAL.match(state.src, state.pos, state.posMax)
    if not match:
        return False
    if not silent:
        state.push("text", "", 0).content = match[0]
    state.pos = match.end()
    return True


def _link(state: StateInline, silent: bool) -> bool:
    """A link or an image, whose last token gets the source from the end of its label on."""
    start = state.pos
    is_image = state.src[start] == "!"
    found = (image if is_image else link)(state, silent)
    if found and not silent:
        label_end = parseLinkLabel(state, start + is_image)
        state.tokens[-1].meta = {"tail": state.src[label_end : state.pos]}
    return found


def _code(state: StateInline, silent: bool) -> bool:
    """Code that touches other text keeps its padding, since dropping that would join words."""
    start, known = state.pos, len(state.tokens)
    found = backtick(state, silent)
    if state.tokens[known:] and (token := state.tokens[-1]).type == "code_inline":
        around = state.src[start - 1 : start] + state.src[state.pos : state.pos + 1]
        if around.strip():
            ticks = len(token.markup)
            token.content = state.src[start + ticks : state.pos - ticks].replace("\n", " ")
    return found


def _definition(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    found = reference(state, start, end, silent)
    if found and not silent:
        token = state.push("definition", "", 0)
        token.map = [start, state.line]
        token.content = state.getLines(start, state.line, state.blkIndent, False).strip()
    return found


def _too_deep(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """The parser discards what lies past its nesting limit, so stop nesting short of it."""
    return state.level >= _MAX_NESTING - 4 and paragraph(state, start, end, silent)


def _end_of_quote(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """A line with no `>` ends a quote, as in a chat. Looking further takes quadratic time."""
    return silent and state.parentType == "blockquote"


def _table(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """One token with every cell. The stock rule drops those beyond the header's count."""
    found = table(state, start, end, True)
    if silent or not found:
        return found
    rows: list[list[str]] = []
    for line in range(start, end):
        text = state.src[state.bMarks[line] + state.tShift[line] : state.eMarks[line]].strip()
        if len(rows) >= 2 and ("|" not in text or state.sCount[line] < state.blkIndent):
            break
        cells = _CELL_EDGE.split(text.removeprefix("|"))
        if not cells[-1]:
            cells.pop()
        rows.append([cell.strip().replace("\\|", "|") for cell in cells])
    state.line = start + len(rows)
    token = state.push("table", "table", 0)
    token.map = [start, state.line]
    token.meta = {"rows": rows}
    return True


PARSER = _VerbatimLinkParser("js-default", {"html": False, "maxNesting": _MAX_NESTING})
PARSER.disable(["image", "html_block", "html_inline", "linkify", "replacements", "smartquotes"])
PARSER.use(cjk_emphasis)
PARSER.inline.ruler.after("text", "literal", _literal)
PARSER.inline.ruler.at("backticks", _code)
PARSER.inline.ruler.at("link", _link)
PARSER.block.ruler.at("reference", _definition)
PARSER.block.ruler.at("table", _table, {"alt": ["paragraph", "reference"]})
PARSER.block.ruler.before("table", "too_deep", _too_deep)
PARSER.block.ruler.before("paragraph", "end_of_quote", _end_of_quote, {"alt": ["blockquote"]})
