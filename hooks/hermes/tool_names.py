"""Shows Sluice's tool calls to a plugin under the names that it was written for."""

import re
from collections.abc import Callable, Collection, Iterator, Mapping, Set
from dataclasses import dataclass, field
from typing import Any

from hooks.hermes.source import Source, names_in


@dataclass(frozen=True, slots=True)
class Counterpart:
    """The Hermes tool that does the job of one of Sluice's, or of one `action` of it."""

    ours: str
    theirs: str
    renamed: dict[str, str] = field(default_factory=dict)
    added: Mapping[str, object] = field(default_factory=dict)
    action: str | None = None

    def arguments(self, args: dict[str, Any]) -> dict[str, Any]:
        kept = {key: value for key, value in args.items() if key not in self.renamed}
        moved = {new: args[old] for old, new in self.renamed.items() if old in args}
        if "urls" in moved:
            moved["urls"] = [moved["urls"]]
        moved |= {key: str(moved[key]) for key in ("session_id", "job_id") if key in moved}
        killing = {"action": "kill"} if self.ours == "job" and args.get("kill") else {}
        merged = {**kept, **self.added, **moved, **killing}
        return {key: it for key, it in merged.items() if it is not _DROP}


_DROP = object()  # the value of an argument that the counterpart does not have
_EDIT = {"old": "old_string", "new": "new_string"}
_JOB = {"when": "schedule", "text": "prompt", "id": "job_id"}
_IN_TEXT = {"target": "content"}
_IN_DOCUMENTS = _IN_TEXT | {"path": "documents"}
_NOTE = {"target": "memory"}
# Of several for one tool, a plugin gets the first that it names.
COUNTERPARTS = (
    Counterpart("edit_file", "patch", _EDIT, {"mode": "replace"}),
    Counterpart("send_file", "read_file"),
    Counterpart("search_files", "search_files", {"text": "pattern"}, _IN_TEXT),
    Counterpart("list_files", "search_files", {}, {"pattern": "*", "target": "files"}),
    Counterpart("search_documents", "search_files", {"query": "pattern"}, _IN_DOCUMENTS),
    Counterpart("job", "process", {"id": "session_id"}, {"action": "poll", "kill": _DROP}),
    Counterpart("web_fetch", "web_extract", {"url": "urls"}),
    Counterpart("web_fetch", "browser_navigate"),
    Counterpart("open_skill", "skill_view", {"file": "file_path"}),
    Counterpart("memory", "memory", {"text": "content"}, _NOTE | {"action": "add"}, "save"),
    Counterpart("memory", "memory", {"text": "old_text"}, _NOTE | {"action": "remove"}, "forget"),
    Counterpart("memory", "session_search", {"text": "query"}, {"action": _DROP}, "search"),
    Counterpart("schedule", "cronjob", _JOB, {"action": "create"}, "add"),
    Counterpart("schedule", "cronjob", _JOB),
    Counterpart("delegate", "delegate_task", {"task": "goal"}),
)
_SAME = frozenset({"read_file", "write_file", "search_files", "terminal", "web_search", "memory"})
_ONLY_OURS = frozenset(it.ours for it in COUNTERPARTS) - _SAME
_ONLY_THEIRS = frozenset(it.theirs for it in COUNTERPARTS) - _SAME
_EVERYDAY = frozenset({"job", "schedule", "delegate", "process"})  # they may be no tool's name
_TELLING = frozenset(it for it in _SAME | _ONLY_OURS | _ONLY_THEIRS if "_" in it)
_WITHOUT_COUNTERPART = re.compile(
    r"execute_code|skill_manage|skills_list|send_message|computer_use|text_to_speech|x_search"
    r"|(read|close)_terminal|(vision|video)_analyze|(image|video)_generate|todo|clarify"
    r"|browser_(|snapshot|click|type|scroll|back|press|get_images|vision|console|cdp|dialog)"
    r"|ha_(list_entities|get_state|list_services|call_service)"
    r"|kanban_(show|list|complete|block|unblock|heartbeat|comment|create|link|attach)"
)


class ToolView:
    """How one plugin sees tool calls.

    It gets each tool under the name that it mentions. One that it mentions by neither name has
    Hermes's if the plugin is evidently Hermes's, and else Sluice's.
    """

    def __init__(self, texts: Set[str], source: Source, is_hermes: bool, is_guard: bool) -> None:
        """`texts` are all that may name a tool. `is_hermes` is what the config says of it."""
        keys = source.keys  # which name only arguments
        self.servers: Collection[str] = ()  # the names of the MCP servers
        self._names = names_in(texts, _TELLING | _ONLY_THEIRS - _EVERYDAY - {"patch"})
        self._words = self._names | keys
        self._lacking = sorted(filter(_WITHOUT_COUNTERPART.fullmatch, self._names))
        theirs = self._names & (_ONLY_THEIRS - _EVERYDAY) or any("_" in it for it in self._lacking)
        reads_theirs = "search_files" in self._names and "pattern" in keys and "text" not in keys
        knows_ours = bool(self._names & (_ONLY_OURS - _EVERYDAY))
        reads_theirs |= not keys.isdisjoint(_EDIT.values())
        seems_hermes = bool(source.is_for_hermes or theirs or reads_theirs)
        self._is_hermes = is_hermes or (seems_hermes and not knows_ours)
        self._is_in_doubt = not self._is_hermes and (seems_hermes or not knows_ours)
        self._refuses = is_guard and not texts.isdisjoint({"block", "approve"})
        self._asks_elsewhere = is_guard and source.asks_elsewhere
        self._is_for_sluice = source.hosts == {"sluice"}

    def remarks(self, exists: Callable[[str], bool]) -> Iterator[str]:
        """Say which calls the plugin may miss. `exists` tells whether Sluice has a tool."""
        if doubt := self._is_in_doubt and self._doubt(exists):
            yield f"{doubt}; set its tool_names to hermes or sluice"
        if lacking := ", ".join(self._lacking_tools(exists)):
            yield f"it watches tools that Sluice lacks: {lacking}"

    def _doubt(self, exists: Callable[[str], bool]) -> str:
        """Say what a guard misses if it was written for Hermes after all."""
        if self._refuses and (twins := self._unseen_twins()):
            return f"it does not check {' or '.join(twins)}"
        names_a_tool = any(it in _SAME or it.startswith("mcp_") or exists(it) for it in self._names)
        rules_are_unseen = self._asks_elsewhere or (self._refuses and not names_a_tool)
        if rules_are_unseen and not self._is_for_sluice:
            return "its rules may use Hermes's names for tools, and it is shown Sluice's"
        return ""

    def _unseen_twins(self) -> list[str]:
        """Name the tools that do the job of one that it watches, and that it does not name."""
        watched = self._names & _SAME
        unnamed = _ONLY_OURS - self._names
        return [it.ours for it in COUNTERPARTS if it.theirs in watched and it.ours in unnamed]

    def _lacking_tools(self, exists: Callable[[str], bool]) -> list[str]:
        """Name the Hermes tools that the plugin watches, and that it will never be shown."""
        # An everyday word such as "todo" is taken for a tool only if nothing else could be one.
        sure = {it for it in self._names if "_" in it or it == "patch"}
        watches_more = sure & (_SAME | _ONLY_OURS | _ONLY_THEIRS | {*self._lacking})
        names = (it for it in self._lacking if "_" in it or not watches_more)
        return [f"{it}*" if it.endswith("_") else it for it in names if not exists(it)]

    def show(self, name: str, args: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        """Return a call's tool and arguments as the plugin expects them."""
        if name.startswith("mcp_"):
            return self._remote_name(name), args
        fitting = [it for it in COUNTERPARTS if it.ours == name]
        fitting = [it for it in fitting if it.action in (None, args.get("action"))]
        if not fitting:
            return name, args
        other = next((it for it in fitting if it.theirs in self._names), fitting[0])
        translated = other.arguments(args)
        # A plugin for several agents may pair one's name for a tool with another's arguments.
        if self._prefers(other):
            return other.theirs, self._read_of(args) | translated
        is_bilingual = self._is_hermes or other.theirs in self._names - _SAME
        return name, (args | self._read_of(translated, "action", name)) if is_bilingual else args

    def _read_of(self, args: dict[str, Any], *but: str) -> dict[str, Any]:
        return {key: it for key, it in args.items() if key in self._words and key not in but}

    def _prefers(self, other: Counterpart) -> bool:
        names = self._names
        if other.ours == "memory" and names & {"save", "forget"} and "old_text" not in self._words:
            return False
        if other.ours == other.theirs:  # so only the arguments can tell
            expected = {*other.renamed.values(), "target", other.added.get("action")}
            return self._is_hermes or (other.ours in names and bool(expected & self._words))
        if other.ours == "memory":
            return other.theirs in names or (self._is_hermes and "search" not in names)
        if other.ours in names:
            # Hermes's `cronjob` has an argument named "schedule", and its action is "create".
            is_doubtful = other.ours in _EVERYDAY and other.theirs in names
            return is_doubtful and not (other.ours == "schedule" and "add" in names - {"create"})
        return self._is_hermes or other.theirs in names - _SAME

    def _remote_name(self, name: str) -> str:
        """Return an MCP tool's name in the form that the plugin expects.

        Hermes writes `mcp__SERVER__TOOL`, and its older releases Sluice's form with `_` for `-`.
        """
        servers = [it for it in self.servers if name.startswith(f"mcp_{it}_")]
        if not servers:
            return name
        server = max(servers, key=len)
        tool = name.removeprefix(f"mcp_{server}_")
        current, older = (re.sub(r"\W", "_", it) for it in (f"mcp__{server}__{tool}", name))
        named = [it for it in self._names if it.startswith("mcp_") and it != "mcp_"]
        # The form that the plugin spells out furthest wins, and Sluice's own wins a tie.
        reach = {
            form: max((len(it) for it in named if form.startswith(it)), default=0)
            for form in (name, older, current)
        }
        best = max(reach, key=reach.__getitem__)
        return best if reach[best] or not self._is_hermes else current
