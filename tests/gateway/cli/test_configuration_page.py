"""docs/configuration.md against the structs.

A table's keys stand under the names in the "Under ..." paragraph before it, if it has one.
"""

import os
import re
from pathlib import Path
from unittest import mock

import yaml
from msgspec import UNSET
from msgspec.structs import asdict

from agent import vendors
from gateway import config
from gateway.config.limits import PUBLIC
from gateway.config.platforms import bot_variables
from gateway.config.settings import Settings
from hooks.settings import GateEntry
from tests.gateway.settings_fields import fields_of, section_types

PAGE = (Path(__file__).parents[3] / "docs/configuration.md").read_text()


def documented():
    prefixes = [""]
    for block in PAGE.partition("\n## Settings\n")[2].partition("\n## ")[0].split("\n\n"):
        if block.startswith("Under "):
            prefixes = [f"{it}." for it in re.findall(r"`(.+?)`", block)]
        elif block.startswith("|"):
            for key, default in re.findall(r"(?m)^\| `(.+?)` \| (.+?) \| .+ \|$", block):
                yield from ((prefix + key, default) for prefix in prefixes)
            prefixes = [""]


def test_the_page_has_every_setting_and_no_other():
    fields, page = list(fields_of(Settings)), dict(documented()).keys()
    assert {name for name, _, section in fields if not section} - page == set()
    assert page - {name for name, _, _ in fields} == set()


def test_the_defaults_that_the_page_gives_as_code_are_the_real_ones():
    fields = {name: field for name, field, _ in fields_of(Settings)}
    for name, default in documented():
        if literal := re.fullmatch(r"`([^`]+)`", default):
            field = fields[name]
            real = field.default_factory() if callable(field.default_factory) else field.default
            if real is UNSET:  # it depends on the kind of gate
                real = getattr(GateEntry(module="mine"), field.name)
            assert yaml.safe_load(literal[1]) == real, name


def test_the_limits_that_the_page_gives_for_a_public_platform_are_the_real_ones():
    page = dict(documented())
    for key, limit in asdict(PUBLIC).items():
        assert page[f"limits.guests.{key}"] == ("none" if limit is None else f"{limit:,}")


def test_the_page_has_every_variable():
    bots = bot_variables(section_types())
    names = {config.API_KEY, *config.OVERRIDES, *bots, *vendors.VARIABLES}
    assert {name for name in names if f"`{name}`" not in PAGE} == set()


def test_the_example_loads(tmp_path):
    (tmp_path / "config.yaml").write_text(re.search(r"(?s)```yaml\n(.*?)```", PAGE)[1])
    with mock.patch.dict(os.environ, clear=True):
        assert config.load_config(tmp_path).settings.filters.pii == ["email", "card"]
