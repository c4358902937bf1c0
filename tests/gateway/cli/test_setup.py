"""Every address is a fake's: each config names a `base_url` for the model and for both bots."""

import asyncio
import io
import os

import pexpect
import pytest
import yaml

from gateway.config import load_config
from tests.fakes.model import NAME, Reply
from tests.gateway.cli.shell import KEY, TOOL, files, printed, sluice
from tests.gateway.world import OWNER, PLATFORMS, SLUICE, STRANGER

pytestmark = pytest.mark.usefixtures("bare_environment")


@pytest.fixture
async def blank(make_world):
    return await unconfigured(make_world, "telegram")


async def unconfigured(make_world, name, model=True):
    world = await make_world(name)
    url = world.platform.settings(world.url)["base_url"]
    config = {"platforms": {it: {"base_url": url} for it in PLATFORMS}, "http": {"port": 0}}
    config |= {"model": {"base_url": f"{world.url}/v1"}} if model else {}
    world.write({"config.yaml": f"# Mine\n{yaml.safe_dump(config)}"})
    return world


async def answering(world, *lines, status=0):
    return await printed(world, "setup", stdin="".join(f"{it}\n" for it in lines), status=status)


class Terminal:
    def __init__(self, world):
        self.child = pexpect.spawn(SLUICE, ["setup"], env=world.env, encoding="utf-8", timeout=60)
        self.child.logfile_read = self.screen = io.StringIO()
        self.child.delaybeforesend = None

    async def sees(self, text):
        await asyncio.to_thread(self.child.expect_exact, text)

    async def answer(self, question, line):
        await self.sees(question)
        self.child.sendline(line)

    async def status(self):
        await self.sees(pexpect.EOF)
        return await asyncio.to_thread(self.child.wait)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.child.close(force=True)


@pytest.mark.parametrize("name", PLATFORMS)
async def test_a_terminal_leads_from_nothing_to_an_answer_to_the_first_message(make_world, name):
    world = await unconfigured(make_world, name)
    world.model.script = lambda ask: Reply(f"You said {ask.last_user}")
    with Terminal(world) as terminal:
        await terminal.answer("Provider", "")
        await terminal.answer("Base URL", "")
        await terminal.answer("Model name", NAME)
        await terminal.answer("API key", KEY)
        if name == "discord":
            await terminal.answer("Telegram bot token", "")
        await terminal.answer(f"{name.title()} bot token", world.platform.token)
        for user, is_me in ((STRANGER, "n"), (OWNER, "y")):
            await terminal.sees("Send the bot a message now")
            await world.say(f"hello from {user}", user)
            await terminal.answer(f"'User{user}', id {user}. Is that you?", is_me)
        if name == "telegram":
            await terminal.answer("Discord bot token", "")
        await terminal.answer("Your time zone", "")
        assert await terminal.status() == 0
    screen = terminal.screen.getvalue()
    assert "sluice run" in screen
    assert ("https://discord.com/oauth2/authorize?client_id=8000" in screen) == (name == "discord")
    config = (world.home / "config.yaml").read_text()
    assert not any(it in screen + config for it in (KEY, world.platform.token))
    assert config.startswith("# Mine\n")
    assert "guard: ask" in config
    assert (world.home / ".env").stat().st_mode & 0o777 == 0o600

    await world.start()
    await world.sees(f"hello from {OWNER}")
    await world.settled()
    assert len(world.chat().texts) == 1
    assert "You said" not in world.chat(STRANGER).text
    assert [it.headers["Authorization"] for it in world.model.asks] == [f"Bearer {KEY}"] * 2


async def test_ctrl_c_keeps_the_steps_before_it_and_an_id_can_be_typed_while_it_listens(blank):
    blank.configure(platform={"token": "", "allowed_users": []})
    with Terminal(blank) as terminal:
        await terminal.answer("Keep this?", "")
        await terminal.answer("Telegram bot token", blank.platform.token)
        await terminal.sees("Connecting")
        terminal.child.sendintr()
        assert await terminal.status() == 1
    assert "Traceback" not in terminal.screen.getvalue()
    with Terminal(blank) as terminal:
        await terminal.answer("Keep this?", "")
        await terminal.answer("Keep this?", "")
        await terminal.answer("Connecting", "@me")
        await terminal.answer("not names", "55 -100123")
        await terminal.answer("a group's id", "55, 66")
        await terminal.answer("Discord bot token", "")
        await terminal.answer("Your time zone", "")
        assert await terminal.status() == 0
    assert load_config(blank.home).settings.platforms["telegram"].allowed_users == ["55", "66"]


async def test_beside_a_running_gateway_it_takes_no_messages(world):
    await world.start(platform={"allowed_users": []})
    with Terminal(world) as terminal:
        await terminal.answer("Keep this?", "")
        await terminal.answer("Keep this?", "")
        await terminal.answer("Your user id", str(OWNER))
        await terminal.answer("Discord bot token", "")
        await terminal.answer("Your time zone", "")
        assert await terminal.status() == 0
    assert "Connecting" not in terminal.screen.getvalue()


async def test_a_second_run_changes_no_byte(world):
    world.configure(files={".env": "# mine\nA = 'b'\n"})
    before = files(world)
    assert "answers" in await answering(world, "", "", "")
    assert files(world) == before


async def test_the_machines_zone_is_offered_until_one_is_chosen(world, monkeypatch):
    def zone():
        return load_config(world.home).settings.schedules.timezone

    world.configure()
    monkeypatch.setattr("tzlocal.get_localzone_name", lambda: "Asia/Tokyo")
    assert "The time zone stays UTC" in await answering(world, "", "", "")
    assert zone() == "UTC"
    await answering(world, "", "", "", "")
    assert zone() == "Asia/Tokyo"
    assert "Did you mean Europe/Oslo" in await answering(world, "", "", "", "Osllo", "utc")
    assert "[UTC]" in await answering(world, "", "", "", "")
    assert zone() == "UTC"


async def test_what_fails_can_be_retried_changed_or_skipped(blank):
    blank.model.replies(Reply(status=401), Reply(status=401), "OK")
    model = ["", "not a url", "", NAME, "wrong-key", "retry", "change", "", "", "", KEY]
    output = await answering(blank, *model, "with a space", "1:wrong", "skip", "")
    assert output.count("refused the API key") == 2
    assert all(it in output for it in ("takes a URL", "has a space", "refuses the token"))
    assert (blank.home / ".env").read_text() == f"MODEL_API_KEY={KEY}\n"
    assert load_config(blank.home).settings.model.name == NAME


async def test_a_new_server_does_not_get_the_old_ones_key(world):
    world.configure(files={".env": "SLUICE_MODEL=old\n"})
    await answering(world, "n", "anthropic", world.url, "new", "", "", "")
    assert not world.model.asks[-1].headers["x-api-key"]
    model = load_config(world.home).settings.model
    assert (model.provider, model.name) == ("anthropic", "new")


async def test_a_broken_config_is_named_and_left_alone(world):
    world.write({"config.yaml": "# mine\nagnet: {}\n", ".env": "A=1\n"})
    before = files(world)
    assert "line 2: unknown key 'agnet'" in (await sluice(world, "setup", status=1)).stderr
    assert files(world) == before


async def test_it_asks_for_the_variables_of_tools_and_plugins(world):
    plugin = {
        "plugins/p/plugin.yaml": "requires_env: [P_KEY]",
        "plugins/p/__init__.py": "def register(ctx): pass",
    }
    config = {"plugins": {"enabled": ["p"], "entries": {"p": {"on_error": "block"}}}}
    world.configure(config, {"tools/weather.py": TOOL, **plugin})
    output = await answering(world, "", "", "", "a $'b'", "two")
    assert "For forecasts https://weather.example" in output
    load_config(world.home)
    assert (os.environ["WEATHER_KEY"], os.environ["P_KEY"]) == ("a $'b'", "two")
    assert "is missing" not in await answering(world, "", "", "")


def hermes_home(world, config, dotenv=""):
    plugins = {
        f"../hermes/plugins/{name}/{file}": text
        for name in ("mask", "shared", "idle")
        for file, text in [
            ("plugin.yaml", f"name: {name}"),
            ("__init__.py", "import os\nos.environ.get('MASK_KEY')\ndef register(ctx): pass"),
        ]
    }
    text = config if isinstance(config, str) else yaml.safe_dump(config)
    others = {"../hermes/config.yaml": text, "../hermes/.env": dotenv, "../hermes/SOUL.md": ""}
    world.write(plugins | others)


async def test_the_hermes_import_brings_what_it_can_and_names_the_rest(make_world):
    world = await unconfigured(make_world, "telegram", model=False)
    model = {"default": NAME, "provider": "custom", "base_url": f"{world.url}/v1", "api_key": KEY}
    config = {
        "model": model,
        "agent": {"max_turns": 90, "verbose": True},
        "display": {"busy_input_mode": "dance"},
        "plugins": {"enabled": ["mask", "bundled"], "entries": {"mask": {"settings": {"a": 1}}}},
        "mcp_servers": {
            "notes": {"command": "true", "enabled": False, "env": {"TOKEN": KEY}},
            "picky": {"command": "true", "tools": {"include": ["one"]}},
        },
    }
    dotenv = f"TELEGRAM_BOT_TOKEN={world.platform.token}\nTELEGRAM_ALLOWED_USERS={OWNER},7\n"
    hermes_home(world, config, f"{dotenv}MASK_KEY=m\nSIGNAL_ACCOUNT={KEY}\n")
    output = await answering(world, "y", "", "", "")
    left = output.partition("Not carried over:")[2]
    named = ("agent (verbose)", "busy_input_mode", "bundled", "picky", "SIGNAL_", "SOUL.md")
    assert [it for it in named if it not in left] == []
    assert "entries" not in left and "plugin mask: it registers nothing" in left
    assert KEY not in output + (world.home / "config.yaml").read_text()
    settings = load_config(world.home).settings
    assert (settings.agent.max_steps, settings.plugins.enabled) == (90, ["mask"])
    assert settings.plugins.entries["mask"].settings == {"a": 1}
    assert settings.mcp_servers["notes"].env == {"TOKEN": KEY}
    assert os.environ["MASK_KEY"] == "m" and "SIGNAL_ACCOUNT" not in os.environ
    assert (world.home / "plugins/idle/__init__.py").exists()
    await world.start()
    assert await world.ask("hello") == ["ready"]


async def test_the_hermes_import_translates_transport_and_oauth(world):
    common = {"url": f"{world.url}/mcp", "enabled": False}
    oauth = {"client_id": 12, "client_secret": KEY, "redirect_port": 8765, "client_name": "Hermes"}
    servers = {
        "old": {**common, "transport": "sse", "connect_timeout": 5},
        "open": {**common, "auth": "oauth"},
        "own": {**common, "auth": "oauth", "oauth": oauth},
    }
    world.configure()
    hermes_home(world, {"mcp_servers": servers})
    left = (await answering(world, "y", "", "", "")).partition("Not carried over:")[2]
    named = ("mcp_servers.old (connect_timeout)", "sluice mcp login open", "sluice mcp login own")
    assert [it for it in named if it not in left] == []
    assert KEY not in (world.home / "config.yaml").read_text()
    config = load_config(world.home)
    assert config.settings.mcp_servers.keys() == servers.keys()
    ours = config.settings.mcp_servers["own"].oauth
    assert (ours.client_id, ours.client_secret) == ("12", KEY)
    assert ours.redirect_uri == "http://127.0.0.1:8765/callback"
    assert KEY in config.credentials


@pytest.mark.parametrize("theirs", ["model: other\nagent: {max_turns: 90}", "[broken", "- a list"])
async def test_the_hermes_import_overwrites_nothing(world, theirs):
    own = {".env": "MASK_KEY=mine\n", "plugins/shared/plugin.yaml": "name: mine"}
    world.configure({"agent": {"max_steps": 5}}, own)
    before = files(world)
    hermes_home(world, theirs, "MASK_KEY=theirs\nTELEGRAM_BOT_TOKEN=1:theirs\n")
    output = await answering(world, "y", "", "", "")
    assert "plugin shared: Sluice has its own" in output
    assert files(world) == before
    assert os.listdir(world.home / "plugins/shared") == ["plugin.yaml"]  # noqa: PTH208


async def test_a_model_is_chosen_from_the_servers_list_by_number_or_by_search(blank):
    blank.model.pages["/v1/models"] = {"data": [{"id": f"model-{n:02}"} for n in range(60)]}
    output = await answering(blank, "", "", "?-5", "3", "", "", "")
    assert "  40  model-39" in output and "60 in all" in output
    assert load_config(blank.home).settings.model.name == "model-52"
    assert "read_file" in blank.model.asks[0].tools


async def test_a_server_that_lists_only_for_a_key_is_asked_after_the_key(blank):
    blank.model.key = KEY
    assert f"   1  {NAME}" in await answering(blank, "", "", "", KEY, "", "", "")
    assert load_config(blank.home).settings.model.name == NAME


async def test_a_protocol_does_not_outlive_its_server(world):
    world.configure({"model": {"protocol": "responses"}})
    await answering(world, "n", "anthropic", world.url, "new", "", "", "")
    assert load_config(world.home).settings.model.protocol is None
