"""The manual's links, settings and commands are real. Its programs run beside their subjects."""

import os
import re
import shlex
from pathlib import Path
from unittest import mock

import click
import pytest
import yaml

from gateway.cli import main
from gateway.config import load_config
from tests.fakes.model import Reply

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", page.read_text())


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.+)", page.read_text())
    return {re.sub(r"[^\w -]", "", it).lower().replace(" ", "-") for it in headings}


@each_page
def test_links_lead_somewhere(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text())
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in anchors(target), f"{path}#{anchor}"


CONFIGS = [
    pytest.param(block, id=page.name)
    for page in PAGES
    for block in blocks(page, "yaml")
    if not re.match(r"# (?!config\.yaml)", block)
]


@pytest.mark.parametrize("block", CONFIGS)
def test_config_examples_load(block, tmp_path):
    (tmp_path / "config.yaml").write_text(block)
    variables = dict.fromkeys(re.findall(r"\$\{(\w+)", block), "a-value-for-this-test")
    with mock.patch.dict(os.environ, variables, clear=True):
        assert load_config(tmp_path).home == tmp_path


@each_page
def test_the_subcommands_and_flags_that_a_page_uses_exist(page):
    for line in re.findall(r"(?m)(?:^|`|bin/)sluice ([a-z][^`#\n]*)", page.read_text()):
        command, words = main, shlex.split(re.sub(r"[\[\]]", "", line))
        while isinstance(command, click.Group) and words and words[0].isalpha():
            command = command.get_command(click.Context(command), words.pop(0))
            assert command, line
        options = {option for param in command.params for option in param.opts} | {"--help"}
        assert {word for word in words if word.startswith("--")} <= options, line


async def test_the_gate_in_the_readme_works_as_it_says(world):
    [gate], [config] = blocks(ROOT / "README.md", "python"), blocks(ROOT / "README.md", "yaml")
    await world.start(yaml.safe_load(config), {"hooks/codename.py": gate})
    world.model.replies(Reply("It is BLUE**BIRD**."))
    assert await world.ask("which project?") == ["I can't say."]
    status, out, _ = await world.sluice("hooks", "test", "codename", "It is BLUE**BIRD**.")
    assert status == 0
    assert "block" in out


async def test_the_first_hook_meets_its_cases_and_nudges_in_a_chat(world):
    page = ROOT / "docs/first-hook.md"
    [gate], (cases, config) = blocks(page, "python"), blocks(page, "yaml")
    enforced = yaml.safe_load(config.replace("shadow: true", "shadow: false"))
    await world.start(enforced, {"hooks/honest.py": gate, "cases.yaml": cases})
    replay = ("hooks", "replay", "honest", "--cases", str(world.home / "cases.yaml"))
    assert (await world.sluice(*replay))[0] == 0
    world.model.replies("I have cancelled it.", "I cannot cancel it.")
    assert await world.ask("cancel it") == ["I cannot cancel it."]
