"""Makes small tools for tests."""


def simple(name, handler, toolset="mine", **options):
    """The keywords of one registration."""
    return {"name": name, "toolset": toolset, "schema": {}, "handler": handler, **options}
