"""Tools: the registry that tool files write to, and the built-ins."""
