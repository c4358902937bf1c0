"""Tells a URL that the model was given from one that it made.

Fetching a given URL tells its server nothing but that it was chosen. A URL that the model made can
carry anything that the model has read. So a URL is given only if it stands verbatim in the record,
in a place where the model cannot have put it:

- In the user's own words.
- In a quote, a forward, a file or a prompt of Sluice's, unless the model wrote it first.
- In a fetched page, whose server had nothing of the model's but a URL that was let through. That
  URL is given from then on too, as its server already knows it.
- In a search's result, unless the query spelled it.
- In another tool's result, unless the model wrote it first, or gave some tool its parts.
  Once it has edited a file, the file tools give none, since edits can build any text from scraps.

An error gives nothing, and summaries are no part of the record.
"""

import html
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from urllib.parse import unquote

import msgspec
from msgspec import Struct
from yarl import URL

from agent.messages import Message, ToolCall, calls_of, parse_arguments
from agent.tools.decorator import HostTool
from agent.tools.registry import SendsOnly, Tool

_SCHEME = re.compile(r"\Ahttps?://", re.IGNORECASE)
_EDITING_TOOL = "edit_file"
_WORD = re.compile(r"[^\W_]+")
# A URL ends at a space, a quote, a bracket or its fragment, and may have punctuation before that.
_END = r"(?=[.,;:!?*_]*(?:[\s\"'`<>()\[\]|#\\\u2018-\u201f\u00bb\u3001-\u3011\uff01-\uff1f]|\Z))"


class RecordedMessage(Struct, frozen=True):
    """A message as it was first recorded."""

    message: Message
    typed: bool = False  # a person sent it, so all but its quoted lines are their own words
    failed: bool = False  # it is the result of a call that did not succeed


def parse_url(typed: str) -> URL:
    """Read an address as a browser's bar does. Raises `ValueError` if it is none."""
    return URL(typed if "://" in typed else f"https://{typed}")


def host_of(url: str) -> str:
    """Return the host as the URL spells it, in lower case."""
    return re.split(r"[/?#]", _SCHEME.sub("", url))[0].lower()


def was_given(
    url: str, record: Sequence[RecordedMessage], find_tool: Callable[[str], Tool | None]
) -> bool:
    """Whether `record`, oldest first, has `url` in a place where the model cannot have put it."""
    try:
        search = _RecordSearch(url, find_tool)
    except ValueError:
        return False
    return any(map(search.gives_url, record))


class _RecordSearch:
    """Reads a record in order, and remembers what the model has done that could produce the URL."""

    def __init__(self, url: str, find_tool: Callable[[str], Tool | None]) -> None:
        self._url, self._address, self._find_tool = url, _Address(url), find_tool
        self._calls: dict[str, ToolCall] = {}
        self._shown: list[str] = []  # all that the model could copy from
        self._edited: set[str] = set()  # the toolsets that can read what the model has edited
        self._written = False  # the model has spelled the URL
        self._assembled = False  # the model has given a tool the parts of it

    def gives_url(self, recorded: RecordedMessage) -> bool:
        """Take the next message, and tell whether it gives the URL."""
        message, text = recorded.message, recorded.message["content"]
        if message["role"] == "assistant":
            self._written |= self._address.is_spelled_by([text])
            for call in calls_of(message):
                self._note_call(call)
            return False
        if message["role"] == "user":
            self._shown.append(text)
            own_words = re.sub(r"(?m)^>.*", "", text) if recorded.typed else ""
            return self._address.is_in(own_words if self._written else text)
        answered = None if recorded.failed else self._calls.get(message["tool_call_id"])
        return answered is not None and self._result_gives_url(answered, text)

    def _note_call(self, call: ToolCall) -> None:
        address, tool, values = self._address, self._find_tool(call.name), _values(call.arguments)
        self._calls[call.id] = call
        with_keys = [str(parse_arguments(call.arguments))]
        self._written |= address.is_spelled_by(values) or address.is_spelled_by(with_keys)
        if not (tool and isinstance(tool.outward, SendsOnly)):
            self._assembled = self._assembled or address.has_parts_in(values, self._shown)
        if tool and tool.name == _EDITING_TOOL:
            self._edited.add(tool.toolset)

    def _result_gives_url(self, call: ToolCall, result: str) -> bool:
        self._shown.append(text := "\n".join(_values(result)))
        address, tool, values = self._address, self._find_tool(call.name), _values(call.arguments)
        if tool is None or isinstance(tool, HostTool):  # those read the model's words back
            return False
        if tool.outward is SendsOnly.URL:
            return self._url in values or address.is_in(text)
        if tool.outward is SendsOnly.QUERY:
            return address.is_in(text) and not address.is_spelled_by(values)
        may_echo = self._written or self._assembled or tool.toolset in self._edited
        return address.is_in(text) and not may_echo


class _Address:
    """One URL, and the ways to look for it. Raises `ValueError` if it is none."""

    def __init__(self, typed: str) -> None:
        url = parse_url(typed)
        if url.scheme not in ("http", "https") or not url.host:
            raise ValueError("not a web address")
        # Only spellings that make the very same request, or the choice could carry a message.
        spellings = {typed, str(url)}
        with suppress(ValueError):
            spellings |= {it for it in [url.human_repr()] if URL(it) == url}
        rests = {_SCHEME.sub("", it) for it in spellings}
        if url.raw_path_qs == "/" and not url.fragment:
            rests = {it.removesuffix("/") + end for it in rests for end in ("", "/")}
        # People leave the scheme out, but a lone word is no address.
        bare = r"|(?<![\w.@/-])" if "." in url.host else ""
        start = f"(?i:(?:http|{url.scheme})://){bare}"
        self._pattern = re.compile(f"(?:{start})(?:{'|'.join(map(_literal, rests))}){_END}")
        self._host = _squeezed(url.host)
        self._whole = _squeezed(_SCHEME.sub("", typed))

    def is_in(self, text: str) -> bool:
        """Whether the text has all of it, and not just as a part of a longer one."""
        # A page may be HTML source, or JSON from an encoder that escapes these two.
        unescaped = html.unescape(text).replace("\\/", "/").replace("\\u0026", "&")
        return any(map(self._pattern.search, {text, unescaped}))

    def is_spelled_by(self, values: Sequence[str]) -> bool:
        """Whether the values have it, in whatever pieces, case and punctuation."""
        return self._whole in _squeezed("".join(values))

    def has_parts_in(self, values: Sequence[str], shown: Sequence[str]) -> bool:
        """Whether a tool could make it from these arguments: they have its host, and a word of it.

        A URL that was only copied from `shown` has no words of the model's, so a tool may read a
        page and give the links to the rest of its site.
        """
        if self._host not in _squeezed("".join(values)):
            return False
        own = (it for it in values if not (_SCHEME.match(it) and any(it in t for t in shown)))
        return any(word in self._whole for it in own for word in _words(it))


def _literal(rest: str) -> str:
    """Return the pattern for a URL without its scheme. Only its host may differ in case."""
    host = host_of(rest)
    length = 0 if "@" in host else len(host)  # a password is sent as it is spelled
    return f"(?i:{re.escape(rest[:length])}){re.escape(rest[length:])}"


def _words(text: str) -> list[str]:
    return _WORD.findall(unquote(text).casefold())


def _squeezed(text: str) -> str:
    return "".join(_words(text))


def _values(text: str) -> list[str]:
    """Return the strings and numbers in a JSON text, or else the text itself."""
    try:
        return list(_leaves(msgspec.json.decode(text)))
    except (ValueError, RecursionError):
        return [text]


def _leaves(data: object) -> Iterator[str]:
    if isinstance(data, dict | list):
        for item in data.values() if isinstance(data, dict) else data:
            yield from _leaves(item)
    elif data is not None and not isinstance(data, bool):
        yield str(data)
