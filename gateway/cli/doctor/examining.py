"""Runs checks side by side, each with a time limit, and prints what they find."""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from functools import partial

import click
import structlog

from adapters.errors import Misconfigured
from adapters.terminal.view import escape_controls
from adapters.types import Finding
from gateway.cli.common import set_up_logging
from gateway.config.settings import Config
from hooks.filters import Filters
from hooks.settings import FilterSettings

log = structlog.get_logger()
Examination = Callable[[Config], AsyncIterator[Finding]]
ok, warning, error = (partial(Finding, level) for level in ("ok", "warning", "error"))

SECONDS = 20.0  # for each finding of a check
NETWORK_FIX = "Check that the server is up, and the network, HTTPS_PROXY and its address."
COLOURS = {"ok": "green", "warning": "yellow", "error": "red"}


def examine(config: Config, checks: Mapping[str, Examination], patience: float = 1) -> bool:
    """Run the checks together, print what they find in order, and tell whether all is well."""

    async def every() -> bool:
        well = True
        findings = (_findings(config, *it, SECONDS * patience) for it in checks.items())
        for task in [*map(asyncio.create_task, findings)]:
            for finding in await task:
                show(config, finding)
                well &= finding.level != "error"
        return well

    set_up_logging(config, "critical")
    return asyncio.run(every())


async def _findings(
    config: Config, subject: str, check: Examination, seconds: float
) -> list[Finding]:
    found = []
    try:
        async with asyncio.timeout(seconds) as limit:
            async for finding in check(config):
                found.append(finding)
                limit.reschedule(asyncio.get_running_loop().time() + seconds)
    except TimeoutError:
        found.append(error(f"{subject} gave no answer in {seconds:g} seconds", NETWORK_FIX))
    except Misconfigured as refusal:
        found.append(error(f"{subject} cannot be used", str(refusal)))
    except Exception as failure:
        log.debug("a check failed", exc_info=True)
        fix = "Correct that, or set `log_level: debug` to see more."
        found.append(error(f"{subject} cannot be checked: {failure}", fix))
    return found


def show(config: Config, finding: Finding) -> None:
    text = finding.what + (f"\nFix: {finding.fix}" if finding.fix else "")
    text = escape_controls(Filters(FilterSettings(), config.credentials).redact(text))
    level = click.style(f"{finding.level:8}", fg=COLOURS[finding.level])
    click.echo(level + text.replace("\n", "\n" + " " * 8))
