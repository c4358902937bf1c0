"""The two kinds of question that setup asks."""

import sys

import click


def choose(question: str, *choices: str) -> str:
    """Ask for one of `choices`, of which the first is the default."""
    return str(click.prompt(question, choices[0], type=click.Choice(choices, case_sensitive=False)))


def ask(question: str, *, secret: bool) -> str:
    """Ask for a line of text, which may be empty."""
    hidden = secret and sys.stdin.isatty()
    return str(click.prompt(question, "", hide_input=hidden, show_default=False)).strip()
