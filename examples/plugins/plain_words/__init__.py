"""An interim transform. With `preserve: true`, Sluice checks that it changes only prose."""

import re

from hooks import map_prose

PHRASES = {"I am going to": "I'll", "in order to": "to", "take a look at": "check"}
STOCK = re.compile(rf"\b(?:{'|'.join(PHRASES)})\b")


def shorten(prose):
    return STOCK.sub(lambda match: PHRASES[match[0]], prose)


def transform(text):
    shortened = map_prose(shorten, text)
    return shortened if shortened != text else None


def register(ctx):
    ctx.register_hook("transform_interim_output", transform)
