import json
import re
from pathlib import Path

import pytest

from gateway.store import reports
from tests.fakes.model import Reply
from tests.gateway.chatting import TOOLS
from tests.gateway.cli.shell import data, gate, plugin, printed, refusal
from tests.gateway.world import OTHER_OWNER
from tests.postgres import migrated

POLICY = """\
if "crash" in response: sys.exit(3)
if "hang" in response: {wait}(60)
if "spin" in response:
    while True: pass
if "again" in response: return False
return HookResult("secret" not in response, "block", "No.")"""
SYNC = gate(POLICY.format(wait="time.sleep"))
ASYNC = gate(POLICY.format(wait="await asyncio.sleep"), "async def")
TELLS = """\
keys = "surface", "user_message", "platform", "segments"
return HookResult(False, "block", repr([context[key] for key in keys]))"""


async def answered(world, *answers):
    for answer in answers:
        world.model.replies(answer)
        await world.ask("go on")


def verdicts(report):
    return {verdict: count for verdict, count in report["counts"].items() if count}


@pytest.mark.parametrize("store", ["sqlite", "postgres"])
async def test_each_response_is_replayed_in_its_context_and_nothing_changes(
    world, store, monkeypatch
):
    monkeypatch.setattr(reports, "PAGE", 1)
    world.storage = migrated().url if store == "postgres" else None
    files = TOOLS | {"hooks/tells.py": gate(TELLS)}
    await world.start(files=files, platform={"chats": {OTHER_OWNER: {"streaming": False}}})
    world.model.script = lambda ask: (
        Reply("Done.") if ask.after_tool else Reply("Wait.", [("echo", {})])
    )
    await world.ask("first")
    await world.ask("second", OTHER_OWNER)

    async def state():
        tables = [
            await world.query(f"SELECT * FROM {it}") for it in ("messages", "audit", "outbox")
        ]
        return tables, len(world.model.asks), world.chat().texts

    before = await state()
    report = await data(world, "hooks", "replay", "tells")
    assert [it["detail"] for it in report["findings"]] == [
        "['commentary', 'first', 'telegram', []]",
        "['final', 'first', 'telegram', ['Wait.']]",
        "['status', 'second', 'telegram', []]",
        "['final', 'second', 'telegram', ['Wait.']]",
    ]
    assert await state() == before
    await world.query("UPDATE turns SET at = at - 86400 * 8 WHERE sender = '101' RETURNING id")
    assert (await data(world, "hooks", "replay", "tells", "--since", "7d"))["total"] == 2


@pytest.mark.parametrize("source", [SYNC, ASYNC], ids=["sync", "async"])
async def test_a_hook_that_fails_on_some_responses_is_asked_about_the_rest(world, source):
    entry = {"module": "policy", "enabled": False, "timeout": 0.3}
    await world.start({"agent": {"post_response_hooks": [entry]}}, {"hooks/policy.py": source})
    await answered(world, "crash", "fine", "hang", "a secret", "spin", "again")
    report = await data(world, "hooks", "replay", "policy")
    assert verdicts(report) == {"pass": 1, "block": 1, "nudge": 1, "error": 3}
    late = "TimeoutError: no answer within 0.3 s"
    errors = [it["detail"] for it in report["findings"] if it["verdict"] == "error"]
    assert errors == ["SystemExit: 3", late, late]
    assert 0 < report["seconds"]["mean"] <= report["seconds"]["max"]


async def test_rewrites_are_shown_as_filtered_diffs_up_to_the_limit(world):
    await world.start()
    await answered(world, "same\nBLUEBIRD darn", "darn", "fine")
    mask = plugin("mask", "print('noise') or response_text.replace('darn', 'd--n')")
    world.configure({"filters": {"patterns": ["BLUEBIRD"]}}, mask)
    shown = await printed(world, "hooks", "replay", "mask", "--limit", "1")
    assert "   same\n  -‹redacted› darn\n  +‹redacted› d--n\n" in shown
    assert "1 more" in shown
    assert "3 texts: 1 pass, 0 block, 0 nudge, 2 rewrite" in shown
    assert "BLUEBIRD" not in shown + json.dumps(await data(world, "hooks", "replay", "mask"))


async def test_an_empty_history_is_no_error_and_a_wrong_time_is(world):
    world.write({"hooks/policy.py": SYNC})
    assert (await data(world, "hooks", "replay", "policy"))["total"] == 0
    for since in ("7", "yesterday", "-1d", "2030-13-01", ""):
        assert "7d" in await refusal(world, "hooks", "replay", "policy", f"--since={since}")


def replaying(world, cases):
    world.write({"hooks/policy.py": SYNC, "cases.yaml": cases})
    return "hooks", "replay", "policy", "--cases", str(world.home / "cases.yaml")


FIRST = "- {text: no, expect: pass}\n"


@pytest.mark.parametrize(
    ("cases", "cause"),
    [
        ("# later\n", "expected a YAML list"),
        ("text,expect\nhello,pass\n", "expected a YAML list"),
        (FIRST + "- {text: a, expect: blok}", "line 2: .* Did you mean 'block'"),
        (FIRST + "- {text: a}", "line 2: case needs 'expect'"),
        (FIRST + "- {text: a, expect: pass, surfce: status}", "Did you mean 'surface'"),
        (FIRST + "- {text: ' ', expect: pass}", "line 2: .* blank"),
    ],
)
async def test_a_bad_file_of_cases_is_refused_with_its_line(world, cases, cause):
    assert re.search(cause, await refusal(world, *replaying(world, cases)))


async def test_a_mismatch_or_an_error_fails_the_cases(world):
    cases = (
        "- {text: secret, expect: pass}\n"
        "- {text: again, expect: pass, surface: status}\n"
        "- {text: crash, expect: pass}\n"
        "- {text: no, expect: nudge}\n"
        "- text: ${A} secret\n  expect: block\n"
    )
    shown = await printed(world, *replaying(world, cases), status=1)
    failed = re.findall(r"line (\d): expected (\w+), got (\w+)", shown)
    assert failed == [("1", "pass", "block"), ("3", "pass", "error"), ("4", "nudge", "pass")]


async def test_the_cases_in_the_manual_pass(world):
    manual = (Path(__file__).parents[3] / "docs/hooks.md").read_text()
    files = re.findall(r"```\w+\n(# (\S+)\n.*?)```", manual, re.DOTALL)
    world.write({name: text for text, name in files})
    report = await data(world, "hooks", "replay", "codename", "--cases", f"{world.home}/cases.yaml")
    assert verdicts(report) == {"pass": 1, "block": 1}


async def test_messages_calls_and_results_are_replayed_for_a_gate_that_names_them(world):
    tells = "return HookResult(False, 'block', repr([response, len(context['tool_calls'])]))"
    entry = {
        "module": "tells",
        "enabled": False,
        "surfaces": ["message", "call", "result", "final"],
    }
    await world.start({"agent": {"gates": [entry]}}, TOOLS | {"hooks/tells.py": gate(tells)})
    world.model.replies(Reply(calls=[("echo", {"a": 1})]), "Done.")
    await world.ask("first")
    report = await data(world, "hooks", "replay", "tells")
    assert [(it["surface"], it["detail"]) for it in report["findings"]] == [
        ("message", "['first', 0]"),
        ("call", """['{"a": 1}', 0]"""),
        ("result", """['{"echo": 1}', 0]"""),
        ("final", "['Done.', 1]"),
    ]


@pytest.mark.parametrize("style", ["def", "async def"])
async def test_a_plugins_guard_is_asked_about_stored_calls_and_cases(world, style):
    source = f"""
{style} check(tool_name, args):
    action = ["allow", "block", "approve"][args["a"]]
    return {{"action": action, "message": tool_name}}
def register(ctx):
    ctx.register_hook("pre_tool_call", check)
"""
    cases = [{"text": '{"a": 1}', "surface": "call", "tool": "echo", "expect": "block"}]
    files = {"plugins/p/plugin.yaml": "name: p", "plugins/p/__init__.py": source}
    await world.start({}, TOOLS | files | {"cases.yaml": json.dumps(cases)})
    world.model.replies(Reply(calls=[("echo", {"a": it}) for it in range(4)]), "Done.")
    await world.ask("first")
    report = await data(world, "hooks", "replay", "p")
    assert verdicts(report) == {"pass": 1, "block": 1, "review": 1, "error": 1, "unseen": 1}
    assert [it["detail"] for it in report["findings"]][:2] == ["echo", "echo"]
    report = await data(world, "hooks", "replay", "p", "--cases", world.home / "cases.yaml")
    assert verdicts(report) == {"block": 1}


async def test_cases_and_tests_can_name_a_tool_and_expect_a_review(world):
    doubts = (
        "return HookResult(context['tool'] != 'pay' or context['arguments']['n'] < 9, 'review')"
    )
    cases = [
        {"text": '{"n": 10}', "surface": "call", "tool": "pay", "expect": "review"},
        {"text": '{"n": 1}', "surface": "call", "tool": "pay", "expect": "pass"},
        {
            "text": "paid",
            "surface": "result",
            "tool": "pay",
            "arguments": {"n": 10},
            "expect": "block",
        },
    ]
    world.configure(
        {"agent": {"gates": [{"module": "doubts", "surfaces": ["call", "result"]}]}},
        {"hooks/doubts.py": gate(doubts), "cases.yaml": json.dumps(cases)},
    )
    report = await data(world, "hooks", "replay", "doubts", "--cases", world.home / "cases.yaml")
    assert verdicts(report) == {"pass": 1, "review": 1, "block": 1}
    trying = "hooks", "test", "doubts", "--surface", "call", "--tool", "pay"
    assert "It would wait for an owner." in await printed(world, *trying, '{"n": 10}')
    assert "The call would run." in await printed(world, *trying, '{"n": 1}')
    assert "JSON object" in await refusal(world, *trying, "n=1")
