"""The built-in toolsets that need the store, as arguments for `registry.register`."""

from gateway.toolsets import memory, scheduling

TOOLS = [memory.TOOL, scheduling.TOOL]
