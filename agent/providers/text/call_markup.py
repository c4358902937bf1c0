"""How a tool call begins and ends when a model writes it as text."""

from __future__ import annotations

import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import regex

_XML_WRAPPERS = """
    tool_call tool_calls toolcall TOOLCALL tool_use tool_code function_call function_calls
    tool-call function-call minimax:tool_call seed:tool_call longcat_tool_call
    ｜DSML｜function_calls ｜DSML｜tool_calls ｜DSML｜calls |DSML|function_calls |DSML|tool_calls
"""
# The tags around one or more calls. Where there is no closing one, the calls end the response.
_WRAPPERS = {
    **{f"<{name}>": f"</{name}>" for name in _XML_WRAPPERS.split()},
    "<｜tool▁calls▁begin｜>": "<｜tool▁calls▁end｜>",  # DeepSeek
    "<｜tool▁call▁begin｜>": "<｜tool▁call▁end｜>",
    "<|tool_calls_section_begin|>": "<|tool_calls_section_end|>",  # Kimi
    "<|tool_call_begin|>": "<|tool_call_end|>",
    "<|tool_call>": "<tool_call|>",  # Gemma
    "<start_function_call>": "<end_function_call>",
    "<|tool_call|>": "<|/tool_call|>",  # Granite, Phi
    "<|tool_call_start|>": "<|tool_call_end|>",  # LFM
    "<|python_start|>": "<|python_end|>",  # Llama
    "<|python_tag|>": "",
    "<|START_ACTION|>": "<|END_ACTION|>",  # Cohere
    "<|action_start|><|plugin|>": "<|action_end|>",  # InternLM
    "[TOOL_CALLS]": "",  # Mistral
    "[TOOL_CALL]": "[/TOOL_CALL]",  # MiniMax
    "[TOOL_REQUEST]": "[END_TOOL_REQUEST]",  # LM Studio
}
CLOSERS = frozenset(filter(None, _WRAPPERS.values()))

# Every repeat is bounded, so that a stream is never held for long by what only might be a call.
_GAP = r"\s{0,40}"
_NAME = r"[\w.:-]{1,80}"
_WRAPPED = rf"{_GAP}(?:[\[{{`\]]|<[^/]|{_NAME}(?:\n?<| ?[\[({{]|\n))"
_JSON = (
    rf'(?:\[{_GAP})?\{{{_GAP}(?:"(?:id|type)":{_GAP}"{_NAME}",{_GAP}){{0,2}}'
    rf'(?:"(?:tool_calls?|function_call|function)":{_GAP}(?:\[{_GAP})?\{{{_GAP}'
    rf'(?:"(?:id|type)":{_GAP}"{_NAME}",{_GAP}){{0,2}}){{0,2}}'
    rf'"(?:name|tool|tool_name|function)":{_GAP}"(?P<tool>{_NAME})",{_GAP}'
    r'"(?:arguments|parameters|args|input)"'
)
_PYTHON = rf"(?P<tool>{_NAME})\((?:\)|\w{{1,80}} ?=)"
_STARTS = {
    "wrapped": rf"(?P<opener>{'|'.join(map(re.escape, _WRAPPERS))})(?:\n|{_WRAPPED})",
    "element": rf"<(?P<tag>(?:[｜|]DSML[｜|])?invoke|function)(?: name=\"?|=)(?P<tool>{_NAME})\"?>",
    "harmony": r"(?:<\|start\|>assistant|<\|channel\|>(?:commentary|analysis)) ?to=\w",
    "labelled": rf"(?P<label>```tool_(?:code|calls?|use)\n){_GAP}\S",
    "fenced": rf"(?P<label>```(?:json|xml)?\n){_GAP}(?:<{_NAME}>{_GAP})?{_JSON}",
    "listed": rf"<tools>{_GAP}{_JSON}",  # Qwen Coder repeats the tag that its prompt lists tools in
    "phi": rf"functools{_JSON}",
    "bare": rf"{_JSON}|\[{_PYTHON}",
}


@dataclass(frozen=True, slots=True)
class CallStart:
    opener: str = ""  # the markup before the call itself
    closer: str = ""  # empty if only the end of the response, or of its JSON, ends it
    must_be_last: bool = False  # if prose follows, it was an example after all
    to_last_closer: bool = False  # an earlier closer may be a part of an argument


def match_start(text: str, at: int) -> regex.Match[str] | None:
    """The markup of a call that begins at `at`. It is `partial` if more text must tell."""
    return _pattern().match(text, at, partial=True)


def call_start(
    match: regex.Match[str], line: str, first: bool, tools: Collection[str]
) -> CallStart | None:
    """The call that this markup begins, or None if it is ordinary text.

    `line` is what precedes it on its line, and `first` says that nothing precedes it at all. JSON
    and Python have no tag to give them away, so they must name one of `tools` and stand apart.
    """
    own_line = not line.strip()
    if match.partial:  # the response has ended here, perhaps just as it began a call
        return CallStart() if own_line and match[0].startswith(tuple(_WRAPPERS)) else None
    if match["wrapped"]:
        return CallStart(match["opener"], _WRAPPERS[match["opener"]])
    offered = (match["tool"] or "").rpartition(".")[2] in tools
    if match["element"]:  # other XML has elements of these names too
        return CallStart(closer=f"</{match['tag']}>", must_be_last=not offered)
    if match["harmony"]:
        return CallStart(closer="<|call|>")
    if match["labelled"]:
        return CallStart(match["label"], "\n```") if own_line and tools else None
    if not offered:
        return None
    if match["phi"]:
        return CallStart("functools") if own_line else None
    if match["listed"]:
        return CallStart("<tools>", "</tools>")
    if match["fenced"]:
        return CallStart(match["label"], "\n```", must_be_last=True) if first else None
    return CallStart() if own_line or line.rstrip().endswith(tuple(".!:…。！：")) else None


@cache
def _pattern() -> regex.Pattern[str]:
    import regex  # unlike `re`, it can say that a text is the beginning of a match

    return regex.compile("|".join(f"(?P<{name}>{start})" for name, start in _STARTS.items()))
