"""A platform from another distribution is found by its entry point, and harms no other."""

import os
import sys
import types
from unittest import SkipTest

import aiohttp
import pytest

from adapters.conformance import PROMISES
from gateway.config import ConfigError, load_config
from tests.fakes.loft import EXAMPLE, FakeLoft, install
from tests.fakes.server import serving
from tests.gateway.cli.shell import printed, refusal
from tests.gateway.world import PLATFORMS

ANN = "home:ann"
LOFT = EXAMPLE["sluice_loft.py"]
BROKEN = {
    "an import that fails": ("import no_such_library", "No module named 'no_such_library'"),
    "a syntax error": ("def (", "SyntaxError"),
    "an exit": ("raise SystemExit(3)", "SystemExit"),
    "no settings": ("Settings = dict\ncreate = dict", "derived from"),
    "a create that fails": (f"{LOFT}\ndef create(settings, http): import absent", "'absent'"),
}


@pytest.fixture
def site(tmp_path, monkeypatch):
    (folder := tmp_path / "site").mkdir()
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setitem(PLATFORMS, "loft", FakeLoft)
    yield folder
    for name in [it for it in sys.modules if it.startswith("sluice_")]:
        del sys.modules[name]


async def test_the_manuals_example_is_set_up_and_holds_a_conversation(site, make_world):
    install(site)
    world = await make_world("loft")
    world.configure(platform={"token": "", "allowed_users": []})
    output = await printed(world, "setup", "loft", stdin=f"{world.platform.token}\n{ANN}\n")
    assert "Loft knows the bot as sluice" in output
    await world.start()
    world.model.replies("See **[this](https://example.org)**.")
    assert await world.ask("hello", ANN) == ["See this https://example.org."]
    assert "!new" in "".join(await world.ask("!help", ANN))


async def test_the_manuals_example_passes_the_suite_with_the_manuals_driver(site, tmp_path):
    install(site)
    example, skipped = types.ModuleType("test_loft"), []
    exec(EXAMPLE["test_loft.py"], vars(example))
    async with serving(loft := FakeLoft()) as loft.url:
        for promise in PROMISES:
            try:
                await example.test_it_keeps_the_promise(promise, loft, tmp_path)
            except SkipTest as skip:
                skipped.append(str(skip).partition(": ")[2].split()[0])
    assert sorted(skipped) == ["Loft"] * 4 + ["causing"] * 4 + ["pressing"]


async def test_it_is_imported_only_once_it_is_named_and_then_stays(site, world):
    install(site)
    await world.start()
    assert "sluice_loft" not in sys.modules
    world.write({".env": "LOFT_BOT_TOKEN=a-token-for-loft\n"})
    assert "These take a restart: platforms.loft" in (await world.ask("/reload"))[0]
    world.write({".env": ""})
    assert not load_config(world.home).settings.platforms["loft"].configured


@pytest.mark.parametrize("fault", BROKEN)
async def test_a_broken_one_is_reported_while_the_others_run(site, world, fault):
    source, cause = BROKEN[fault]
    install(site, source=source)
    await world.start({"platforms": {"loft": {"token": "a-token-for-loft"}}})
    assert await world.ask("hello") == ["ready"]
    async with aiohttp.request("GET", f"http://127.0.0.1:{world.node.port}/healthz") as health:
        assert health.status == 503 and "loft" in await health.text()
    assert cause in "".join(await world.ask("/status"))
    assert cause in await printed(world, "doctor", status=1)


async def test_a_broken_one_alone_refuses_the_start_with_its_cause(site, world):
    install(site, source="import no_such_library")
    world.configure({"platforms": {"loft": {"token": "a"}}}, platform={"token": ""})
    os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)
    status, _, errors = await world.sluice("run")
    assert status == 1 and "loft is broken" in errors and "Traceback" not in errors


async def test_a_name_is_neither_taken_from_a_built_in_nor_allowed_to_break_ids(site, world):
    install(site, "telegram", source="raise SystemExit")
    install(site, "Loud")
    await world.start()
    assert await world.ask("hello") == ["ready"]
    assert "may hold only a-z" in await refusal(world, "setup", "Loud")


async def test_a_section_without_its_distribution_is_an_unknown_key(world):
    world.configure({"platforms": {"loft": {"token": "a"}}})
    with pytest.raises(ConfigError, match="unknown key 'loft'"):
        load_config(world.home)


async def test_a_built_in_platform_without_its_library_names_its_extra(make_world, monkeypatch):
    world = await make_world("telegram", "discord")
    monkeypatch.setitem(sys.modules, "adapters.discord.adapter", None)
    world.configure()
    assert "install sluice-gateway[discord]" in await printed(world, "doctor", status=1)
    await world.enter()
    assert "install sluice-gateway[discord]" in "".join(await world.ask("/status"))
