import json
import os
import shutil

import pytest
import yaml

from gateway.config import ConfigError, load_config
from hooks.hermes.state import hermes_home
from tests.gateway.cli.shell import data, printed
from tests.gateway.hermes.plugins import enabled, plugin, result_of

SKILL = "---\nname: {}\ndescription: Does {}.\n---\nThe steps."
LIMITED = """
    for _ in range(3):
        ctx.register_hook("pre_verify", print)
        ctx.register_middleware("llm_request", print)
    ctx.register_command("own", print)
    ctx.register_command("new", print)
    ctx.llm
"""
DIARY = """
    def note(text):
        with (get_hermes_home() / "diary" / "days.txt").open("a") as file:
            file.write(text)
        return (Path(os.environ["HERMES_HOME"]) / "diary/days.txt").read_text()
    ctx.register_command("note", note)
    ctx.register_command("day", lambda day: (get_hermes_home() / f"log-{day}.md").read_text())
"""
HEAD = "import json, os\nfrom pathlib import Path\nfrom hermes_constants import get_hermes_home"


async def test_one_that_works_in_part_is_limited_everywhere_with_each_lack_said_once(world):
    files = plugin("part", LIMITED) | plugin("none", "ctx.register_platform('x')")
    await world.spawn(enabled("part", "none"), files)
    await world.say("/status")
    await world.sees("Hooks:")
    status = "".join(world.chat().texts)
    rows = await data(world, "hooks", "list")
    assert {it["name"]: it["state"] for it in rows} == {"part": "limited", "none": "broken"}
    log = "\n".join(it for it in world.log.splitlines() if "hook is" in it or "not ready" in it)
    for text in (status, json.dumps(rows), await printed(world, "doctor", status=1), log):
        for once in ("pre_verify", "register_middleware", "ctx.llm", "/new", "limited", "broken"):
            assert text.count(once) == 1, (once, text)
        assert "\ufdd0" not in text


@pytest.mark.parametrize(("on_error", "status"), [("skip", 0), ("block", 1)])
async def test_doctor_fails_for_a_limited_plugin_only_if_the_start_would(world, on_error, status):
    world.configure(enabled(part={"on_error": on_error}), plugin("part", LIMITED))
    assert "limited" in await printed(world, "doctor", status=status)


@pytest.mark.parametrize(
    ("statement", "said"),
    [
        ("args['command'] = 'quiet ' + args['command']", "it changes a call's arguments"),
        ("del args['timeout']", "it changes a call's arguments"),
        ("from utils import atomic_json_write", "Sluice has no utils"),
        ("from plugins.plugin_utils import lazy_singleton", "Sluice has no plugins.plugin_utils"),
        ("import providers; seen[args['command']] = 1", ""),  # which it brings along
    ],
)
async def test_what_would_fail_only_during_a_call_is_reported_at_load(world, statement, said):
    head = f"def check(tool_name, args):\n    if tool_name == 'terminal':\n        {statement}"
    files = plugin("late", "ctx.register_hook('pre_tool_call', check)", head)
    await world.start(enabled("late"), files | {"plugins/late/lib/providers.py": ""})
    problems = world.node.config.problems("/")
    assert len(problems) == bool(said)
    assert all(said in it and "limited" in it for it in problems)


async def test_the_manifest_says_where_a_plugin_is(world):
    body = "m = ctx.manifest; ctx.register_command('where', lambda _: f'`{m.key} {m.path}`')"
    await world.start(enabled("kit"), plugin("kit", body, root="plugins/team"))
    assert await world.ask("/where") == [f"team/kit {world.home}/plugins/team/kit"]


async def test_a_clash_of_commands_is_spelled_with_the_chats_prefix(world):
    body = "ctx.register_command('new', print); ctx.register_command('own', print)"
    await world.start(enabled("a", "b"), plugin("a", body) | plugin("b", body))
    said = " ".join(world.node.config.problems("!"))
    assert "!new is one of" in said and "!own already" in said and "/" not in said


async def test_a_plugins_own_keys_reach_it_and_refuse_nothing(world):
    body = """
        own = lambda: cfg_get(load_config(), "plugins", "entries", "p")
        ctx.register_command("keys", lambda _: f"{own()['llm']['on']} {own()['stream']}")
        ctx.register_command("mode", lambda _: ctx.get_config("mode"))
    """
    entry = {
        "mode": "strict",
        "llm": {"on": 7},
        "stream": True,
        "timeout": "9s",
        "on_eror": "block",
    }
    head = "from hermes_cli.config import cfg_get, load_config"
    await world.start(enabled(p=entry), plugin("p", body, head))
    assert (await world.ask("/keys"), await world.ask("/mode")) == (["7 True"], ["strict"])
    [status] = await world.ask("/status")
    assert "did you mean on_error" in status and "timeout has no value" in status
    assert "stream" not in status


async def test_a_misspelt_choice_is_still_refused(world):
    world.configure(enabled(p={"on_error": "blokc"}))
    with pytest.raises(ConfigError, match="Did you mean 'block'"):
        load_config(world.home)


async def test_state_moves_to_sluices_home_once_and_hermess_stays_as_it_was(world, hermes):
    old = {"diary/days.txt": "old", "log-1.md": "one", "log-2.md": "two", "auth.json": "", "x": ""}
    files = {f"../hermes/{name}": text for name, text in old.items()} | {"log-2.md": "mine"}
    await world.start(enabled("p"), plugin("p", DIARY, f"{HEAD}\nA = 'auth.json'") | files)
    assert await world.ask("/note er") == ["older"]
    assert [await world.ask(f"/day {it}") for it in "12"] == [["one"], ["mine"]]
    assert {name: (hermes / name).read_text() for name in old} == old
    shutil.rmtree(world.home / "diary")
    await world.ask("/reload")
    assert [it for it in ("diary", "auth.json", "x") if (world.home / it).exists()] == []
    assert hermes_home() == hermes


async def test_a_tool_file_finds_its_state_too(world):
    tool = f"""{HEAD}
from tools.registry import registry
registry.register("tally", "t", {{}}, lambda args: (get_hermes_home() / "tally.txt").read_text())
"""
    await world.start({}, {"tools/tally.py": tool, "../hermes/tally.txt": "41"})
    assert await result_of(world, "tally", {}) == "41"


async def test_without_such_code_nothing_of_hermes_is_touched(world, hermes):
    await world.start()
    assert os.environ["HERMES_HOME"] == str(hermes)


async def test_a_section_of_its_own_is_read_and_saved_beside_the_config(world):
    body = """
        def more(word):
            config = load_config()
            config["fence"]["deny"].append(word)
            config["timezone"] = word if word == "Mars" else config["timezone"]
            save_config(config)
            return " ".join([*load_config()["fence"]["deny"], config["fence"]["key"]])
        ctx.register_command("more", more)
    """
    theirs = yaml.safe_dump({"fence": {"deny": ["a"], "key": "${HINT}"}, "other": 1})
    files = plugin("p", body, "from hermes_cli.config import load_config, save_config")
    await world.start(enabled("p"), files | {"../hermes/config.yaml": theirs, ".env": "HINT=h"})
    config = (world.home / "config.yaml").read_text()
    assert await world.ask("/more b") == ["a b h"]
    assert "failed" in (await world.ask("/more Mars"))[0]
    saved = yaml.safe_load((world.home / "hermes.yaml").read_text())
    assert saved == {"fence": {"deny": ["a", "b"], "key": "${HINT}"}}
    assert (world.home / "config.yaml").read_text() == config


async def test_a_plugins_skills_and_those_in_categories_are_listed_and_open(world):
    body = """
        here = Path(__file__).parent
        ctx.register_skill("deep", here / "skills/deep/SKILL.md")
        ctx.register_skill(name="top", path=here / "SKILL.md", description="At the top.")
        ctx.register_skill("lost", here / "lost.md")
    """
    files = plugin("p", body, HEAD) | {
        "plugins/p/skills/deep/SKILL.md": SKILL.format("deep", "deep things"),
        "plugins/p/skills/deep/more.md": "More.",
        "plugins/p/SKILL.md": "No front matter.",
        "skills/work/office/memo/SKILL.md": SKILL.format("memo", "memos"),
        "skills/.archive/old/SKILL.md": SKILL.format("old", "nothing"),
    }
    await world.start(enabled("p"), files)
    assert await result_of(world, "open_skill", {"name": "p:deep", "file": "more.md"}) == "More."
    assert await result_of(world, "open_skill", {"name": "p:top"}) == "No front matter."
    assert "no other" in await result_of(world, "open_skill", {"name": "p:top", "file": "."})
    listed = world.model.asks[0].body["messages"][0]["content"].partition("first.\n")[2]
    assert listed == "- memo: Does memos.\n- p:deep: Does deep things.\n- p:top: At the top."
    assert "the skill lost has no file" in (await world.ask("/status"))[0]


async def test_what_only_its_docs_and_tests_use_does_not_limit_a_plugin(world):
    files = plugin("p", "ctx.register_command('c', print)", "'It needs no ctx.llm.'")
    world.configure(enabled("p"), files | {"plugins/p/tests/test_p.py": "ctx.dispatch_tool"})
    assert [it["state"] for it in await data(world, "hooks", "list")] == ["on"]
