import sys
import textwrap
import types

import pytest

from hooks.loading import load_pipeline
from hooks.settings import FilterSettings, GateEntry, PluginEntry, PluginSettings

PRELUDE = """\
import asyncio, sys, threading, time
import probe
from hooks import Hook, HookResult, map_prose
"""


class Home:
    """A home folder that hooks are written into. They report through `import probe`."""

    def __init__(self, path):
        self.path = path
        self.gates = []
        self.plugins = PluginSettings()
        self.decisions = []
        self.failing = []

    def write(self, name, text):
        path = self.path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(textwrap.dedent(text))

    def gate_file(self, name, source, **options):
        self.write(f"hooks/{name}.py", PRELUDE + textwrap.dedent(source))
        self.gates.append(GateEntry(module=name, **options))

    def gate(self, name, body, *, style="def", **options):
        body = textwrap.indent(textwrap.dedent(body), " " * 8)
        self.gate_file(
            name, f"class Gate:\n    {style} check(self, response, context):\n{body}", **options
        )

    def plugin(self, name, body, *, manifest="", **options):
        body = textwrap.indent(textwrap.dedent(body), " " * 4)
        self.write(f"plugins/{name}/plugin.yaml", manifest)
        self.write(f"plugins/{name}/__init__.py", f"{PRELUDE}def register(ctx):\n{body}")
        self.plugins.enabled.append(name)
        self.plugins.entries[name] = PluginEntry(**options)

    def transform(self, name, expression, **options):
        """A plugin that transforms `text` on every surface."""
        body = f"""
            change = lambda text: {expression}
            ctx.register_hook("transform_llm_output", lambda response_text: change(response_text))
            ctx.register_hook("transform_interim_output", change)
        """
        self.plugin(name, body, **options)

    def load(self, **filters):
        pipeline = load_pipeline(self.path, self.gates, self.plugins, FilterSettings(**filters))
        pipeline.on_decisions = lambda origin, decisions: self.decisions.extend(decisions)
        pipeline.on_failing = self.failing.append
        return pipeline

    @property
    def verdicts(self):
        return [(decision.hook, decision.verdict, decision.applied) for decision in self.decisions]


@pytest.fixture
def probe(monkeypatch):
    module = types.ModuleType("probe")
    module.seen = []
    monkeypatch.setitem(sys.modules, "probe", module)
    return module


@pytest.fixture
def home(tmp_path, probe):
    return Home(tmp_path)


@pytest.fixture
def secret():
    return "ghp_" + "aB3dE6gH9jK2" * 3
