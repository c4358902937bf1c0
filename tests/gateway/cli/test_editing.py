import os
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.cli.setup.editing import Edit, with_settings, with_variables
from gateway.config.environment import ConfigError, Environment

STYLED = """\
# My bot
model:
    name: 'old'   # café
    provider: openai

# The bots
platforms:
    discord:
        allowed_users: [${ME:-1}, 2]
        progress: off
agent:
    system_prompt: |
        One.
        Two.
    post_response_hooks:
        - module: first   # keep
          timeout: 1.50
"""


@pytest.fixture(autouse=True)
def bare_environment():
    with mock.patch.dict(os.environ, clear=True):
        yield


@settings(max_examples=200)
@given(st.lists(st.sampled_from([*"a1 #'\"\\=é\n\t$", "${A}", "\\n"])).map("".join))
def test_any_value_reads_back_exactly_and_leaves_its_neighbours(tmp_path_factory, value):
    before = "# top\nA=1\n\nexport KEY='old # \\' value'  # mine\nB=\"two\""
    path = tmp_path_factory.getbasetemp() / "values.env"
    once = with_variables(before, {"KEY": value, "NEW": value})
    path.write_text(once)
    assert Environment(path).dotenv == {"A": "1", "KEY": value, "B": "two", "NEW": value}
    assert once.startswith("# top\nA=1\n\nexport KEY=") and "  # mine\n" in once
    assert with_variables(once, {"KEY": "k", "NEW": "n"}) == (
        '# top\nA=1\n\nexport KEY=k  # mine\nB="two"\nNEW=n\n'
    )


def test_a_change_touches_only_its_own_lines():
    after = with_settings(STYLED, {"model.base_url": "http://h/v1", "goals.max_turns": 3})
    expected = STYLED.replace("model:\n", "model:\n    base_url: http://h/v1\n")
    assert after == expected + "goals:\n    max_turns: 3\n"


@pytest.mark.parametrize(
    "before",
    [
        "",
        "# only a comment",
        "---\n# a comment\n",
        "# a comment\n---\nlog_level: info\n",
        "storage: {url: null}\nhttp: {port: ~}\n# a comment",
        "platforms:   # a comment\n",
        "platforms:\n  # a comment\n  telegram:\n",
        "platforms: {telegram: {}}  # a comment\n",
        "platforms:\n  telegram:\n    allowed_users: []  # a comment\n",
        "platforms:\n  discord: &both {busy: steer}\n  telegram:\n    <<: *both\n",
        "\ufeffplatforms:\r\n\xa0\xa0telegram: # a comment\r\n",
    ],
)
def test_any_layout_takes_a_setting_and_keeps_its_comment(tmp_path, before):
    (tmp_path / "config.yaml").write_bytes(before.encode())
    config = Edit(tmp_path, {"platforms.telegram.allowed_users": [7]}, {}).save()
    assert config.settings.platforms["telegram"].allowed_users == ["7"]
    assert (tmp_path / "config.yaml").read_text().count("a comment") == before.count("a comment")


def test_a_change_that_would_break_the_config_is_refused(tmp_path):
    with pytest.raises(ConfigError, match=r"^agent\.busy cannot have that value"):
        Edit(tmp_path, {"agent.busy": "sometimes"}, {"KEY": "value"})
    assert list(tmp_path.iterdir()) == []


def test_a_variable_that_the_environment_would_overrule_is_refused(tmp_path):
    os.environ["KEY"] = "from the shell"
    with pytest.raises(ConfigError, match="KEY is set in the environment"):
        Edit(tmp_path, {}, {"KEY": "typed"})


def test_links_are_followed_and_secrets_become_private(tmp_path):
    (real := tmp_path / "kept.env").write_text("A=1\n")
    real.chmod(0o644)
    (tmp_path / ".env").symlink_to(real)
    Edit(tmp_path, {}, {"B": "2"}).save()
    assert (tmp_path / ".env").is_symlink()
    assert (real.read_text(), real.stat().st_mode & 0o777) == ("A=1\nB=2\n", 0o600)


def test_an_interrupted_save_leaves_the_old_file_and_no_draft(tmp_path):
    (tmp_path / ".env").write_text("A=1\n")
    with mock.patch("os.fsync", side_effect=KeyboardInterrupt), pytest.raises(KeyboardInterrupt):
        Edit(tmp_path, {}, {"A": "2"}).save()
    assert [(it.name, it.read_text()) for it in tmp_path.iterdir()] == [(".env", "A=1\n")]
