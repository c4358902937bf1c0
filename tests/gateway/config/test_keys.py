"""A key goes only to its own vendor, and every secret is known to the filters."""

import secrets

import pytest

from gateway.config import ConfigError
from tests.gateway.config.samples import ELSEWHERE, LOOPBACK, OTHER, ROUTER, SAMPLE, SECRET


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
