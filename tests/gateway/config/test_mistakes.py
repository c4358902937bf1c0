"""A mistake in the config is named with its line and cause, and never quoted."""

import os

import pytest

from gateway.config import ConfigError, load_config
from tests.gateway.config.samples import SECRET


@pytest.mark.parametrize(
    ("config", "line", "cause"),
    [
        ("platforms:\n  telegram:\n    alowed_users: [1]", 3, "Did you mean 'allowed_users'"),
        ("platforms:\n  telgram:\n    token: @", 3, "broken YAML"),
        ("platforms:\n  telgram:\n    token: SECRET", 2, "Did you mean 'telegram'"),
        ("platforms:\n  api:\n    group_context: 5", 3, "unknown key 'group_context'"),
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
        ("review:\n  chat: telegarm:1", 2, "PLATFORM:ID"),
        ("review:\n  chat: telegram:ann", 2, "names no chat or person"),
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
