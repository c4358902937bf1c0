"""The texts that `sluice hooks replay` asks a hook about, from history or a file of cases."""

import asyncio
import json
import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, Literal, get_args

import click
from msgspec import Struct

from adapters.types import Place
from agent.messages import ToolOutcome, calls_of, parse_arguments
from agent.silence import is_silence
from agent.tools.toolbox import Toolbox
from gateway.cli.common import pages, read
from gateway.cli.platforms import adapter_for
from gateway.cli.replay_report import Report
from gateway.config.active import ActiveConfig
from gateway.config.document import read_document
from gateway.config.settings import Config
from gateway.config.values import build
from gateway.store import history, reports
from gateway.store.database import Row
from hooks.outcome import CallEvidence, Origin
from hooks.pipeline import Pipeline
from hooks.pre_tool_call import guards_of
from hooks.replay import replay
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
