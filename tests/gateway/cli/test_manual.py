import re
from pathlib import Path

import click

from gateway.cli import main


def commands(group, path):
    context = click.Context(group)
    for name in group.list_commands(context):
        command = group.get_command(context, name)
        if isinstance(command, click.Group):
            yield from commands(command, f"{path} {name}")
        else:
            yield f"{path} {name}", command


def test_the_manual_has_every_command_with_exactly_its_flags():
    manual = (Path(__file__).parents[3] / "docs/cli.md").read_text()
    for name, command in commands(main, "sluice"):
        usages = re.findall(rf"^\| `({name}\b.*?)`", manual, re.MULTILINE)
        flags = {flag for it in command.params if isinstance(it, click.Option) for flag in it.opts}
        assert usages, name
        assert set(re.findall(r"(?<!\w)--?[a-z-]+", " ".join(usages))) == flags, name
