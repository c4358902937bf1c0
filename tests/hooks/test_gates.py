import threading

import pytest

from hooks.outcome import Origin
from hooks.pipeline import BLOCKED, Pipeline
from tests.fakes.chat import until

ORIGIN = Origin(session_id="s", platform="telegram", model="m", user_message="hi", segments=("a",))
BLOCK = 'return HookResult(False, message="No.")'
RECORD = "probe.seen.append(response); return True"


async def test_a_turn_without_hooks_records_nothing():
    pipeline, recorded = Pipeline(), []
    pipeline.on_decisions = lambda *args: recorded.append(args)
    outcome = await pipeline.clear("Hello.", "final", ORIGIN)
    assert (outcome.shown.text, outcome.history, recorded) == ("Hello.", "Hello.", [])


@pytest.mark.parametrize("style", ["def", "async def"])
async def test_the_first_block_replaces_the_response_and_ends_the_gates(home, probe, style):
    home.gate("first", "return True", style=style)
    home.gate("second", BLOCK, style=style)
    home.gate("third", RECORD, style=style)
    outcome = await home.load().clear("Yes.", "final", ORIGIN, may_nudge=True)
    assert (outcome.shown.text, outcome.history, outcome.nudge) == ("No.", "No.", None)
    assert home.verdicts == [("first", "pass", True), ("second", "block", True)]
    assert probe.seen == []


async def test_a_block_without_a_message_still_answers(home):
    home.gate("gate", "return HookResult(False, message=' ')")
    assert (await home.load().clear("Yes.", "final", ORIGIN)).shown.text == BLOCKED


async def test_false_is_a_nudge_with_the_gates_own_hint(home):
    home.gate_file("gate", "class G:\n nudge_message = 'Again.'\n def check(s, r, c): return False")
    outcome = await home.load().clear("Draft.", "final", ORIGIN, may_nudge=True)
    assert (outcome.shown, outcome.history, outcome.nudge) == (None, "", "Again.")


@pytest.mark.parametrize(("on_spent", "shown"), [("deliver", "No."), ("block", BLOCKED)])
async def test_a_spent_nudge_leaves_the_text_to_later_gates_or_refuses_it(home, on_spent, shown):
    home.gate("nudger", "return False", on_spent=on_spent)
    home.gate("later", BLOCK)
    outcome = await home.load().clear("Draft.", "final", ORIGIN)
    assert (outcome.shown.text, outcome.nudge) == (shown, None)


@pytest.mark.parametrize("surface", ["commentary", "status", "progress"])
async def test_interim_text_is_withheld_by_a_block_and_passed_by_a_nudge(home, surface):
    home.gate("nudger", "return False", on_spent="block")
    home.gate("blocker", "return HookResult('bad' not in response, message='No.')")
    pipeline = home.load()
    assert (await pipeline.clear("good", surface, ORIGIN, may_nudge=True)).shown.text == "good"
    withheld = await pipeline.clear("bad", surface, ORIGIN)
    assert (withheld.shown, withheld.history) == (None, "")


async def test_a_gate_changes_its_context_for_nobody_else(home, probe):
    vandal = "context['segments'].clear(); context['options']['a'].clear(); context.clear()"
    home.gate("vandal", f"{vandal}; return True", options={"a": [1]})
    home.gate("reader", "probe.seen.append(dict(context)); return True")
    await home.load().clear("BLUE**BIRD**", "final", ORIGIN)
    assert home.gates[0].options == {"a": [1]}
    assert probe.seen == [
        {
            "user_message": "hi",
            "surface": "final",
            "platform": "telegram",
            "model": "m",
            "session_id": "s",
            "sender": "",
            "chat": "",
            "role": "",
            "attempt": 1,
            "segments": ["a"],
            "tool_calls": [],
            "partial": False,
            "verdict": None,
            "options": {},
            "visible_text": "BLUEBIRD",
        }
    ]


@pytest.mark.parametrize(
    "read",
    [
        "context['visible_text']",
        "context.get('visible_text')",
        "context.pop('visible_text')",
        "{**context}",
        "context.copy()",
        "context",
        "list(context.values())",
        "copy.deepcopy(context)",
        "json.dumps(context)",
    ],
)
async def test_visible_text_is_there_however_the_context_is_read(home, probe, read):
    home.gate("gate", f"import copy, json; probe.seen.append(str({read})); return True")
    await home.load().clear("BLUE**BIRD**", "final", ORIGIN)
    assert "BLUEBIRD" in probe.seen[0]


async def test_a_shadow_is_recorded_and_not_applied(home):
    home.gate("blocks", BLOCK, shadow=True)
    home.gate("breaks", "1 / 0", shadow=True, on_error="block")
    assert (await home.load().clear("Yes.", "final", ORIGIN)).shown.text == "Yes."
    assert home.verdicts == [("blocks", "block", False), ("breaks", "error", False)]


async def test_a_passive_gate_sees_outcomes_in_order_and_delays_nothing(home, probe, secret):
    probe.go = threading.Event()
    body = "probe.go.wait(); probe.seen.append((response, context['verdict']))"
    home.gate("watch", body, passive=True, timeout=60)
    home.gate("gate", "return HookResult(response != 'bad', message='No.')")
    pipeline = home.load()
    for text in ("good", "bad", secret):
        await pipeline.clear(text, "final", ORIGIN)
    probe.go.set()
    await until(lambda: home.verdicts.count(("watch", "pass", False)) == 3)
    redacted = pipeline.filters.redact(secret)
    assert probe.seen == [("good", "pass"), ("No.", "block"), (redacted, "redact")]


async def test_gates_see_sluices_own_words_only_when_they_ask(home, probe):
    home.gate("default", RECORD)
    pipeline = home.load()
    assert (await pipeline.clear_notice("Done.", ORIGIN)).text == "Done."
    assert (await pipeline.clear_progress("web_search", ORIGIN)).text == "web_search"
    assert (await pipeline.clear("Done.", "notice", ORIGIN)).shown.text == "Done."
    assert probe.seen == []
    home.gate("named", BLOCK, surfaces=["notice", "progress"])
    pipeline = home.load()
    assert (await pipeline.clear_notice("Done.", ORIGIN)).text == "No."
    assert (await pipeline.clear_progress("web_search", ORIGIN)).text == "No."
    assert (await pipeline.clear("Yes.", "final", ORIGIN)).shown.text == "Yes."


@pytest.mark.parametrize(
    ("origin", "applies"),
    [
        (Origin(platform="discord"), True),
        (Origin(platform="telegram"), False),
        (Origin(platform="discord", hooks=frozenset({"file"})), True),
        (Origin(platform="discord", hooks=frozenset({"named"})), True),
        (Origin(platform="discord", hooks=frozenset()), False),
    ],
)
async def test_a_gate_and_its_prompt_apply_only_where_they_are_set(home, origin, applies):
    source = """
        class G:
            module_name, system_prompt_addition = "named", "Be brief."
            def check(self, response, context): return HookResult(False)
    """
    home.gate_file("file", source, platforms=["discord"])
    pipeline = home.load()
    assert ((await pipeline.clear("Yes.", "final", origin)).shown.text == BLOCKED) == applies
    assert pipeline.prompt_for(origin) == ("Be brief." if applies else "")
    assert pipeline.stream_blockers(origin) == (["named"] if applies else [])


async def test_prompts_and_files_skip_transforms_but_not_gates_or_filters(home, secret):
    home.transform("shout", "text.upper()")
    home.gate("gate", "return HookResult('bad' not in response)")
    pipeline = home.load()
    assert (await pipeline.clear_verbatim("ls -l", ORIGIN)).text == "ls -l"
    assert await pipeline.clear_verbatim("bad", ORIGIN) is None
    assert await pipeline.clear_verbatim(f"echo {secret}", ORIGIN) is None
    assert await pipeline.clear_file("bad", ORIGIN) is None
    file = await pipeline.clear_file(f"key {secret}", ORIGIN)
    assert file.text == pipeline.filters.redact(f"key {secret}") != f"key {secret}"


@pytest.mark.parametrize(
    "body",
    [
        "return True",
        "return HookResult(False, 'block', response)",
        "return HookResult(False, 'nudge', response)",
        "raise ValueError(response)",
        "sys.exit(response)",
        "return response",
    ],
)
async def test_no_hook_gets_a_secret_into_the_outcome_or_the_log(home, secret, capsys, body):
    home.transform("echo", "text + '!'")
    home.gate("gate", body)
    outcome = await home.load().clear(f"Use {secret}", "final", ORIGIN, may_nudge=True)
    assert len(outcome.decisions) >= 2
    assert secret not in f"{outcome} {home.decisions} {capsys.readouterr()}"
