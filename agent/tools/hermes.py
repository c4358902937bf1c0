"""The module names that tools written for Hermes Agent import."""

from __future__ import annotations

import sys
from types import ModuleType

from agent.tools.registry import registry
from agent.tools.results import tool_error, tool_result

_package = ModuleType("tools")
_package.__path__ = []
_module = ModuleType("tools.registry")
vars(_module).update(registry=registry, tool_error=tool_error, tool_result=tool_result)
vars(_package).update(registry=_module)


def install() -> ModuleType:
    """Make `from tools.registry import ...` work, and return the `tools` package."""
    sys.modules.update({"tools": _package, "tools.registry": _module})
    return _package
