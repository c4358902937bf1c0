"""Sluice's own work for a hook neither takes the hook's time nor lets a text through."""

import json
import threading

import msgspec
import pytest
import yaml

from hooks import prose, visible
from hooks.clearing import UNCHECKED
from hooks.filters import Filters
from hooks.outcome import CallEvidence, Origin

CODENAME = "return HookResult('BLUEBIRD' not in context['visible_text'], message='No.')"
LONG = "It is BLUE**BIRD**. " + "More words. " * 1000


@pytest.fixture
def order(probe, monkeypatch):
    """Lists the parses beside what hooks put in `probe.seen`, each with its thread."""

    def parse(text):
        probe.seen.append(("parse", threading.current_thread() is threading.main_thread()))
        return visible.visible_text(text)

    monkeypatch.setattr("hooks.step.visible_text", parse)
    return probe.seen


async def test_a_long_text_is_parsed_once_off_the_loop_before_any_gate_is_asked(home, order):
    home.gate("first", "probe.seen.append('asked'); return True")
    home.gate("second", CODENAME)
    assert (await home.load().clear(LONG, "final", Origin())).shown.text == "No."
    assert order == [("parse", False), "asked"]


async def test_nothing_is_parsed_without_a_gate(home, order):
    home.transform("same", "text")
    assert (await home.load().clear(LONG, "final", Origin())).shown.text == LONG
    assert order == []


@pytest.mark.parametrize(("shadow", "shown"), [(False, UNCHECKED), (True, "Hello.")])
async def test_a_parse_that_fails_withholds_the_text(home, monkeypatch, shadow, shown):
    monkeypatch.setattr("hooks.step.visible_text", lambda _: 1 / 0)
    home.gate("gate", CODENAME, on_error="skip", shadow=shadow)
    assert (await home.load().clear("Hello.", "final", Origin())).shown.text == shown
    assert home.verdicts == [("gate", "error", not shadow)]


async def test_a_parse_that_fails_ends_the_preview(home, monkeypatch):
    monkeypatch.setattr("hooks.step.visible_text", lambda _: 1 / 0)
    home.gate("gate", CODENAME, stream="sentence")
    assert await home.load().stream(Origin(live="edit")).feed("One. Two. Three") is None


async def test_preserve_is_checked_after_the_transform_has_answered(home, monkeypatch):
    threads = []

    def changed_token(before, after):
        threads.append(threading.current_thread())
        return prose.changed_token(before, after)

    monkeypatch.setattr("hooks.plugins.changed_token", changed_token)
    home.transform("loud", "text.upper()", preserve=True)
    assert (await home.load().clear("run `ls`", "final", Origin())).shown.text == "run `ls`"
    assert threads == [threading.main_thread()]


async def test_a_long_text_is_filtered_off_the_loop(home, monkeypatch, secret):
    scan, on_loop = Filters.scan, []

    def watched(*args, **how):
        on_loop.append(threading.current_thread() is threading.main_thread())
        return scan(*args, **how)

    monkeypatch.setattr(Filters, "scan", watched)
    assert secret not in (await home.load().clear_file(f"{LONG} {secret}", Origin())).text
    assert on_loop == [False]


@pytest.mark.parametrize(
    ("dump", "load"),
    [
        (json.dumps, json.loads),
        (msgspec.json.encode, msgspec.json.decode),
        (yaml.safe_dump, yaml.safe_load),
    ],
)
async def test_a_context_is_plain_data(home, probe, dump, load):
    home.gate("gate", "probe.seen.append(context); return True")
    origin = Origin(tool_calls=(CallEvidence("add", '{"a": [1]}', "ok", "2"),))
    await home.load().clear("BLUE**BIRD**", "final", origin)
    [context] = probe.seen
    assert type(context) is dict
    assert load(dump(context)) == context
    assert context["visible_text"] == "BLUEBIRD"
    assert context["tool_calls"] == [
        {"name": "add", "arguments": {"a": [1]}, "outcome": "ok", "result": "2"}
    ]
