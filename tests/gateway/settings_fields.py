"""Lists every setting that the config's structs define."""

from typing import get_args, get_origin

import msgspec

from gateway.config.platforms import find_platforms


def section_types():
    """Return the type of the section of every platform that loads, by the platform's name."""
    return find_platforms(lambda _: True)[0]


def structs_in(kind, name):
    if isinstance(kind, type) and issubclass(kind, msgspec.Struct):
        yield kind, name
    for inner in get_args(kind):
        yield from structs_in(inner, name + {list: "[]", dict: ".NAME"}.get(get_origin(kind), ""))


def fields_of(struct, prefix=""):
    """Each setting's name, its field, and whether it only holds further settings."""
    for field in msgspec.structs.fields(struct):
        if field.name in getattr(struct, "derived", ()):
            continue
        name = prefix + field.encode_name
        inner = list(structs_in(field.type, name))
        if name == "platforms":
            inner = [(kind, f"platforms.{it}") for it, kind in section_types().items()]
        yield name, field, bool(inner)
        for kind, path in inner:
            yield from fields_of(kind, f"{path}.")
