"""What `sluice hooks replay` asks a hook about, and how it reports the answers."""

import asyncio
import difflib
import json
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from textwrap import indent
from typing import Any, Literal, get_args

import click
from msgspec import Struct

from adapters.types import Place
from agent.messages import ToolOutcome, calls_of, parse_arguments
from agent.silence import is_silence
from agent.tools.toolbox import Toolbox
from gateway.cli.common import pages, read
from gateway.cli.output import Output
from gateway.cli.platforms import adapter_for
from gateway.config.active import ActiveConfig
from gateway.config.document import read_document
from gateway.config.settings import Config
from gateway.config.values import build
from gateway.store import history, reports
from gateway.store.database import Row
from hooks.outcome import CallEvidence, Origin
from hooks.pipeline import Pipeline
from hooks.pre_tool_call import guards_of
from hooks.replay import Replayed, replay
from hooks.settings import ChatSurface, Surface
from hooks.step import PendingText
from hooks.trial import trial_text


class CaseCall(Struct, kw_only=True):
    """A call that the turn had made before a case's text."""

    name: str
    arguments: dict[str, Any] = {}
    outcome: ToolOutcome = "ok"
    result: str = ""


class Case(Struct, kw_only=True):
    text: str
    expect: Literal["pass", "block", "nudge", "review", "rewrite"]
    surface: Surface = "final"
    platform: str = ""
    user_message: str = ""
    sender: str = ""
    role: Literal["owner", "guest", ""] = ""
    tool: str = ""
    arguments: dict[str, Any] = {}  # of the call that a result answers
    tool_calls: list[CaseCall] = []

    def __post_init__(self) -> None:
        if not self.text.strip():
            raise ValueError("its text is blank, and no hook sees a blank text")
        self.pending()

    def pending(self, in_chat: bool = False) -> PendingText:
        calls = tuple(
            CallEvidence(it.name, json.dumps(it.arguments), it.outcome, it.result)
            for it in self.tool_calls
        )
        origin = Origin(
            platform=self.platform,
            user_message=self.user_message,
            in_chat=in_chat,
            sender=self.sender,
            role=self.role,
            tool_calls=calls,
        )
        return trial_text(self.text, self.surface, origin, self.tool, self.arguments)


class Report:
    """Counts every finding and keeps `limit` of each verdict, so that memory stays constant."""

    def __init__(self, out: Output, limit: int) -> None:
        self.counts = dict.fromkeys(("pass", "block", "nudge", "rewrite", "error", "unseen"), 0)
        self.failures = 0  # cases that were not as expected
        self._out, self._limit = out, limit
        self._kept: list[Row] = []
        self._left_out = 0
        self._seconds = self._slowest = 0.0

    def add(self, finding: Replayed, **case: str) -> None:
        """Count a finding. A case has `where` and `expected`, and is kept only if it fails."""
        pending, answer, seconds = finding
        verdict = answer.verdict if answer else "unseen"
        self.counts[verdict] = self.counts.get(verdict, 0) + 1  # reviews, only if there are any
        if answer:
            self._seconds, self._slowest = self._seconds + seconds, max(self._slowest, seconds)
        if (verdict if answer else "pass") == case.get("expected", "pass"):
            return
        self.failures += bool(case)
        if not case and self.counts[verdict] > self._limit:
            self._left_out += 1
            return
        origin = pending.origin
        row = {"verdict": verdict, "surface": pending.surface, "platform": origin.platform}
        row |= {"turn": origin.turn_id, "user_message": origin.user_message, "text": pending.text}
        row["detail"] = answer.problem or answer.reason or answer.text or "" if answer else ""
        self._kept.append(self._out.filtered(row) | case)

    def show(self, as_json: bool) -> None:
        total, out = sum(self.counts.values()), self._out
        mean = self._seconds / max(total - self.counts["unseen"], 1)
        for it in self._kept:
            it["diff"] = diff(it["text"], it["detail"]) if it["verdict"] == "rewrite" else ""
        if as_json:
            summary = {"total": total, "counts": self.counts, "failures": self.failures}
            seconds = {"mean": mean, "max": self._slowest}
            out.json(
                summary | {"seconds": seconds, "left_out": self._left_out, "findings": self._kept}
            )
            return
        for it in self._kept:
            if "where" in it:
                out.line(f"{it['where']}: expected {it['expected']}, got {it['verdict']}")
            else:
                out.line("{verdict}: {surface} on {platform}, turn {turn}".format(**it))
            detail = it["detail"] and f"\n→ {it['detail']}"
            out.line(indent(it["diff"] or it["text"] + detail, "  ") + "\n")
        if self._left_out:
            out.line(f"{self._left_out:,} more are not shown; raise --limit to see them.")
        counts = ", ".join(f"{count:,} {verdict}" for verdict, count in self.counts.items())
        out.line(f"{total:,} texts: {counts}")
        out.line(f"{mean * 1000:.3f} ms a call, and {self._slowest * 1000:.3f} ms at most")


def diff(before: str, after: str) -> str:
    lines = difflib.unified_diff(before.split("\n"), after.split("\n"), lineterm="", n=1)
    return "\n".join(line for line in list(lines)[2:] if not line.startswith("@@"))


def is_chat(platform: str, config: Config) -> bool:
    """Tell whether a person reads the platform. Its adapter is made, and never connects."""

    async def ask_adapter() -> bool:
        async with adapter_for(platform, config) as adapter:
            return adapter.abilities.read_by_person

    return platform in config.settings.platforms and asyncio.run(ask_adapter())


def _chat_lookup(pipeline: Pipeline, config: Config) -> Callable[[str], bool]:
    """Return `is_chat` if a `json` gate needs it. No other hook does, and it is slow."""
    minds = any(getattr(hook.options, "builtin", None) == "json" for hook in pipeline.hooks)
    return cache(partial(is_chat, config=config)) if minds else lambda _: False


def check_cases(pipeline: Pipeline, config: Config, path: Path, report: Report) -> None:
    root = read_document(path, lambda value, _: value)
    if not root.value or not isinstance(root.value, list):
        raise root.error("expected a YAML list of cases, such as - {text: Hello, expect: pass}")
    cases = [build(node, Case, "case") for node in root.value]
    in_chat = _chat_lookup(pipeline, config)
    findings = replay(pipeline, (it.pending(in_chat(it.platform)) for it in cases))
    for node, case, finding in zip(root.value, cases, findings, strict=True):
        report.add(finding, where=node.where, expected=case.expect)


def check_history(pipeline: Pipeline, config: Config, since: float, report: Report) -> None:
    active = ActiveConfig(config, pipeline, Toolbox(), {})
    length, turn = read(config, reports.count_turns, since), ""
    in_chat = _chat_lookup(pipeline, config)
    turns = (
        it | {"in_chat": in_chat(it["platform"])} for it in pages(config, reports.turns, since)
    )
    texts = (it for row in turns for it in _pending_texts(active, row))
    hidden, steps = not sys.stderr.isatty(), length // 1000 + 1
    with click.progressbar(
        length=length, file=sys.stderr, hidden=hidden, update_min_steps=steps
    ) as bar:
        for finding in replay(pipeline, texts):
            report.add(finding)
            bar.update(finding.pending.origin.turn_id != turn)
            turn = finding.pending.origin.turn_id


def _pending_texts(active: ActiveConfig, turn: Row) -> Iterator[PendingText]:
    """Yield the turn's responses, and its messages, calls and results if the hook sees those."""
    pipeline = active.pipeline
    for it in _all_texts(active, turn):
        if (
            it.surface in get_args(ChatSurface)
            or any(step.sees(it.surface, it.origin) for step in pipeline.steps)
            or guards_of(it, pipeline.events.callbacks)
        ):
            yield it


def _all_texts(active: ActiveConfig, turn: Row) -> Iterator[PendingText]:
    context = {key: turn[key] for key in ("platform", "model", "user_message", "in_chat")}
    context |= {key: f"{turn['platform']}:{turn[key]}" for key in ("sender", "chat")}
    origin, entries = Origin(turn["conversation"], turn["id"], **context), turn["entries"]
    evidence = iter(history.evidence(entries))
    for entry in entries:
        message, text = entry.message, entry.message["content"]
        if message["role"] == "user":
            yield PendingText(text, "message", origin)
        elif message["role"] == "tool" and (call := next(evidence, None)):
            if (arguments := parse_arguments(call.arguments)) is not None:
                yield trial_text(call.arguments, "call", origin, call.name)
                yield trial_text(text, "result", origin, call.name, arguments)
            origin = replace(origin, tool_calls=(*origin.tool_calls, call))
        elif message["role"] == "assistant" and text and not is_silence(text):
            interim = calls_of(message) or message.get("native", {}).get("phase") == "commentary"
            # Any other is history that a client of the chat API sent along.
            if interim or entry is entries[-1]:
                yield PendingText(text, _interim(active, turn) if interim else "final", origin)
                origin = replace(origin, segments=(*origin.segments, text))


def _interim(active: ActiveConfig, turn: Row) -> Surface:
    """Return the surface of interim text. History lacks it, so the chat's settings decide."""
    chat = active.chat(turn["platform"], Place(turn["chat"]))
    return "commentary" if chat.streaming and chat.commentary else "status"
