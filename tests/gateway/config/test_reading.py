"""The file, `.env` and the environment are read as people write them."""

import os

import pytest

from gateway.config import default_home, load_config
from tests.gateway.config.samples import OTHER, SAMPLE, SECRET


def test_a_missing_home_means_the_embedded_model_and_no_bot(load, tmp_path):
    os.environ["SLUICE_HOME"] = str(tmp_path / "absent")
    config = load_config()
    assert config.home == default_home() == tmp_path / "absent"
    assert config.settings.model.provider == "local"
    assert {"api", "discord", "telegram", "terminal"} <= config.settings.platforms.keys()
    assert not any(platform.configured for platform in config.settings.platforms.values())
    assert not config.credentials


def test_a_file_may_name_usual_variables_that_are_not_set(load):
    settings = load(SAMPLE, TELEGRAM_BOT_TOKEN=SECRET, ANTHROPIC_API_KEY=OTHER).settings
    assert settings.platforms["telegram"].token == SECRET
    assert not settings.platforms["discord"].configured
    assert settings.model.api_key == ""


def test_the_environment_is_enough_and_wins_over_the_file(load, tmp_path):
    (tmp_path / "token").write_text(f"{SECRET}\n")
    settings = load(
        "log_level: error\nplatforms: {api: {keys: [{key: guest-key}]}}",
        DISCORD_BOT_TOKEN_FILE=str(tmp_path / "token"),
        DISCORD_ALLOWED_USERS="1, 2",
        SLUICE_API_KEY=OTHER,
        SLUICE_CONSOLE_TOKEN='"quoted"\r',
        SLUICE_STORAGE_URL="postgresql:///sluice",
        SLUICE_HTTP_HOST="::",
        SLUICE_LOG_LEVEL="DEBUG",
    ).settings
    discord, keys = settings.platforms["discord"], settings.platforms["api"].keys
    assert (discord.token, discord.allowed_users) == (SECRET, ["1", "2"])
    assert [(each.key, each.role) for each in keys] == [("guest-key", "guest"), (OTHER, "owner")]
    assert (settings.http.console_token, settings.http.host) == ("quoted", "::")
    assert (settings.storage.url, settings.log_level) == ("postgresql:///sluice", "debug")


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_files_read_the_same_however_they_were_saved(load, encoding, newline):
    dotenv = f"# keys\nTELEGRAM_BOT_TOKEN={SECRET}\n"
    saved = (text.replace("\n", newline).encode(encoding) for text in (SAMPLE, dotenv))
    assert load(*saved) == load(SAMPLE, dotenv)


def test_no_break_spaces_from_a_web_page_count_as_spaces(load):
    assert load("http:\n\xa0\xa0port:\xa080\n  host:\xa0h").settings.http.port == 80


@pytest.mark.parametrize("line", ["{}={}", "export {}={}", '{} = "{}" # bot', "  {}='{}'  "])
def test_a_dotenv_line_may_be_written_in_any_usual_way(load, line):
    config = load(dotenv=line.format("TELEGRAM_BOT_TOKEN", SECRET))
    assert config.settings.platforms["telegram"].token == SECRET


@pytest.mark.parametrize(
    "ids", ["[12, -34]", "['12', \"-34\"]", "12,-34", "'12, -34,'", "${IDS}", "[${IDS}]", "12 -34"]
)
def test_ids_may_be_numbers_strings_or_a_comma_list(load, ids):
    config = load(f"platforms:\n  telegram:\n    allowed_chats: {ids}", IDS="12,-34")
    assert config.settings.platforms["telegram"].allowed_chats == ["12", "-34"]


def test_values_take_their_settings_type_and_variables_are_never_yaml(load):
    settings = load(
        """
        model: {name: 1.10, provider: local, extra_body: {n: 1, on: no, pin: ${PORT}}}
        agent: {system_prompt: "${PROMPT} $${PROMPT} ${ABSENT:-plain} $5"}
        http: {port: ${PORT}}
        limits: {message_chars: 1_000, user_tokens_per_day: null}
        platforms:
          telegram: &shared {progress: off, streaming: off, chats: {-5: {model: m}}}
          discord: {<<: *shared, streaming: "True"}
        """,
        PROMPT="a: [b # ${PORT}",
        PORT="8080",
    ).settings
    assert settings.model.name == "1.10"
    assert settings.model.extra_body == {"n": 1, "on": False, "pin": "8080"}
    assert settings.agent.system_prompt == "a: [b # ${PORT} ${PROMPT} plain $5"
    assert settings.http.port == 8080
    assert (settings.limits.message_chars, settings.limits.user_tokens_per_day) == (1000, None)
    telegram, discord = settings.platforms["telegram"], settings.platforms["discord"]
    assert (telegram.progress, telegram.streaming, discord.streaming) == ("off", False, True)
    assert discord.chats["-5"].model == "m"


def test_empty_sections_mean_their_defaults(load):
    empty = "model:\nagent:\n  post_response_hooks:\nplatforms:\n  telegram:\nmcp_servers:\nhttp:\n"
    assert load(empty) == load("# nothing\n") == load("---\n")


def test_tools_see_dotenv_as_last_loaded_and_the_real_environment_wins(load):
    load(dotenv="A=1\nB=2\nC=file\nD=${A}x\nE='${A}'", C="real")
    assert [os.environ[name] for name in "ABCDE"] == ["1", "2", "real", "1x", "${A}"]
    load(dotenv="A=changed\nC=file")
    assert [os.environ.get(name) for name in "ABC"] == ["changed", None, "real"]


def test_a_variable_that_is_not_utf_8_is_repaired(load):
    config = load('agent: {system_prompt: "${PROMPT}"}', PROMPT=os.fsdecode(b"caf\xe9"))
    assert config.settings.agent.system_prompt == "caf\ufffd"
