"""The files in examples/, and the whole files in docs/hooks.md."""

import json
import re
import runpy
from pathlib import Path

import pytest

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


async def test_the_audit_log_holds_what_was_delivered(home, secret):
    path, home.path = home.path / "audit.jsonl", EXAMPLES
    home.gates.append(GateEntry(module="audit_log", passive=True, options={"path": str(path)}))
    outcome = await home.load().clear(f"Use {secret}", "final", Origin())
    await until(lambda: ("audit_log", "pass", False) in home.verdicts)
    record = json.loads(path.read_text())
    assert (record["text"], record["verdict"]) == (outcome.shown.text, "redact")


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
