"""`sluice hooks`."""

import asyncio
import time
from pathlib import Path
from textwrap import indent
from typing import get_args

import click

from agent.tools.discovery import install_package
from gateway.cli.asking import lend_models
from gateway.cli.common import configured, create, set_up_logging
from gateway.cli.output import Output, forms
from gateway.cli.periods import since_option
from gateway.cli.replay import check_cases, check_history, is_chat
from gateway.cli.replay_report import Report, diff
from gateway.config.settings import Config
from gateway.runtime.loading import activate
from hooks.importing import is_imported_by_gates
from hooks.loading import find_plugins
from hooks.outcome import Origin
from hooks.pipeline import Pipeline
from hooks.settings import Surface, name_gates
from hooks.step import HookInfo
from hooks.testing import load_hook
from hooks.trial import describe_fate, trial_text, try_text

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
TEMPLATE = '''\
from hooks import Hook, HookResult


class Gate(Hook):
    def check(self, response, context):
        """Return True to pass. In place of "block", "nudge" has the model answer again."""
        if "bluebird" in context["visible_text"].lower():
            return HookResult(False, "block", "I can't discuss that.")
        return True
'''
NEXT_STEPS = """\
Wrote {path}. Try it: sluice hooks test {name} "It is Bluebird."
To enable it, add this to config.yaml, and then restart or send /reload:

agent:
  gates:
    - module: "{name}\""""


@click.group()
def hooks() -> None:
    """List, write and try gates and plugins. Nothing is sent, and only `policy` calls a model."""


@hooks.command("list")
@forms
def list_(form: str | None) -> None:
    """Show the enabled hooks in their order, and then those that are off."""
    config = configured("critical")
    out, gates = Output(config), config.settings.agent.all_gates
    pipeline = activate(config).pipeline
    stems = sorted(path.stem for path in config.home.glob("hooks/[!_.]*.py"))
    files = [it for it in stems if not is_imported_by_gates(it)]  # one that is in use is not off
    found = [("gate", name) for name in (*dict(name_gates(gates)), *files)]
    found += [("plugin", folder.key) for folder in find_plugins(config.home)]
    enabled = {(str(hook.kind), hook.key): hook for hook in pipeline.hooks}
    listed = {key: enabled.get(key) for key in (*enabled, *found)}
    out.rows((_row(*key, hook) for key, hook in listed.items()), form)


def _row(kind: str, name: str, hook: HookInfo | None) -> dict[str, str | None]:
    state = "off"
    if hook:
        state = "passive" if hook.options.passive else "shadow" if hook.options.shadow else "on"
        state = hook.fault or state
    stream, error = (hook.options.stream, hook.reasons() or None) if hook else (None, None)
    return {"name": name, "kind": kind, "state": state, "stream": stream, "error": error}


@hooks.command()
@click.argument("name")
def new(name: str) -> None:
    """Write a working gate to start from."""
    home = configured().home
    plugins = {it for folder in find_plugins(home) for it in (folder.name, folder.key)}
    if name in plugins | {path.parent.name for path in home.glob("hooks/*/__init__.py")}:
        raise click.ClickException(f"the name {name} is taken; see `sluice hooks list`")
    click.echo(NEXT_STEPS.format(path=create(home / "hooks", name, TEMPLATE), name=name))


@hooks.command("test")
@click.argument("name")
@click.argument("text")
@click.option("--surface", type=click.Choice(get_args(Surface)), default="final", show_default=True)
@click.option("--platform", default="", metavar="NAME", help="For the hook's context.")
@click.option("--user-message", default="", metavar="TEXT", help="For the hook's context.")
@click.option("--tool", default="", metavar="NAME", help="For the context of a call or result.")
def try_(
    name: str, text: str, surface: Surface, platform: str, user_message: str, tool: str
) -> None:
    """Take TEXT through one hook, enabled or not, and the filters."""
    if not text.strip():
        raise click.ClickException("the text is blank, and no hook sees a blank text")
    config, out, pipeline = _load(name)
    set_up_logging(config, "error")  # for the traceback of a call that fails
    in_chat = is_chat(platform, config)
    origin = Origin(platform=platform, user_message=user_message, in_chat=in_chat)
    try:
        pending = trial_text(text, surface, origin, tool)
    except ValueError as error:
        raise click.ClickException(str(error)) from None
    outcome = asyncio.run(try_text(pipeline, pending))
    if all(it.stage == "filter" for it in outcome.decisions):
        out.aside(f"{name} does not see {surface} text.")
    for it in outcome.decisions:
        unused = "" if it.applied else " (not applied)"
        out.line(f"{it.stage} {it.hook}: {it.verdict}{unused} in {it.seconds * 1000:.2f} ms")
        changes = diff(it.before, it.after) if it.verdict == "rewrite" else ""
        for part in filter(None, (it.detail, changes)):
            out.line(indent(part, "  "))
    if outcome.shown and all(it.stage != "filter" for it in outcome.decisions):
        began = time.perf_counter()  # the pipeline records only a redaction
        pipeline.filters.scan(outcome.shown.text)
        out.line(f"filter filters: pass in {(time.perf_counter() - began) * 1000:.2f} ms")
    if fate := describe_fate(pending, outcome):
        out.line(fate)
    if outcome.shown:
        out.line(f"The chat would get:\n{indent(outcome.shown.text, '  ')}")
    if any(it.verdict == "error" for it in outcome.decisions):
        raise SystemExit(1)


@hooks.command()
@click.argument("name")
@since_option
@click.option("--cases", type=FILE, help="Check this YAML list of texts, in place of history.")
@click.option("--limit", type=click.IntRange(0), default=50, help="Texts to show of each verdict.")
@click.option("--json", "as_json", is_flag=True, help="Print JSON.")
def replay(name: str, since: float, cases: Path | None, limit: int, as_json: bool) -> None:
    """Report what a hook, enabled or not, would do to the stored conversations."""
    if cases and since:
        raise click.ClickException("--since selects history, so it cannot go with --cases")
    config, out, pipeline = _load(name)
    report = Report(out, limit)
    if cases:
        check_cases(pipeline, config, cases, report)
    else:
        check_history(pipeline, config, since, report)
    report.show(as_json)
    if report.failures:
        raise click.ClickException(f"{report.failures:,} of the cases failed")


def _load(name: str) -> tuple[Config, Output, Pipeline]:
    config = configured("critical")  # a failure to load is an error here, and needs no log
    out, settings = Output(config), config.settings
    install_package(config.home)  # a plugin may import from `tools.registry`
    pipeline = load_hook(
        config.home,
        name,
        gates=settings.agent.all_gates,
        plugins=settings.plugins,
        filters=settings.filters,
        credentials=config.credentials,
        allow_limited=True,
    )
    for hook in pipeline.hooks:
        if hook.fault:
            out.aside(hook.describe_fault())
    meter = lend_models(config, pipeline)

    @click.get_current_context().call_on_close
    def say_cost() -> None:
        if tokens := meter.take().total_tokens:
            out.aside(f"The judge took {tokens:,} tokens.")

    return config, out, pipeline
