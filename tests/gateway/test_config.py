import os
import secrets
from unittest import mock

import pytest

from gateway.config import ConfigError, default_home, load_config

SECRET = "zq7" + secrets.token_hex(14)
OTHER = "zq8" + secrets.token_hex(14)
SAMPLE = """\
model:
  provider: openai
  name: some-model
  base_url: https://api.openai.com/v1
  api_key: ${OPENAI_API_KEY}
platforms:
  telegram:
    token: ${TELEGRAM_BOT_TOKEN}
    allowed_users: [1234]   # café
  discord:
    token: ${DISCORD_BOT_TOKEN}
agent:
  system_prompt: |
    One.
    Two.
storage: {url: null}
"""


@pytest.fixture
def load(tmp_path):
    def load(config="", dotenv="", **variables):
        for name, content in (("config.yaml", config), (".env", dotenv)):
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        os.environ.update(variables)
        return load_config(tmp_path)

    with mock.patch.dict(os.environ, clear=True):
        yield load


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


ROUTER = "https://openrouter.ai/api/v1"
ELSEWHERE = "https://models.example/v1"
LOOPBACK = "http://127.0.0.1:8000/v1"


@pytest.mark.parametrize(
    ("model", "variables", "expected"),
    [
        ("", {"OPENAI_API_KEY": SECRET}, ("openai", "", SECRET)),
        ("", {"OPENROUTER_API_KEY": SECRET}, ("openai", ROUTER, SECRET)),
        ("", {"ANTHROPIC_API_KEY": SECRET}, ("anthropic", "", SECRET)),
        ("", {"OPENAI_BASE_URL": f"{ELSEWHERE}/"}, ("openai", ELSEWHERE, "")),
        (
            "",
            {"OPENAI_BASE_URL": ELSEWHERE, "OPENAI_API_KEY": SECRET},
            ("openai", ELSEWHERE, SECRET),
        ),
        (
            "",
            {"OPENAI_BASE_URL": ELSEWHERE, "OPENROUTER_API_KEY": SECRET},
            ("openai", ELSEWHERE, ""),
        ),
        ("", {"SLUICE_MODEL": "maker/tiny"}, ("local", "", "")),
        (
            "",
            {"SLUICE_MODEL": "claude-x", "OPENAI_API_KEY": OTHER, "ANTHROPIC_API_KEY": SECRET},
            ("anthropic", "", SECRET),
        ),
        ("provider: anthropic", {"OPENAI_API_KEY": SECRET}, ("anthropic", "", "")),
        ("provider: openai", {"ANTHROPIC_API_KEY": SECRET}, ("openai", "", "")),
        ("provider: local", {"OPENAI_API_KEY": SECRET}, ("local", "", "")),
        (f"base_url: {ELSEWHERE}", {"OPENAI_API_KEY": SECRET}, ("openai", ELSEWHERE, "")),
        (f"base_url: {ROUTER}", {"OPENAI_API_KEY": SECRET}, ("openai", ROUTER, "")),
        (f"base_url: {LOOPBACK}", {"OPENAI_API_KEY": SECRET}, ("openai", LOOPBACK, SECRET)),
        (f"base_url: {ROUTER}", {"OPENAI_BASE_URL": ELSEWHERE}, ("openai", ROUTER, "")),
        (
            "api_key: ${OPENROUTER_API_KEY}",
            {"OPENROUTER_API_KEY": SECRET, "OPENAI_BASE_URL": ELSEWHERE},
            ("openai", ROUTER, SECRET),
        ),
    ],
)
def test_a_key_picks_its_vendor_and_goes_nowhere_else(load, model, variables, expected):
    entry = load(f"model:\n  name: m\n  {model}", **variables).settings.model
    assert (entry.provider, entry.base_url, entry.api_key) == expected


def test_a_key_for_one_vendor_with_the_host_of_another_is_refused(load):
    with pytest.raises(ConfigError, match=r"line 5: this key is for openrouter\.ai"):
        load(SAMPLE.replace("OPENAI_API", "OPENROUTER_API"), OPENROUTER_API_KEY=SECRET)


def test_a_key_without_a_model_name_says_what_to_set(load):
    with pytest.raises(ConfigError, match=r"ANTHROPIC_API_KEY is set.*SLUICE_MODEL"):
        load(ANTHROPIC_API_KEY=SECRET)


def test_a_fallback_shares_the_endpoint_unless_it_names_its_own(load):
    config = "model: {name: a, fallbacks: [{name: b}, {name: c, provider: anthropic}]}"
    model = load(config, OPENROUTER_API_KEY=SECRET, ANTHROPIC_API_KEY=OTHER).settings.model
    assert [(each.base_url, each.api_key) for each in model.fallbacks] == [
        (ROUTER, SECRET),
        ("", OTHER),
    ]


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


@pytest.mark.parametrize(
    ("config", "line", "cause"),
    [
        ("platforms:\n  telegram:\n    alowed_users: [1]", 3, "Did you mean 'allowed_users'"),
        ("platforms:\n  telgram:\n    token: @", 3, "broken YAML"),
        ("platforms:\n  telgram:\n    token: SECRET", 2, "Did you mean 'telegram'"),
        ("\nmodle:\n  name: x", 2, "Did you mean 'model'"),
        ("model: {api_key:SECRET}", 1, "unknown key 'api_key…'"),
        ("model: {SECRET}", 1, "unknown key"),
        ("model:\n  api_key:SECRET", 1, "takes 'key: value' lines"),
        ("model:\n  api_key: SECRET\n  api_key: SECRET", 3, "already given on line 2"),
        ("model:\n  name: a\n api_key: SECRET", 3, "broken YAML"),
        ('model:\n  api_key: "SECRET\nhttp: {}', 3, "starts on line 2"),
        ("model:\n\tapi_key: SECRET", 2, "tab"),
        ("model:\n  api_key: !SECRET", 2, "tags"),
        ("model:\n  api_key: “SECRET”", 2, "curly quote"),
        ("model:\n  api_key: ${MISSING}", 2, "MISSING is not set"),
        ("model:\n  provider: SECRET", 2, "openai, anthropic, local"),
        ("model:\n  base_url: SECRET.example/v1", 2, "takes a URL"),
        ("model:\n  base_url: http://host:SECRET", 2, "takes a URL"),
        ("model:\n  name: [a]", 2, "single value"),
        ("http:\n  port: SECRET", 2, "whole number"),
        ("http:\n  port: 70000", 2, "<= 65535"),
        ("filters:\n  secrets: SECRET", 2, "true or false"),
        ("filters:\n  pii:\n    - email\n    - phones", 4, "Did you mean 'phone'"),
        ("agent:\n  toolsets: core, web", 2, "takes a list"),
        ("agent:\n  post_response_hooks:\n    - enabled: true", 3, "needs 'module'"),
        ("agent:\n  post_response_hooks:\n    module: a", 2, "takes a list"),
        ("schedules:\n  timezone: Europe/Berln", 2, "Europe/Berlin"),
        ("storage:\n  url: mysql://me:SECRET@db/x", 2, "postgresql://"),
        ("platforms:\n  discord:\n    allowed_users: [alice]", 3, "numeric ids"),
        ("platforms:\n  discord:\n    allowed_users: [1.2E+17]", 3, "all their digits"),
        ("mcp_servers:\n  files: {}", 2, "either a command or a url"),
        ("mcp_servers:\n  a: {command: x, oauth: {scope: read}}", 2, "oauth needs a url"),
        ("mcp_servers:\n  a:\n    oauth: {client_secret: x}", 3, "needs a client_id"),
        ("mcp_servers:\n  a:\n    oauth: {redirect_uri: 'http://a:b/'}", 3, "takes a URL"),
        ("mcp_servers:\n  a:\n    oauth: {scope: 'a\"b'}", 3, "separated by spaces"),
        ("- model", 1, "takes 'key: value' lines"),
        ("http: {}\n---\nhttp: {}", 2, "broken YAML"),
        ("http: {}\n# \x07", 2, "control character"),
    ],
)
def test_a_mistake_names_its_line_and_cause_and_no_secret(load, config, line, cause):
    with pytest.raises(ConfigError) as caught:
        load(config.replace("SECRET", SECRET), TELEGRAM_BOT_TOKEN="", DISCORD_BOT_TOKEN="")
    message = str(caught.value)
    assert f"config.yaml, line {line}:" in message
    assert cause in message
    assert SECRET not in message


@pytest.mark.parametrize(
    "line", ["SECRET", "KEY: SECRET", 'KEY="SECRET', "A-B=SECRET", "SLUICE_LOG_LEVEL=SECRET", "A=é"]
)
def test_a_broken_dotenv_line_is_named_but_not_shown(load, line):
    with pytest.raises(ConfigError, match=r"\.env, line 3\b") as caught:
        load(dotenv=f"GOOD=1\n\n{line}\n".replace("SECRET", SECRET).encode("latin-1"))
    assert SECRET not in str(caught.value)
    assert "GOOD" not in os.environ


def test_a_config_that_cannot_be_read_is_never_taken_for_an_empty_one(load, tmp_path):
    with pytest.raises(ConfigError, match="SLUICE_API_KEY_FILE: there is no such file"):
        load(SLUICE_API_KEY_FILE=str(tmp_path / "absent"))
    (tmp_path / "config.yaml").rename(tmp_path / "config.yml")
    with pytest.raises(ConfigError, match=r"rename it to config\.yaml"):
        load_config(tmp_path)
    (tmp_path / "config.yaml").symlink_to("absent")
    with pytest.raises(ConfigError, match="cannot be read"):
        load_config(tmp_path)


def test_tools_see_dotenv_as_last_loaded_and_the_real_environment_wins(load):
    load(dotenv="A=1\nB=2\nC=file\nD=${A}x\nE='${A}'", C="real")
    assert [os.environ[name] for name in "ABCDE"] == ["1", "2", "real", "1x", "${A}"]
    load(dotenv="A=changed\nC=file")
    assert [os.environ.get(name) for name in "ABC"] == ["changed", None, "real"]


def test_credentials_are_every_secret_and_no_ordinary_value(load, tmp_path):
    s = [f"s{number}-{secrets.token_hex(5)}" for number in range(10)]
    config = load(
        f"""
        model: {{name: big-model-4-20990101, api_key: {s[0]}, base_url: '{ELSEWHERE}'}}
        goals: {{judge: {{name: j, base_url: '{LOOPBACK}', api_key: ollama}}}}
        storage: {{url: 'postgresql://sluice:{s[1]}%40x@db/sluice'}}
        http: {{console_token: {s[2]}}}
        plugins: {{entries: {{p: {{settings: {{password: {s[3]}, sort_key: created_at}}}}}}}}
        mcp_servers:
          a:
            url: https://tools.example/mcp?api_key={s[4]}
            headers: {{Authorization: Bearer {s[5]}, Accept: application/json}}
          b: {{command: serve, env: {{GITHUB_PAT: {s[6]}, REGION: eu-central-1}}}}
        """,
        f"""
        TELEGRAM_BOT_TOKEN={s[7]}
        TELEGRAM_ALLOWED_USERS=123456789012345678901
        WEATHER={SECRET}
        ALERTS=https://hooks.example/services/{OTHER}
        MAX_TOKENS=1000000
        SSH_KEY={tmp_path}
        TZ=Europe/Berlin
        """,
        ANTHROPIC_API_KEY=s[8],
        HTTPS_PROXY=f"http://me:{s[9]}@proxy.example:3128",
    )
    password = s.pop(1)
    assert config.credentials == {*s, f"{password}%40x", f"{password}@x", SECRET, OTHER}


def test_a_variable_that_is_not_utf_8_is_repaired(load):
    config = load('agent: {system_prompt: "${PROMPT}"}', PROMPT=os.fsdecode(b"caf\xe9"))
    assert config.settings.agent.system_prompt == "caf\ufffd"
