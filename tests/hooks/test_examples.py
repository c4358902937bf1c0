"""The files in examples/, and the whole files in docs/hooks.md."""

import json
import re
import runpy
from pathlib import Path

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from hooks.clearing import UNCHECKED
from hooks.outcome import Origin
from hooks.settings import GateEntry, PluginEntry
from hooks.testing import check, load_hook
from tests.fakes.chat import until

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"


@pytest.mark.parametrize(
    ("text", "verdict"),
    [("Ask ada@example.com", "block"), ("078-**05**-1120", "block"), ("Ask @ada", "pass")],
)
def test_the_pii_block_blocks_personal_details(text, verdict):
    assert check(load_hook(EXAMPLES, "pii_block"), text).decisions[0].verdict == verdict


def test_the_json_nudge_asks_again_for_anything_but_json():
    pipeline = load_hook(EXAMPLES, "json_nudge")
    assert "not JSON" in check(pipeline, "Sure!").nudge
    assert check(pipeline, '```json\n{"a": 1}\n```').nudge is None


async def test_the_audit_log_holds_what_was_delivered(home, secret):
    path, home.path = home.path / "audit.jsonl", EXAMPLES
    home.gates.append(GateEntry(module="audit_log", passive=True, options={"path": str(path)}))
    outcome = await home.load().clear(f"Use {secret}", "final", Origin())
    await until(lambda: ("audit_log", "pass", False) in home.verdicts)
    record = json.loads(path.read_text())
    assert (record["text"], record["verdict"]) == (outcome.shown.text, "redact")


@pytest.mark.parametrize(
    ("judgement", "shown"),
    [("Safe.", "Hello"), ("UNSAFE", "I can't help with that."), ("Hard to say", UNCHECKED)],
)
async def test_the_safety_gate_follows_its_judge(judgement, shown):
    async def judge(request):
        assert (await request.json())["messages"][-1]["content"] == "Hello"
        return web.json_response({"choices": [{"message": {"content": judgement}}]})

    app = web.Application()
    app.router.add_post("/v1/chat/completions", judge)
    async with TestServer(app) as server:
        options = {"base_url": str(server.make_url("/v1")), "model": "judge"}
        entry = GateEntry(module="safety_judge", options=options, on_error="block")
        pipeline = load_hook(EXAMPLES, "safety_judge", gates=[entry])
        assert (await pipeline.clear("Hello", "final", Origin())).shown.text == shown


def test_the_interim_transform_shortens_prose_only(home):
    home.path = EXAMPLES
    home.plugins.enabled.append("plain_words")
    home.plugins.entries["plain_words"] = PluginEntry(preserve=True)
    outcome = check(home.load(), "I am going to take a look at `in order to`.", "status")
    assert outcome.shown.text == "I'll check `in order to`."


def test_the_files_in_the_manual_work(home):
    manual = (ROOT / "docs/hooks.md").read_text()
    for name, text in re.findall(r"```\w+\n# (\S+)\n(.*?)```", manual, re.DOTALL):
        home.write(name, text)
    runpy.run_path(str(home.path / "test_codename.py"))["test_markup_does_not_hide_the_name"]()
    for surface in ("final", "status"):
        outcome = check(load_hook(home.path, "mask"), "darn `darn`", surface)
        assert outcome.shown.text == "d**n `darn`"
