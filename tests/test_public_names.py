"""What was released keeps working. As a program, this adds new names to `public_names.txt`."""

import dataclasses
import importlib
import inspect
import re
from pathlib import Path

import aiohttp
import click

from agent import vendors
from agent.tools.registry import Tool
from gateway import config, metrics
from gateway.cli import main
from gateway.config.platforms import bot_variables
from gateway.config.settings import Settings
from gateway.handlers import commands
from hooks import plugins
from hooks.gates import gate_context
from hooks.outcome import Decision, Origin, Outcome
from hooks.step import PendingText
from tests.gateway.settings_fields import fields_of, section_types

RECORD = Path(__file__).with_name("public_names.txt")
ROOT = Path(__file__).parents[1]
REFERENCE = (ROOT / "docs/reference.md").read_text()
IMPORTS = {
    module: re.findall(r"`(\w+)`", names)
    for module, names in re.findall(
        r"(?m)^\| `((?:adapters|agent|hooks)[\w.]*)` \| (.+?) \|", REFERENCE
    )
}
# Members of public classes that only Sluice itself uses, and that may change.
INTERNAL = re.compile(r"Origin[.(](command_prefix|in_chat|preceding)\b|ModelSettings\.named\b")


def parameters(name, function):
    """A positional one is recorded with its place, and a required one as such."""
    for place, it in enumerate(inspect.signature(function).parameters.values()):
        if it.kind not in (it.VAR_POSITIONAL, it.VAR_KEYWORD) and it.name != "self":
            where = "" if it.kind is it.KEYWORD_ONLY else f" at {place}"
            yield f"{name}({it.name}{where}{'' if it.default is it.empty else ', optional'})"


def members(name, value):
    yield name
    if inspect.isfunction(value) or (inspect.isclass(value) and "__init__" in vars(value)):
        yield from parameters(name, value)
    if dataclasses.is_dataclass(value):
        yield from (f"{name}.{field.name}" for field in dataclasses.fields(value))
    for key, method in vars(value).items() if inspect.isclass(value) else ():
        if inspect.isfunction(method) and not key.startswith("_") and key != "record":
            yield from members(f"{name}.{key}", method)


def named_members(name, value):
    """Of a class for a platform's author, only what the page for them names is public."""
    if not inspect.isclass(value):
        yield from members(name, value)
        return
    yield name
    named = set(re.findall(r"`(\w+)`", (ROOT / "docs/platforms.md").read_text()))
    own = {*vars(value), *inspect.get_annotations(value)}
    for key in named & own:
        yield from members(f"{name}.{key}", getattr(value, key, None))
    if issubclass(value, Exception) and "__init__" in own:
        yield from parameters(name, value)


def flags(name, command):
    yield name
    yield from (f"{name} {option}" for param in command.params for option in param.opts)
    if isinstance(command, click.Group):
        context = click.Context(command)
        for sub in command.list_commands(context):
            yield from flags(f"{name} {sub}", command.get_command(context, sub))


def python_names():
    for module, names in IMPORTS.items():
        for name in names:
            listed = named_members if module.startswith("adapters") else members
            yield from listed(f"{module}.{name}", getattr(importlib.import_module(module), name))
    yield from (it for it in parameters("registry.register", Tool) if "unavailable" not in it)
    for kind in (Outcome, Decision):
        yield from (f"{kind.__name__}.{field.name}" for field in dataclasses.fields(kind))
    yield from (f"ctx.{name}" for name in vars(plugins.PluginContext) if name[0] != "_")
    yield from (f"context[{key}]" for key in gate_context(PendingText("", "call", Origin()), {}))
    for hook, keywords in plugins.EVENT_KEYWORDS.items():
        yield from (f"{hook}({keyword})" for keyword in keywords.split())


def present():
    bots = bot_variables(section_types())
    variables = {config.API_KEY, *config.OVERRIDES, *bots, *vendors.VARIABLES}
    return {
        *(f"python {name}" for name in python_names() if not INTERNAL.search(name)),
        *(f"setting {name}" for name, _, section in fields_of(Settings) if not section),
        *(f"variable {name}" for name in variables),
        *(f"command /{name}" for name in commands.BUILT_IN),
        *(f"cli {name}" for name in flags("sluice", main)),
        *(f"metric sluice_{name}" for name in (*metrics.COUNTERS, *metrics.GAUGES)),
    }


def recorded():
    return set(RECORD.read_text().splitlines())


def test_no_public_name_has_gone():
    assert sorted(recorded() - present()) == []


def test_every_new_public_name_was_recorded_on_purpose():
    assert sorted(present() - recorded()) == []


def test_the_reference_has_all_that_a_package_exports():
    for module, names in IMPORTS.items():
        assert set(getattr(importlib.import_module(module), "__all__", names)) == set(names)


async def test_every_route_in_the_reference_is_served(world):
    routes = re.findall(r"`(GET|POST) (/\S*)`", REFERENCE)
    keys = {"api": {"keys": [{"key": "a-key-for-this-test"}]}}
    config = {"http": {"console_token": "a-token-for-this-test"}, "platforms": keys}
    trigger = {"secret": "a-key-for-this-test", "to": "telegram:1"}
    await world.start(config | {"triggers": {"NAME": trigger}})
    headers = {"Authorization": "Bearer a-key-for-this-test"}
    body = {"messages": [{"role": "user", "content": "hello"}]}
    statuses = {}
    async with aiohttp.ClientSession(f"http://127.0.0.1:{world.node.port}") as http:
        for method, path in routes:
            url = f"{path}?token=a-token-for-this-test"
            async with http.request(method, url, headers=headers, json=body) as response:
                statuses[path] = response.status
    served = ["/healthz", "/readyz", "/metrics", "/console/", "/v1/chat/completions", "/v1/models"]
    assert statuses == dict.fromkeys(served, 200) | {"/triggers/NAME": 202}


if __name__ == "__main__":
    RECORD.write_text("".join(f"{name}\n" for name in sorted(recorded() | present())))
