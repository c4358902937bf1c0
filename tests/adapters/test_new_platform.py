"""A package that only describes itself gets a config section, variables, setup and pairing."""

import os
import re
import secrets

import pytest
import yaml

from gateway.config import ConfigError, load_config
from tests.fakes.chat import until
from tests.fakes.pigeon import ANN, BOB, ROOM
from tests.gateway.cli.shell import printed, refusal


@pytest.fixture
def world(pigeon_world):
    return pigeon_world


def load(world, section):
    world.write({"config.yaml": f"platforms:\n  pigeon:\n    {section}"})
    return load_config(world.home)


async def test_its_variables_set_its_section_and_its_secrets_are_known(world):
    bot, app = secrets.token_hex(4), secrets.token_hex(4)
    os.environ.update(PIGEON_BOT_TOKEN=bot, PIGEON_ALLOWED_USERS=f"{ANN}, {BOB}")
    config = load(world, f"app_token: {app}\n    base_url: ${{PIGEON_BASE_URL}}")
    section = config.settings.platforms["pigeon"]
    assert (section.token, section.allowed_users) == (bot, [ANN, BOB])
    assert {bot, app} <= config.credentials
    assert not {ANN, BOB} & config.credentials


@pytest.mark.parametrize(
    ("section", "cause"),
    [
        ("allowed_users: [1234]", "allowed_users takes user ids such as @ann:example.org"),
        (f"free_chats: ['{ANN}']", "free_chats takes room ids"),
        ("chats: {loft: {}}", "chats takes room ids"),
        (f"allowed_users: [{ANN}]", "starts with '@' in quotes"),
        (f"chats: {{{ROOM} : {{}}}}", "quote a key or value that starts with '!'"),
        ("sytem_prompt: Hello.", "Did you mean 'system_prompt'"),
    ],
)
async def test_a_mistake_is_explained_in_the_platforms_own_terms(world, section, cause):
    with pytest.raises(ConfigError, match=f"line 3: .*{re.escape(cause)}"):
        load(world, section)


async def test_text_ids_grant_access_and_choose_a_chats_profile(world):
    chats = {ROOM: {"system_prompt": "In the loft."}}
    section = {"allowed_users": [ANN], "allowed_chats": [ROOM], "system_prompt": "Anywhere."}
    await world.start(platform=section | {"chats": chats})
    world.model.replies("One.", "Two.")
    assert await world.ask("hello", ANN) == ["One."]
    assert await world.ask("hello", BOB, chat=ROOM) == ["Two."]
    assert [ask.system for ask in world.model.asks] == ["Anywhere.", "In the loft."]


async def test_an_id_with_a_colon_is_paired_and_revoked(world):
    await world.start(platform={"allowed_users": [BOB]})
    await world.say("hello", ANN)
    code = await until(lambda: re.search(r"`(\w{8})`", world.chat(ANN).text))
    assert f"pigeon:{ANN}" in await printed(world, "pairing", "approve", code[1])
    world.model.replies("Welcome.")
    assert await world.ask("hello", ANN) == ["Welcome."]
    assert "is not in" in await refusal(world, "pairing", "revoke", "example.org")
    assert f"Revoked pigeon:{ANN}" in await printed(world, "pairing", "revoke", ANN)


async def test_setup_asks_for_what_it_declares(world, tmp_path):
    os.environ["HERMES_HOME"] = str(tmp_path / "absent")
    world.configure(platform={"token": "", "app_token": "", "allowed_users": []})
    bot, app = secrets.token_hex(8), secrets.token_hex(8)
    lines = ["https://loft.example", bot, app, "ann", f"{ANN} {BOB}"]
    output = await printed(world, "setup", "pigeon", stdin="".join(f"{line}\n" for line in lines))
    assert "Ask at the loft." in output and "takes user ids such as" in output
    assert yaml.safe_load((world.home / "config.yaml").read_text())["platforms"]["pigeon"] == {
        "base_url": "https://loft.example",
        "token": "${PIGEON_BOT_TOKEN}",
        "app_token": "${PIGEON_APP_TOKEN}",
        "allowed_users": [ANN, BOB],
    }
    section = load_config(world.home).settings.platforms["pigeon"]
    assert (section.token, section.app_token) == (bot, app)
