"""Repairs lone surrogates, which a Python string can hold and UTF-8 cannot.

They come from a JSON or YAML escape, from an emoji that was cut in half, and from bytes on a
command line that are not UTF-8. Text is repaired once, where it enters Sluice, so that all code
behind those entrances may encode, store and send any string that it holds.
"""

from typing import TypeVar, cast

T = TypeVar("T")


def repair_surrogates(value: T) -> T:
    """Join surrogates that form a pair, and replace each lone one with U+FFFD.

    Dicts, lists and tuples are copied with their strings repaired, and any other value is returned
    as it is. A subclass of `str` comes back as a plain `str`, so no code of a hook travels with it.
    """
    repaired: object = value
    if isinstance(value, str):
        if type(value) is not str or not value.isascii():
            units = str.encode(value, "utf-16-le", "surrogatepass")
            repaired = units.decode("utf-16-le", "replace")
    elif isinstance(value, dict):
        repaired = {repair_surrogates(key): repair_surrogates(it) for key, it in value.items()}
    elif isinstance(value, list):
        repaired = [repair_surrogates(item) for item in value]
    elif isinstance(value, tuple):
        repaired = tuple(repair_surrogates(item) for item in value)
    return cast("T", repaired)
