"""Tells prose from protected tokens, such as code, paths and ids, that a rewrite must keep.

When in doubt, a token is protected.
"""

import json
import re
from collections.abc import Callable, Iterator
from functools import cache

_NAMES = (
    "anthropic|azure|bedrock|chatgpt|claude|codex|cohere|deepseek|fireworks|gemini|gemma|google|gpt"
    "|grok|groq|haiku|hermes|hugging ?face|kimi|llama|minimax|mistral|mixtral|moonshot|nvidia"
    "|ollama|openai|openrouter|opus|perplexity|qwen|sonnet|vllm|xai"
)
# No everyday words here (cat, find, make): those count as commands only before an option.
_COMMANDS = (
    "apt|awk|bash|cd|chmod|chown|cp|curl|docker|gcc|git|grep|journalctl|jq|kubectl|ls|mkdir|mv|mypy"
    "|npm|npx|pip|pipx|pnpm|psql|pytest|python|rm|rsync|ruff|scp|sed|sluice|ssh|sudo|systemctl"
    "|terraform|uv|wget"
)
_SUBCOMMANDS = (
    "add|apply|branch|build|checkout|clone|commit|compose|diff|exec|fetch|get|init|install|log|logs"
    "|merge|ps|pull|push|rebase|remove|reset|restart|run|show|start|stash|status|stop|test|update"
)
# Chinese and Japanese put no space between a token and the prose around it.
_LETTER = r"[^\W\u3040-\u30ff\u3400-\u9fff]"
_REST_OF_PARAGRAPH = r".*(?:\n[ \t]*\S.*)*"

# Tried in this order at each position. Words that turn out to be prose match as `word`.
_KINDS = {
    "code": r"""
        ^[ \t>]*+(?:[-*+][ ]|\d+[.)][ ])?(?P<fence>`{3,}+(?!.*`)|~{3,}+).*
            (?s:.*?)(?:\n[ \t>]*+(?P=fence)[`~]*+[ \t\r]*$|\Z)
        | (?:\A|(?<=\n\n))(?:[ ]{4}|\t)(?![ \t]*(?:[-*+]|\d+[.)])[ ]).*(?:\n(?:[ ]{4}|\t).*)*
        | (?<!`)(?P<ticks>`++)(?:[^\n]|\n(?!\n))+?(?<!`)(?P=ticks)(?!`)
    """,
    "output": rf"""
        ^[ \t]*+(?:\$[ ]|>>>[ ]|Traceback[ ]\(|diff[ ]--|@@[ ]){_REST_OF_PARAGRAPH}
        | ^(?:\[?(?:DEBUG|INFO|WARN|WARNING|ERROR|FATAL)\b|\w+(?:Error|Exception):).*
    """,
    "yaml": r"""
        ^[ \t]*+(?:-[ ])?[a-z_][\w.-]*+:(?:[ ].*|\r?$)(?:\n(?:[ \t]+|-[ ]).*)*
        | ^[\w.-]++:\r?(?:\n[ \t]+[\w.-]+:.*)(?:\n[ \t]+.*)*
        | ^[\w.-]++:[ ]\S+\r?(?:\n[\w.-]+:[ ]\S+\r?$)+
    """,
    "link": r"""
        ^[ ]{0,3}\[[^]\n]{1,200}\]:[ ].*
        | \]\((?:[^()\n]|\([^()\n]*+\))*+\) | \]\[[^][\n]*+\]
        | <[/@#:!]?\w[^<>\n]*+> | &\#?\w++;
        | \b(?:[a-zA-Z][a-zA-Z0-9+]{0,20}://|www\.|mailto:)[^\s<>]*[^\s<>.,;:!?'"*)]
    """,
    "layout": r"""
        ^(?=.*-)[ \t|:-]{3,}+\r?$
        | ^(?:[ \t]*+(?:>|(?:[-*+]|\#{1,6}|\d+[.)])(?=[ ])))++ | ^[ \t]++(?=\S) | \|
    """,
    "json": r"""\{\s*+["'] | \{\w++: | \[\s*+(?:["{\[]|-?\d[\d.]*+\s*+,|true|false|null)""",
    "path": r"""(?P<quote>["'])(?:~?/|\.\.?/|[A-Za-z]:\\)[^"'\n]*+(?P=quote)""",
    "status": r"\[(?:[ xX]|[\w-]++)\](?![(\[]) | [✅❌⚠✓✔✗✘⏳]",
    "command": rf"""
        \b(?:{_COMMANDS})(?:[ ](?:{_SUBCOMMANDS}))?(?![\w/-]|\.\w) | \b[a-z]++(?=[ ]--?[a-zA-Z])
    """,
    "name": rf"\b(?i:{_NAMES.replace(' ', '[ ]')})(?![\w/-]|[.:]\w)",
    "word": rf"""
        (?:[-~./\\@\#$%]{{1,4}})?{_LETTER}++(?:[-./\\:@=+\#?&%~]{{1,4}}{_LETTER}++)*+[/\\]?
    """,
}
# A word that is an id, hash, path, timestamp, option, model name, slash command or status.
_TECHNICAL = rf"""
    [\d/\\@\#$=] | [^\W_][_.:]+[^\W_] | ^(?:--?|\.|~)\w | [a-z][A-Z] | [A-Z]{{2}} | ^[a-f]{{7,}}$
    | ^(?i:{_NAMES.replace(" ", "[ ]")}|{_COMMANDS})-
"""


def map_prose(function: Callable[[str], str], text: str) -> str:
    """Apply `function` to each run of prose in `text`, and leave all else as it is."""
    pieces = []
    position = 0
    for _, start, end in [*_protected(text), ("", len(text), len(text))]:
        gap = text[position:start]
        if prose := gap.strip():
            gap = gap.replace(prose, function(prose), 1)
        pieces += [gap, text[start:end]]
        position = end
    return "".join(pieces)


def changed_token(before: str, after: str) -> str | None:
    """Return the kind of the first protected token that `after` lost, altered or moved, if any."""
    position = 0
    for kind, start, end in _protected(before):
        token = before[start:end]
        edges = _joined_edges(before, start, end)
        found = after.find(token, position)
        while found >= 0 and not _joined_edges(after, found, found + len(token)) <= edges:
            found = after.find(token, found + 1)
        if found < 0:
            return kind
        position = found + len(token)
    return None


def _joined_edges(text: str, start: int, end: int) -> set[str]:
    """Name the ways in which a span runs on into its neighbours, as `/tmp/a` in `/tmp/a.bak`."""
    first, last = text[start], text[end - 1]
    ahead, behind = text[max(0, start - 2) : start], text[end : end + 2]
    runs_on = {
        "left": re.match(r"[\w/.~-]", first) and re.search(r"(?a)(?:[^\W_][-.:]?|/)\Z", ahead),
        "right": re.match(r"[\w/]", last) and re.match(r"(?a)[-_.:?#=&]?[^\W_]|/", behind),
        "indented": first in " \t" and ahead[-1:] not in ("", "\n"),
        "deeper": last in " \t" and behind[:1] in (" ", "\t"),
    }
    return {edge for edge, found in runs_on.items() if found}


def _protected(text: str) -> Iterator[tuple[str, int, int]]:
    """Yield the kind, start and end of each protected token."""
    tokens, technical = _patterns()
    position = 0
    while match := tokens.search(text, position):
        kind = match.lastgroup or ""
        position = _json_end(text, match.start()) if kind == "json" else match.end()
        if kind != "word" or technical.search(match[0]):
            yield kind, match.start(), position


def _json_end(text: str, start: int) -> int:
    try:
        return json.JSONDecoder().raw_decode(text, start)[1]
    except (ValueError, RecursionError):  # cut short or loosely written, and still not prose
        end = text.find("\n\n", start)
        return len(text) if end < 0 else end


@cache
def _patterns() -> tuple[re.Pattern[str], re.Pattern[str]]:
    kinds = "|".join(f"(?P<{kind}>{pattern})" for kind, pattern in _KINDS.items())
    return re.compile(kinds, re.VERBOSE | re.MULTILINE), re.compile(_TECHNICAL, re.VERBOSE)
