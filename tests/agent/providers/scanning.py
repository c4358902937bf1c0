"""Runs the scanner of a model's text over every way of cutting that text."""

import json

from agent.providers.text.scanner import TextScanner


def scan(pieces, cut_off=False, tools=("clock", "write_file")):
    """What is shown, and each call as its name and its arguments."""
    scanner, shown = TextScanner(tools), ""
    for piece in pieces:
        before, text = scanner.began_inside, scanner.feed(piece)
        shown = shown + text if before == scanner.began_inside else text
    shown += scanner.finish(cut_off)
    return shown, [(it.name, it.name and json.loads(it.arguments)) for it in scanner.calls]


def strip(pieces, cut_off=False):
    return scan(pieces, cut_off)[0]


def cuttings(text):
    return [list(text), *([text[:n], text[n:]] for n in range(len(text)))]
