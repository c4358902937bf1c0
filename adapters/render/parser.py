"""CommonMark with tables and strikethrough, changed wherever it would drop text or be slow.

What a standard parser hides (link targets, definitions) is kept as written. The filters saw it only
in that form, so decoding it or taking marks out of it would show text that they never checked.

A long text is parsed in sections, since the stock rules need hundreds of bytes for each line and
take quadratic time on some texts.

`hooks/parser.py` is the same parser for gates, since neither package may import the other. A test
keeps the two alike.
"""

import re
from collections.abc import Iterator

from markdown_it import MarkdownIt
from markdown_it.helpers import parseLinkLabel
from markdown_it.rules_block import StateBlock, paragraph, reference, table
from markdown_it.rules_inline import StateInline, backtick, image, link
from markdown_it.token import Token
from markdown_it.utils import EnvType

from adapters.render.emphasis import cjk_emphasis

_MAX_NESTING = 24
_MAX_LABEL = 8192
_MAX_OPEN = 6  # brackets in a link's label
_SECTION = 32_768

# A text with none of these is one plain run, as most lines of a log are.
_INLINE_MARKUP = re.compile(
    r"[\\`*]|~~|_(?<![^\W_]_)|\]\(|&#?\w+;|<[^\s<>:@]*+[:@]|\n(?:(?<=[ \t]\n)|[ \t])"
)

# Marks that belong to what is being said. Each case starts at a mark, where the parser stops.
LITERAL = re.compile(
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
    match = LITERAL.match(state.src, state.pos, state.posMax)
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
    if state.src[start] not in "![" or not _may_end_link(state):
        return False
    found = (image if is_image else link)(state, silent)
    if found and not silent:
        label_end = parseLinkLabel(state, start + is_image)
        state.tokens[-1].meta = {"tail": state.src[label_end : state.pos]}
    return found


def _may_end_link(state: StateInline) -> bool:
    """Tell whether a label could end ahead, which saves a slow search from each open bracket."""
    ending = "]" if state.env.get("references") else "]("
    source, start = state.src, state.pos
    end = source.find(ending, start, min(state.posMax, start + _MAX_LABEL))
    return end >= 0 and source.count("[", start, end) - source.count("]", start, end) < _MAX_OPEN


def _code(state: StateInline, silent: bool) -> bool:
    """Code keeps its padding, since the filters saw it. That around a backtick is only syntax."""
    start, known = state.pos, len(state.tokens)
    found = backtick(state, silent)
    if state.tokens[known:] and (token := state.tokens[-1]).type == "code_inline":
        around = state.src[start - 1 : start] + state.src[state.pos : state.pos + 1]
        if around.strip() or token.content == token.content.strip("`"):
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


def new_parser() -> MarkdownIt:
    """Return a parser that reads Markdown as a chat shows it."""
    parser = _VerbatimLinkParser("js-default", {"html": False, "maxNesting": _MAX_NESTING})
    parser.disable(["image", "html_block", "html_inline", "linkify", "replacements", "smartquotes"])
    parser.use(cjk_emphasis)
    parser.inline.ruler.after("text", "literal", _literal)
    parser.inline.ruler.at("backticks", _code)
    parser.inline.ruler.at("link", _link)
    parser.block.ruler.at("reference", _definition)
    parser.block.ruler.at("table", _table, {"alt": ["paragraph", "reference"]})
    parser.block.ruler.before("table", "too_deep", _too_deep)
    parser.block.ruler.before("paragraph", "end_of_quote", _end_of_quote, {"alt": ["blockquote"]})
    return parser


PARSER = new_parser()


def parse_blocks(source: str, env: EnvType) -> Iterator[Token]:
    """Yield the block tokens, with their content unparsed. `env` collects link definitions."""
    start = line = 0
    reopening = ""  # the first lines of a code block or table that the last section ended in
    source = source.replace("\r\n", "\n").replace("\r", "\n").replace("\0", "\ufffd")
    while start < len(source):
        end = source.find("\n", start + _SECTION) + 1 or len(source)
        section = reopening + source[start:end]
        tokens: list[Token] = []
        PARSER.block.parse(section, PARSER, env, tokens)
        lines, reopened = section.split("\n")[:-1], reopening.count("\n")
        taken, reopening = len(lines), ""
        outermost = [
            (index, token.map)
            for index, token in enumerate(tokens)
            if token.map and token.level == (token.type == "list_item_open")
        ]
        if end < len(source) and outermost:
            index, (first, last) = outermost[-1]
            if first > reopened:  # The last block may be incomplete, so it starts the next section.
                tokens[index:] = tokens[-1:] if tokens[index].level else []  # A list is closed.
                taken, end = first, end - sum(len(it) + 1 for it in lines[first:])
            elif last == taken:
                reopening = _reopening(tokens[index], lines[first:])
        for token in tokens:
            if token.map:
                token.map = [line + max(0, number - reopened) for number in token.map]
            yield token
        start, line = end, line + taken - reopened


def _reopening(block: Token, lines: list[str]) -> str:
    """Return the lines that make the next section go on with a block that fills this one."""
    if block.type == "fence" and block.content.count("\n") == len(lines) - 1:  # It is still open.
        opening = f"{lines[0]}\n"
    else:
        opening = f"{lines[0]}\n{lines[1]}\n" if block.type == "table" else ""
    return opening if len(opening) < _SECTION else ""


def parse_inline(text: str, env: EnvType, parser: MarkdownIt = PARSER) -> Iterator[Token]:
    """Yield the inline tokens of a block's content. One of type `lines` has no markup."""
    for section in sections(text):
        if _INLINE_MARKUP.search(section) or ("]" in section and env.get("references")):
            yield from parser.inline.parse(section, parser, env, [])
        else:
            yield Token("lines", "", 0, content=section)


def sections(text: str) -> Iterator[str]:
    """Cut a long text before a line break, or else before a space, or else anywhere."""
    start = 0
    while len(text) - start > _SECTION:
        limit = start + _SECTION
        cuts = (text.rfind(gap, start + _SECTION // 2, limit) for gap in "\n ")
        end = next((cut for cut in cuts if cut > 0), limit)
        yield text[start:end]
        start = end
    yield text[start:]
