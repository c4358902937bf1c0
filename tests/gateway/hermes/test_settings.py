"""The import of settings. No server is asked here, since the addresses are the vendors' own."""

import pytest
import yaml

from gateway.cli.setup.hermes import settings
from gateway.cli.setup.hermes.move import Move
from gateway.config import load_config
from tests.gateway.cli.shell import KEY
from tests.gateway.hermes.plugins import plugin

URL = "https://models.example/v1"


@pytest.fixture
def carry(tmp_path, hermes):
    """Import a config and variables into an empty home. Return its settings and what was left."""

    def carry(config, dotenv=""):
        home = tmp_path / "empty"
        home.mkdir()
        hermes.mkdir(exist_ok=True)
        (hermes / "config.yaml").write_text(yaml.safe_dump(config))
        (hermes / ".env").write_text(dotenv)
        move = Move(hermes, load_config(home, unfinished=True))
        settings.carry_keys(move)
        settings.carry_settings(move)
        move.leave_the_rest()
        assert all(KEY not in it.read_text() for it in home.glob("config.yaml"))
        return load_config(home, unfinished=True).settings, "\n".join(move.left)

    return carry


@pytest.mark.parametrize(
    ("model", "more", "variable", "expected"),
    [
        ({"provider": "deepseek", "base_url": URL}, {}, "DEEPSEEK_API_KEY", ("openai", None, URL)),
        ({"provider": "zai", "base_url": URL}, {}, "ZAI_API_KEY", ("openai", None, URL)),
        ({"provider": "openai-api"}, {}, "OPENAI_API_KEY", ("openai", None, "")),
        ({"provider": "anthropic"}, {}, "ANTHROPIC_API_KEY", ("anthropic", None, "")),
        (
            {"provider": "minimax", "base_url": "https://models.example/anthropic"},
            *({}, "MINIMAX_API_KEY", ("anthropic", None, "https://models.example/anthropic")),
        ),
        (
            {"provider": "gemini", "base_url": f"{URL}beta"},
            *({}, "GOOGLE_API_KEY", ("openai", None, f"{URL}beta/openai")),
        ),
        (
            {"provider": "xai", "base_url": URL, "api_mode": "codex_responses"},
            *({}, "XAI_API_KEY", ("openai", "responses", URL)),
        ),
        (
            {"provider": "custom:my-box"},
            {"custom_providers": [{"name": "My Box", "base_url": URL, "api_key": KEY}]},
            *("UNUSED", ("openai", None, URL)),
        ),
        (
            {"provider": "box"},
            {
                "providers": {
                    "box": {"api": URL, "key_env": "BOX", "transport": "anthropic_messages"}
                }
            },
            *("BOX", ("anthropic", None, URL)),
        ),
    ],
)
def test_a_model_comes_with_its_providers_key(carry, model, more, variable, expected):
    ours = carry({"model": model | {"default": "m"}} | more, f"{variable}={KEY}")[0].model
    assert (ours.provider, ours.protocol, ours.base_url) == expected
    assert (ours.name, ours.api_key) == ("m", KEY)


@pytest.mark.parametrize(
    ("model", "said"),
    [
        ({"provider": "openai-codex", "base_url": URL}, "needs a sign-in"),
        ({"provider": "deepseek"}, "does not give the base_url"),
        ({"provider": "custom", "base_url": URL, "api_mode": "other"}, "does not speak other"),
    ],
)
def test_a_model_that_cannot_work_is_left_with_the_reason(carry, model, said):
    ours, left = carry({"model": model | {"default": "m"}})
    assert said in left and not ours.model.name


def test_a_name_in_a_list_of_users_costs_nobody_else_their_place(carry):
    config = {"telegram": {"allow_from": [5, "*"]}, "discord": {"allow_from": "9"}}
    ours, left = carry(config, "DISCORD_ALLOWED_USERS=<@!6>, ann,user:7")
    telegram, discord = ours.platforms["telegram"], ours.platforms["discord"]
    assert (telegram.allowed_users, telegram.public) == (["5"], False)
    assert discord.allowed_users == ["6", "7"]
    for said in ("'*' in telegram.allow_from", "'ann' in DISCORD", "discord.allow_from: DISCORD"):
        assert said in left


def test_limits_that_do_not_come_along_are_pointed_out(carry):
    config = {"hooks": {"pre_tool_call": [{"command": "x"}]}, "agent": {"disabled_toolsets": ["a"]}}
    config["approvals"] = {"deny": ["git push*"]}
    config["security"] = {"website_blocklist": {"domains": ["intranet.example"]}}
    config["discord"] = {"channel_prompts": {"5": "Be brief."}, "auto_thread": True}
    config["memory"] = {"provider": "elsewhere"}
    config["slack"] = {"channel_prompts": {}}
    carried, left = carry(config, "GATEWAY_ALLOW_ALL_USERS=false\nMATRIX_E2EE_MODE=required")
    for said in ("without their checks", "choose them anew", "encryption keys", "stays there"):
        assert said in left
    for name in ("approvals.deny", "website_blocklist.domains", "discord.channel_prompts"):
        assert f"{name}: " in left
    assert "GATEWAY" not in left and "slack" not in left
    assert carried.platforms["discord"].auto_thread


def test_settings_without_an_equal_share_one_line(carry):
    config = {"tts": {f"key{n}": n for n in range(20)}, "privacy": {"redact_pii": True}, "x": ""}
    _, left = carry(config, "FIRECRAWL_API_KEY=abc")
    named = "privacy (redact_pii), tts (20 keys), FIRECRAWL_API_KEY"
    assert left == f"{named}: Sluice does not use these settings"


def test_a_plugin_that_is_a_link_brings_its_variables(carry, hermes, tmp_path):
    for name, text in plugin("p", "pass", "V = 'FENCE_KEY'", root="checkouts").items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    (hermes / "plugins").mkdir(parents=True)
    (hermes / "plugins/p").symlink_to(tmp_path / "checkouts/p")
    carry({}, f"FENCE_KEY={KEY}")
    assert (tmp_path / "empty/.env").read_text() == f"FENCE_KEY={KEY}\n"
