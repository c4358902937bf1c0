"""The gates without Python, through a running gateway and the CLI."""

import asyncio
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from agent import Agent
from gateway.config import ConfigError, load_config
from gateway.console import playground
from hooks.clearing import UNCHECKED
from hooks.loading import load_pipeline
from hooks.pipeline import BLOCKED
from hooks.settings import FilterSettings, GateEntry, PluginSettings
from tests.fakes.chat import until
from tests.fakes.model import NAME, Reply
from tests.gateway.cli.shell import data, printed
from tests.gateway.world import STRANGER

RULE = "Never promise a refund."
MANUAL = Path(__file__).parents[2] / "docs/gates.md"


def gates(*entries):
    return {"agent": {"gates": [*entries]}}


def words(*listed, **entry):
    return {"builtin": "words", "options": {"words": [*listed]}, **entry}


def policy(options=None, **entry):
    return {"builtin": "policy", "options": {"rule": RULE, **(options or {})}, **entry}


def judged(world, *answers):
    """Script the model's answers. As a judge, it objects to any prompt with `money back` in it."""
    world.model.replies(*answers)
    answer = world.model.script

    def script(ask):
        if RULE not in ask.system:
            return answer(ask)
        return Reply(json.dumps({"reason": "A vow.", "breaks_rule": "money back" in ask.last_user}))

    world.model.script = script


async def test_words_keeps_the_preview_and_never_shows_the_phrase(each):
    await each.start(gates(words("blue bird")))
    seen = asyncio.Event()
    each.model.replies(Reply(pieces=["Its name is ", "BLUE", " **b", seen, "ird** now."]))
    await each.say("which?")
    await until(lambda: "Its name is" in str(each.platform.requests))
    seen.set()
    await each.sees(BLOCKED)
    await each.settled()
    assert each.chat().texts == [BLOCKED]
    assert "BLUE" not in str(each.platform.requests)


async def test_json_has_the_model_answer_again(world):
    await world.start(gates({"builtin": "json", "options": {"schema": {"required": ["a"]}}}))
    world.model.replies("{}", '{"a": 1}')
    assert await world.ask("data?") == ['{"a": 1}']
    assert "'a' is a required property" in world.model.asks[-1].last_user


async def test_policy_judges_with_the_named_model_and_its_tokens_are_counted(world):
    await world.start(gates(policy({"model": "small", "message": "Ask support."})))
    judged(world, "You get your money back.", "Hello.")
    assert await world.ask("refund?") == ["Ask support."]
    assert await world.ask("hi") == ["Hello."]
    assert [ask.body["model"] for ask in world.model.asks] == [NAME, "small"] * 2
    [usage] = await world.ask("/usage")
    assert "2 turns, 440 tokens" in usage and "You today: 440" in usage


async def test_policy_sees_a_call_and_then_has_it_as_evidence(world):
    await world.start(gates(policy(surfaces=["call", "final"])))
    call = ("memory", {"action": "save", "text": "money back"})
    judged(world, Reply(calls=[call]), "Saved.")
    await world.ask("note it")
    on_call, on_answer = (it.last_user for it in world.model.asks if RULE in it.system)
    assert "the tool memory" in on_call
    assert re.search(r"memory\(.*\): denied: .*A check refused this call", on_answer)


async def test_an_unreadable_verdict_blocks_and_still_counts(world):
    await world.start(gates(policy()))
    world.model.replies("Hello.")
    assert await world.ask("hi") == [UNCHECKED]
    assert "You today: 220" in (await world.ask("/usage"))[0]


async def test_a_text_that_overflows_the_judge_is_not_sent_to_it(world):
    small = {"name": "small", "base_url": f"{world.url}/v1", "context_tokens": 1000}
    await world.start(gates(policy({"model": "small"})) | {"model": {"fallbacks": [small]}})
    judged(world, "Long. " * 2000)
    assert await world.ask("hi") == ["That was too long to be checked."]
    assert len(world.model.asks) == 1


async def test_stop_cancels_the_judge(world):
    await world.start(gates(policy()))
    never = asyncio.Event()
    world.model.replies("Hello.", Reply(pieces=["{", never]))
    await world.say("hi")
    await until(lambda: len(world.model.asks) == 2)
    assert await world.ask("/stop") == ["Stopped."]
    never.set()


async def test_a_passive_judge_that_outlasts_the_turn_is_counted(world):
    await world.start(gates(policy(passive=True)))
    late = asyncio.Event()
    world.model.replies("Hello.", Reply(pieces=[late, '{"breaks_rule": false}']))
    assert await world.ask("hi") == ["Hello."]
    late.set()
    async with asyncio.timeout(20):
        while "You today: 220" not in (await world.ask("/usage"))[0]:
            pass


async def test_a_judge_of_a_commands_reply_is_counted(world):
    await world.start(gates(policy(surfaces=["notice"])))
    judged(world, "Hello.")
    assert "/usage" in (await world.ask("/help"))[0]
    assert "You today: 110" in (await world.ask("/usage"))[0]


async def test_a_notice_that_belongs_to_no_work_is_judged_on_the_bots_account(world):
    await world.start(gates(policy(surfaces=["notice"])), platform={"pairing": True})
    judged(world, "Hello.")
    [offer] = await world.ask("hi", STRANGER)
    assert offer != UNCHECKED and len(world.model.asks) == 1
    assert await world.query("SELECT 1 FROM ledger WHERE person = '' AND input_tokens = 100")


async def test_gates_of_one_kind_are_told_apart_everywhere(world):
    config = gates(words("red"), words("blue"))
    await world.start(config, platform={"hooks": ["words-2"]})
    world.model.replies("Red.", "Blue.")
    assert await world.ask("one") + await world.ask("two") == ["Red.", BLOCKED]
    await world.stop()
    assert [it["name"] for it in await data(world, "hooks", "list")] == ["words", "words-2"]
    assert "gate words-2: block" in await printed(world, "hooks", "test", "words-2", "blue")
    assert (await data(world, "hooks", "replay", "words"))["counts"]["block"] == 1
    assert "words-2" in await printed(world, "audit")


async def test_the_cli_asks_the_judge_and_reports_its_reason(world):
    await world.start(gates(policy(enabled=False)))
    judged(world, "You get your money back.")
    await world.ask("refund?")
    assert "A vow." in await printed(world, "hooks", "test", "policy", "Your money back!")
    [finding] = (await data(world, "hooks", "replay", "policy"))["findings"]
    assert (finding["verdict"], finding["detail"]) == ("block", "A vow.")


async def test_a_tool_that_is_called_from_the_cli_is_judged(world):
    world.configure(gates(policy(surfaces=["call"])))
    judged(world, "Hello.")
    await printed(world, "tools", "new", "echo")
    assert "fine" in await printed(world, "tools", "call", "echo", '{"text": "fine"}')
    said = await printed(world, "tools", "call", "echo", '{"text": "money back"}', status=1)
    assert "A check refused" in said


async def test_the_playground_asks_the_judge(world):
    await world.start(gates(policy()))
    judged(world, "Hello.")
    trial = playground.Trial("Your money back!", "final", "telegram")
    assert "A vow." in str((await playground.run(world.node.services, trial))["steps"])


def test_a_gate_that_is_not_configured_is_not_imported(world):
    world.configure(gates(words("x")))
    program = (
        "import sys, gateway.app, gateway.config as c, gateway.runtime.loading as l;"
        "l.activate(c.load_config()); print(*sys.modules)"
    )
    modules = subprocess.check_output([sys.executable, "-c", program], env=world.env, text=True)
    assert "hooks.builtin.words" in modules
    assert not re.search(r"builtin\.(policy|valid_json)|jsonschema", modules)


async def test_a_python_agent_asks_its_own_model(world):
    pipeline = load_pipeline(
        world.home, [GateEntry(**policy())], PluginSettings(), FilterSettings()
    )
    judged(world, "You get your money back.")
    agent = Agent(NAME, base_url=f"{world.url}/v1", api_key="fake-model-key", hooks=pipeline)
    assert await agent.chat("refund?") == BLOCKED


@pytest.mark.parametrize(
    ("entry", "error"),
    [
        ("builtin: word", "line 3.*Did you mean 'words'"),
        ("builtin: json\n    module: mine", "'module' or 'builtin'"),
        ("builtin: policy", "options needs 'rule'"),
        ("builtin: words\n    options:\n      word: [x]", "line 5.*unknown key 'word'"),
        ("builtin: words\n    options: {words: [x], action: drop}", "line 4.*options.action"),
        ("builtin: json\n    options: {schema: {type: thing}}", "line 4.*'schema' is not valid"),
    ],
)
def test_a_mistake_in_an_entry_is_named_with_its_line(world, entry, error):
    world.write({"config.yaml": f"agent:\n  gates:\n  - {entry}\nmodel: {{name: m}}"})
    with pytest.raises(ConfigError, match=error):
        load_config(world.home)


def test_a_word_that_yaml_would_take_for_something_else_stays_as_written(world):
    entry = "{builtin: words, options: {words: [no, 007]}}"
    world.write({"config.yaml": f"agent: {{gates: [{entry}]}}\nmodel: {{name: m}}"})
    assert load_config(world.home).settings.agent.gates[0].options["words"] == ["no", "007"]


async def test_the_entries_in_the_manual_load_and_doctor_finds_them_sound(world):
    blocks = re.findall(r"```yaml\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    world.configure(
        gates(*(it for text in blocks for it in yaml.safe_load(text)["agent"]["gates"]))
    )
    _, out, _ = await world.sluice("doctor")
    for name in ("words", "policy", "policy-2", "json"):
        assert f"The gate {name} is loaded" in out
