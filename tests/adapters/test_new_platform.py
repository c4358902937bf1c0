"""A package that only describes itself gets a config section, variables, setup and pairing."""

import os
import re
import secrets
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from gateway.cli import running
from gateway.config import ConfigError, load_config
from gateway.inbound.intake import RouteIntake
from tests.fakes.chat import until
from tests.fakes.pigeon import ANN, BOB, ROOM
from tests.gateway.chatting import blocking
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


async def test_a_script_reaches_a_person_and_a_chat_whose_ids_hold_colons(world):
    await world.start(platform={"allowed_users": [ANN], "allowed_chats": [ROOM]})
    for to in (ANN, ROOM):
        await printed(world, "send", f"pigeon:{to}", "Built.")
        await world.sees("Built.", to)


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


async def test_setup_keeps_a_later_setting_on_enter_and_saves_none_without_it(world):
    world.configure(platform={"app_token": "", "allowed_users": [ANN]})
    before = (world.home / "config.yaml").read_text()
    assert "needs its app token" in await printed(
        world, "setup", "pigeon", stdin="https://a.example\n\n\n"
    )
    assert (world.home / "config.yaml").read_text() == before
    await printed(world, "setup", "pigeon", stdin="https://a.example\n\nan-app-token\n")
    section = load_config(world.home).settings.platforms["pigeon"]
    assert (section.token, section.app_token) == ("pigeon-post", "an-app-token")
    assert "choose from telegram, discord" in await refusal(world, "setup", "dove")


async def test_setup_offers_several_settings_only_to_whoever_has_no_bot(world, tmp_path):
    os.environ["HERMES_HOME"] = str(tmp_path / "absent")
    unconnected = {"token": "", "allowed_users": []}
    world.configure(platform=unconnected)
    assert "Ask at the loft." in await printed(world, "setup", stdin="\n" * 9)
    telegram = {"token": "1:a", "base_url": world.url, "allowed_users": [1]}
    world.configure({"platforms": {"telegram": telegram}}, platform=unconnected)
    output = await printed(world, "setup", stdin="\ny\n\n\n")
    assert "Ask at the loft." not in output and re.search("connects another: .*pigeon", output)


async def test_without_a_bot_each_platform_is_named_and_so_is_what_one_lacks(world):
    config = load(world, "token: a-token-for-a-tool")
    assert not running.has_platform(config)
    notice, lacks = running.no_bot_notice(config), "lacks base_url (PIGEON_BASE_URL) and app_token"
    assert "or PIGEON_BASE_URL with PIGEON_BOT_TOKEN with PIGEON_APP_TOKEN" in notice
    assert lacks in notice
    world.configure(platform={"base_url": "", "app_token": "", "allowed_users": []})
    assert lacks in await printed(world, "doctor")


async def test_doctor_misses_no_preview_where_there_never_is_one(world):
    world.configure(*blocking("BLUEBIRD"), platform={"allowed_users": [ANN]})
    output = await printed(world, "doctor")
    assert "is loaded" in output and "live preview" not in output


async def test_an_adapter_learns_each_users_role_and_has_a_private_folder(world):
    await world.start(platform={"allowed_users": [ANN]})
    for user, role in ((BOB, "owner"), ("@eve:example.org", "guest")):
        await world.query(
            "INSERT INTO paired VALUES (?, '', ?) RETURNING id", f"pigeon:{user}", role
        )
    intake, users = RouteIntake(world.node.services, "pigeon"), (ANN, BOB, "@eve:example.org", "U1")
    assert [await intake.role_of(user) for user in users] == ["owner", "owner", "guest", None]
    assert not (world.home / "platforms").exists()
    folder = world.node.services.adapters["pigeon"].state_folder()
    assert (folder, folder.stat().st_mode & 0o777) == (world.home / "platforms/pigeon", 0o700)


def test_make_installs_the_extra_of_each_connected_platform(tmp_path):
    makefile = (Path(__file__).parents[2] / "Makefile").read_text()
    program = re.search(r"(?s)define NEEDED_EXTRAS\n(.*?)endef", makefile)[1]
    extras = "[project.optional-dependencies]\ndiscord = []\nmcp = []\ntelegram = []"
    (tmp_path / "pyproject.toml").write_text(extras)
    env = os.environ | {"SLUICE_HOME": str(tmp_path), "SLUICE_MODEL": "m", "DISCORD_BOT_TOKEN": "a"}
    assert (
        subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, env=env)
        == b"discord\n"
    )
