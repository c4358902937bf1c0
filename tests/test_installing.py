"""What is shipped: the wheel and the deployment files."""

import os
import zipfile
from pathlib import Path

import yaml
from hatchling.builders.wheel import WheelBuilder

from gateway.config import load_config

ROOT = Path(__file__).parents[1]
PACKAGES = ("adapters", "agent", "gateway", "hooks")


def test_the_wheel_has_every_file_of_the_four_packages_and_the_command(tmp_path):
    [built] = WheelBuilder(str(ROOT)).build(directory=str(tmp_path), versions=["standard"])
    with zipfile.ZipFile(built) as wheel:
        names = set(wheel.namelist())
        [entry_points] = (wheel.read(it) for it in names if it.endswith("entry_points.txt"))
    files = (it for package in PACKAGES for it in (ROOT / package).rglob("*") if it.is_file())
    source = {str(it.relative_to(ROOT)) for it in files if "__pycache__" not in it.parts}
    assert {name for name in names if ".dist-info/" not in name} == source
    assert b"sluice = gateway.cli:main" in entry_points


def test_the_example_env_works_with_only_some_of_it_filled_in(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "environ", {})
    text = (ROOT / ".env.example").read_text()
    for name, value in [("TELEGRAM_BOT_TOKEN", "1:abc"), ("SLUICE_MODEL", "some-model")]:
        text = text.replace(f"{name}=", f"{name}={value}")
    (tmp_path / ".env").write_text(text.replace("OPENAI_API_KEY=", "OPENAI_API_KEY=made-up"))
    settings = load_config(tmp_path).settings
    assert [name for name, it in settings.platforms.items() if it.configured] == ["telegram"]
    assert (settings.model.provider, settings.model.api_key) == ("openai", "made-up")


def test_the_clusters_nodes_are_confined_like_the_single_one():
    single = yaml.safe_load((ROOT / "compose.yaml").read_text())["services"]["sluice"]
    cluster = yaml.safe_load((ROOT / "deploy/compose.cluster.yaml").read_text())["services"]
    alike = single.keys() - {"build", "env_file", "ports"}
    assert single["read_only"]
    for node in (cluster["node-1"], cluster["node-2"]):
        assert {key: node[key] for key in alike} == {key: single[key] for key in alike}
