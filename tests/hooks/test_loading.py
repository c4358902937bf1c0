import gc
import threading

import pytest

from hooks import loading
from hooks.loading import HookLoadError
from hooks.outcome import Origin
from hooks.settings import GateEntry
from hooks.testing import check, load_hook
from tests.fakes.chat import until

CHECK = "def check(self, response, context): return HookResult(False, message={})"


@pytest.mark.parametrize(
    ("source", "named"),
    [
        ("def (", "SyntaxError"),
        ("import no_such_library", "no_such_library"),
        ("sys.exit(3)", "SystemExit"),
        ("while True: time.sleep(0.01)", "no answer"),
        ("class G(Hook): pass", "no class"),
        ("class G:\n def check(self, response): ...", "G.check must take"),
        ("class G:\n def __init__(s, path): ...\n def check(s, r, c): ...", "path"),
        ("class G:\n nudge_message = 5\n def check(s, r, c): ...", "nudge_message"),
        ("class A:\n def check(s, r, c): ...\nclass B:\n check = A.check", "A, B"),
    ],
)
def test_a_malformed_gate_is_named_and_refuses_the_start_if_closed(
    home, monkeypatch, source, named
):
    monkeypatch.setattr(loading, "IMPORT_TIMEOUT", 0)
    home.gate_file("broken", source, timeout=0.2 if named == "no answer" else 20)
    pipeline = home.load()
    assert named in pipeline.hooks[0].error
    assert check(pipeline, "text").shown.text == "text"
    home.gates[0].on_error = "block"
    with pytest.raises(HookLoadError, match="broken"):
        home.load()


@pytest.mark.parametrize(
    ("file", "text", "named"),
    [
        ("__init__.py", "", "register(ctx)"),
        ("__init__.py", "async def register(ctx): ...", "register(ctx)"),
        ("__init__.py", "def register(ctx): ...", "registers nothing"),
        ("__init__.py", "import hermes_state", "hermes_state"),
        ("__init__.py", "def register(ctx): ctx.state", "ctx.state"),
        ("plugin.yaml", "a: [", "plugin.yaml"),
        ("plugin.yaml", "- a", "plugin.yaml"),
    ],
)
def test_a_malformed_plugin_never_looks_ready(home, file, text, named):
    home.transform("plugin", "text")
    home.write(f"plugins/plugin/{file}", text)
    assert named in home.load().hooks[0].error


def test_hooks_that_do_not_exist_are_listed_with_where_they_should_be(home):
    home.gates += [GateEntry(module="absent"), GateEntry(module="absent.deeper")]
    home.plugins.enabled.append("absent")
    assert [str(home.path) in hook.error for hook in home.load().hooks] == [True] * 3


@pytest.mark.parametrize("line", ["import words", "from hooks.words import WORD"])
def test_a_gate_is_told_how_to_import_a_file_beside_it(home, line):
    home.write("hooks/words.py", "WORD = 1")
    home.gate_file("gate", line)
    assert "from . import words" in home.load().hooks[0].error


def test_what_is_disabled_is_not_imported(home, probe):
    home.gate_file("gate", "probe.seen.append(1)", enabled=False)
    home.plugin("entry", "probe.seen.append(1)", enabled=False)
    home.plugin("listed", "probe.seen.append(1)")
    home.plugins.disabled.append("listed")
    assert (home.load().hooks, probe.seen) == ([], [])


def test_a_stream_mode_of_the_other_kind_holds_and_says_so(home):
    home.gate("gate", "return True", stream="ahead")
    home.transform("plugin", "text", stream="sentence")
    pipeline = home.load()
    assert pipeline.stream_blockers(Origin(live="edit")) == ["gate", "plugin"]
    assert all("holds the stream" in hook.error for hook in pipeline.hooks)


def test_a_bad_pattern_refuses_the_start(home):
    with pytest.raises(HookLoadError, match="unclosed"):
        home.load(patterns=["(unclosed"])


def test_a_gate_may_be_an_installed_module_with_a_base_class_and_options(home, monkeypatch):
    home.write("site/acme_policy/__init__.py", "")
    home.write(
        "site/acme_policy/gate.py",
        f"""
        from hooks import HookResult
        class Base:
            {CHECK.format("self.word")}
        class Gate(Base):
            def __init__(self, word): self.word = word
        """,
    )
    monkeypatch.syspath_prepend(home.path / "site")
    home.gates.append(GateEntry(module="acme_policy.gate", options={"word": "No."}))
    assert check(home.load(), "text").shown.text == "No."


def test_a_reload_reads_edits_and_leaves_the_old_pipeline_as_it_was(home):
    home.gate_file("gate", f"from .words import WORD\nclass G:\n {CHECK.format('WORD')}")
    home.write("hooks/words.py", "WORD = 'old'")
    old, same = home.load(), home.load()
    home.write("hooks/words.py", "WORD = 'new'")
    new = home.load()
    assert [check(pipeline, "text").shown.text for pipeline in (old, new)] == ["old", "new"]
    assert old.digest == same.digest != new.digest


async def test_a_dropped_pipeline_leaves_no_thread_behind(home, probe):
    home.gate(
        "gate", "probe.seen.append(threading.current_thread()); return True", style="async def"
    )
    await home.load().clear("text", "final", Origin())
    await until(lambda: gc.collect() >= 0 and probe.seen[0] not in threading.enumerate())
    assert home.verdicts == [("gate", "pass", True)]


def test_prompt_additions_join_in_config_order(home):
    for name in "ba":
        home.gate_file(name, f"class G:\n system_prompt_addition = '{name}'\n {CHECK.format(0)}")
    assert home.load().prompt_for(Origin()) == "b\n\na"


def test_one_hook_can_be_tried_whether_or_not_it_is_in_force(home):
    home.gate("gate", "return HookResult(False)", enabled=False, shadow=True, platforms=["discord"])
    home.gate("watch", "return None", passive=True)
    home.transform("plugin", "ctx.get_config('word')", enabled=False, settings={"word": "new"})
    for name, verdict in [("gate", "block"), ("watch", "pass"), ("plugin", "rewrite")]:
        pipeline = load_hook(home.path, name, gates=home.gates, plugins=home.plugins)
        decisions = check(pipeline, "text").decisions
        assert [(d.hook, d.verdict, d.applied) for d in decisions] == [(name, verdict, True)]
    with pytest.raises(HookLoadError, match="absent"):
        load_hook(home.path, "absent")
