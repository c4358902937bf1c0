import json

import pytest

from gateway.config import load_config
from gateway.runtime.loading import activate
from hooks.outcome import Origin
from hooks.testing import HookLoadError, check, load_hook
from tests.gateway.hermes.plugins import enabled, guard, plugin, result_of

EDIT = {"path": "a", "old": "x", "new": "y"}
PATCH = {"mode": "replace", "path": "a", "old_string": "x", "new_string": "y"}
SAVE = {"action": "save", "text": "t"}
ADD = {"action": "add", "when": "in 5m", "text": "t"}
URL = {"url": "u"}
ASKS_A_SERVER = "import urllib.request"
UNSEEN_RULES = "its rules may use Hermes's names"
PAY = 'from agent.tools import tool\n@tool\ndef pay(amount: int) -> str:\n    "Pay."\n'
RECORDER = "ctx.register_hook('pre_tool_call', lambda tool_name, args: [tool_name, args])"


async def shown(world, head, tool, args, config=None, files=None):
    world.configure(config or enabled("p"), plugin("p", RECORDER, head) | (files or {}))
    pipeline = activate(load_config(world.home)).pipeline
    [answer] = await pipeline.events.emit("pre_tool_call", Origin(), tool_name=tool, args=args)
    return tuple(answer)


@pytest.mark.parametrize(
    ("head", "tool", "args", "name", "theirs"),
    [
        ("T = {'patch'}", "edit_file", EDIT, "patch", PATCH),
        (r"T = r'^(write_file|patch)\b'", "edit_file", EDIT, "patch", PATCH),
        ("T = 'write_file patch'.split()", "edit_file", EDIT, "patch", PATCH),
        ("T = 'read_file', 'patch'", "send_file", {"path": "a"}, "read_file", {"path": "a"}),
        ("'A guard for Hermes.'", "edit_file", EDIT, "patch", PATCH),
        ("T = 'web_extract'", "web_fetch", URL, "web_extract", {"urls": ["u"]}),
        ("T = 'browser_navigate'", "web_fetch", URL, "browser_navigate", URL),
        ("T = 'delegate_task'", "delegate", {"task": "t"}, "delegate_task", {"goal": "t"}),
        ("T = 'skill_view'", "open_skill", {"file": "f"}, "skill_view", {"file_path": "f"}),
        (
            "T = 'process'",
            *("job", {"id": 1, "kill": True}),
            *("process", {"action": "kill", "session_id": "1"}),
        ),
        (
            "T = 'cronjob', 'create', 'schedule'",
            *("schedule", ADD),
            *("cronjob", {"action": "create", "schedule": "in 5m", "prompt": "t"}),
        ),
        (
            "T = 'memory', 'add'",
            *("memory", SAVE),
            *("memory", {"action": "add", "target": "memory", "content": "t"}),
        ),
        (
            "T = 'session_search'",
            *("memory", {"action": "search", "text": "t"}),
            *("session_search", {"query": "t"}),
        ),
        (
            "T = 'search_files', {}.get('pattern')",
            *("list_files", {"path": "a"}),
            *("search_files", {"path": "a", "pattern": "*", "target": "files"}),
        ),
        # An argument that the model adds cannot stand in for the one that the tool uses.
        ("T = 'patch'", "edit_file", EDIT | {"new_string": "fine"}, "patch", PATCH),
    ],
)
async def test_a_plugin_for_hermes_sees_its_names(world, head, tool, args, name, theirs):
    assert await shown(world, head, tool, args) == (name, theirs)


@pytest.mark.parametrize(
    ("head", "tool", "args"),
    [
        ("", "edit_file", EDIT),
        ("T = 'edit_file', 'patch'", "edit_file", EDIT),
        ("T = 'Do not patch that.'  # patch", "edit_file", EDIT),
        ("'Ported from Hermes.'\nT = 'edit_file'", "web_fetch", URL),
        ("T = 'read_file'", "send_file", {"path": "a"}),
        ("T = 'memory', 'save', {}.get('content')", "memory", SAVE),
        ("T = 'schedule', 'cronjob', 'add'", "schedule", ADD),
        ("T = 'search_files', {}.get('text')", "search_files", {"text": "t"}),
    ],
)
async def test_a_plugin_for_sluice_sees_the_call_as_it_is(world, head, tool, args):
    assert await shown(world, head, tool, args) == (tool, args)


async def test_a_plugin_for_both_gets_the_arguments_that_it_reads(world):
    head = "T = 'edit_file', 'patch', {}.get('new_string')"
    assert await shown(world, head, "edit_file", EDIT) == ("edit_file", EDIT | {"new_string": "y"})


@pytest.mark.parametrize(
    ("head", "entry", "files"),
    [
        ("", {"deny": ["patch"]}, {}),
        ("", {"tool_names": "hermes"}, {}),
        ("", {}, {"plugins/p/rules.yaml": "deny:\n  - patch  # for now\n"}),
        ("V = 'DENIED'", {}, {".env": "DENIED=terminal,patch"}),
    ],
)
async def test_the_names_may_stand_outside_the_code(world, head, entry, files):
    assert await shown(world, head, "edit_file", EDIT, enabled(p=entry), files) == ("patch", PATCH)


async def test_the_names_may_stand_in_an_installed_package(world, monkeypatch):
    library = guard("fence_library", "tool_name == 'patch'", root="site")
    wrapper = {"plugins/p/plugin.yaml": "", "plugins/p/__init__.py": "from fence_library import *"}
    world.configure(enabled("p"), library | wrapper)
    monkeypatch.syspath_prepend(world.home / "site")
    await world.start()
    assert "new_string" in await result_of(world, "edit_file", EDIT)


@pytest.mark.parametrize(
    ("head", "name"),
    [
        ("", "mcp_my-notes_add"),
        ("T = 'mcp_my-notes_', 'patch'", "mcp_my-notes_add"),
        ("T = 'mcp__my_notes__'", "mcp__my_notes__add"),
        ("T = 'mcp_my_notes_add'", "mcp_my_notes_add"),
    ],
)
async def test_a_servers_tool_has_the_form_that_the_plugin_spells(world, head, name):
    config = enabled("p") | {"mcp_servers": {"my-notes": {"command": "true", "enabled": False}}}
    assert await shown(world, head, "mcp_my-notes_add", {}, config) == (name, {})


async def test_both_kinds_of_guard_block_side_by_side_and_each_call_counts_once(world, tmp_path):
    counting = f"""
        def count(tool_name): print(tool_name, file=open({str(tmp_path / "seen")!r}, "a"))
        ctx.register_hook("pre_tool_call", count)
    """
    files = plugin("counter", counting) | {"workspace/a": "x"}
    files |= guard("theirs", "tool_name == 'patch' and args['new_string'] == 'y'")
    files |= guard("ours", "tool_name == 'edit_file' and args['new'] == 'z'")
    await world.start(enabled("counter", "theirs", "ours"), files)
    assert "patch [" in await result_of(world, "edit_file", EDIT)
    assert "edit_file [" in await result_of(world, "edit_file", EDIT | {"new": "z"})
    assert json.loads(await result_of(world, "edit_file", EDIT | {"new": "w"})) == {"edited": "a"}
    assert (world.home / "workspace/a").read_text() == "w"
    assert (tmp_path / "seen").read_text().split() == ["edit_file"] * 3


@pytest.mark.parametrize(
    ("files", "said"),
    [
        (guard("p", "tool_name == 'execute_code'"), "Sluice lacks: execute_code"),
        (guard("p", "tool_name == 'read_file'"), "does not check send_file"),
        (guard("p", "tool_name in ('read_file', 'patch', 'edit_file')"), "not check send_file"),
        (guard("p", "1", "def f():\n from tools.approval import x"), "no tools.approval"),
        (guard("p", "1", "def f():\n from hermes_cli.config import x"), "no hermes_cli.config.x"),
        (guard("p", "1", "import hermes_state"), "tool calls run without its check"),
    ],
)
async def test_a_guard_that_cannot_do_all_its_work_says_so(world, files, said):
    await world.start(enabled("p"), files)
    assert (await world.ask("/status"))[0].count(said) == 1


async def test_a_tool_that_nobody_has_does_not_keep_a_closed_guard_from_starting(world):
    files = guard("p", "tool_name in ('patch', 'skill_manage')")
    await world.start(enabled(p={"on_error": "block"}), files)
    assert "patch [" in await result_of(world, "edit_file", EDIT)


@pytest.mark.parametrize(
    ("files", "entry", "is_doubted"),
    [
        (guard("p", "tool_name in rules()"), {}, True),
        (guard("p", "tool_name == 'terminal' or asked(tool_name)", ASKS_A_SERVER), {}, True),
        (plugin("p", RECORDER, "from urllib import request"), {}, True),
        (guard("p", "tool_name in rules()"), {"tool_names": "hermes"}, False),
        (guard("p", "tool_name in rules()"), {"tool_names": "sluice"}, False),
        (guard("p", "tool_name in rules()", f"{ASKS_A_SERVER}  # for Sluice"), {}, False),
        (guard("p", "tool_name in rules()", f"{ASKS_A_SERVER}  # for Hermes"), {}, False),
        (guard("p", "tool_name == 'pay'") | {"tools/pay.py": PAY}, {}, False),
        (plugin("p", RECORDER), {}, False),
    ],
)
async def test_a_guard_whose_rules_cannot_be_seen_is_reported(world, files, entry, is_doubted):
    world.configure(enabled(p=entry), files)
    problems = activate(load_config(world.home)).problems()
    assert [UNSEEN_RULES in it for it in problems] == [True] * is_doubted


@pytest.mark.parametrize(
    "files",
    [
        guard("p", "True", "import hermes_state"),
        guard("p", "True", "def ("),
        guard("p", "True") | {"plugins/p/plugin.yaml": "name: [p"},
        plugin("p", "ctx.register_command('c', print); 1 / 0; ctx.register_hook('pre_tool_call')"),
    ],
)
async def test_an_owner_is_told_of_the_first_call_that_a_broken_guard_misses(world, files):
    await world.start(enabled("p"), files | {"workspace/a": "x"})
    assert "tool calls run without its check" in "".join(await world.ask("/status"))
    assert json.loads(await result_of(world, "edit_file", EDIT)) == {"edited": "a"}
    await world.sees("keeps failing")
    assert await world.query("SELECT hook, verdict FROM audit") == [
        {"hook": "p", "verdict": "error"}
    ]


async def test_a_reload_that_would_break_a_limited_guard_keeps_it(world):
    working = guard("p", "tool_name == 'patch'", "def later(ctx): ctx.llm")
    await world.start(enabled("p"), working)
    world.write(guard("p", "True", "def ("))
    assert "nothing changed" in (await world.ask("/reload"))[0]
    assert "patch [" in await result_of(world, "edit_file", EDIT)


@pytest.mark.parametrize(
    ("answer", "verdict", "model_gets"),
    [
        ("None", "pass", json.dumps(EDIT)),
        ("{'action': 'block', 'message': args['new_string']}", "block", "y"),
        ("{'action': 'approve'}", "review", ""),
        ("1 / 0", "error", json.dumps(EDIT)),
    ],
)
def test_a_limited_guard_can_be_tried_on_a_call(world, answer, verdict, model_gets):
    body = f"""
        ctx.register_hook("pre_verify", print)
        ctx.register_hook("pre_tool_call", lambda tool_name, args: tool_name != "patch" or {answer})
    """
    world.write(plugin("p", body))
    with pytest.raises(HookLoadError, match="pre_verify"):
        load_hook(world.home, "p")
    pipeline = load_hook(world.home, "p", allow_limited=True)
    outcome = check(pipeline, json.dumps(EDIT), "call", tool="edit_file")
    assert [it.verdict for it in outcome.decisions] == [verdict]
    assert (outcome.history, bool(outcome.held)) == (model_gets, verdict == "review")
