"""Imports python-telegram-bot without two parts that Sluice never uses, which double its cost.

It loads cryptography for Telegram Passport, and carries on when that import fails. It also loads
httpx for its own transport, which `api` replaces.
"""

import importlib
import sys
import threading
from types import ModuleType
from typing import Any


class _ImportBlocker:
    """Makes the import of cryptography fail, in this thread only, since another may need it."""

    def __init__(self) -> None:
        self._thread = threading.get_ident()

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "cryptography" and threading.get_ident() == self._thread:
            raise ModuleNotFoundError(name=name)


class _DeferredHttpx(ModuleType):
    """Stands for httpx in the library, and imports it if a plugin uses the library's transport."""

    def __init__(self) -> None:
        super().__init__("httpx")
        self._thread = threading.get_ident()  # any other that finds this gets the real names

    def __getattr__(self, name: str) -> Any:
        is_importing = sys.modules.get("httpx") is self and threading.get_ident() == self._thread
        if is_importing and name in ("AsyncClient", "Proxy", "URL"):
            return object  # the library's annotations name these while it is being imported
        self.step_aside()
        return getattr(importlib.import_module("httpx"), name)

    def step_aside(self) -> None:
        if sys.modules.get("httpx") is self:
            sys.modules.pop("httpx", None)


def import_library() -> None:
    blocker, httpx = _ImportBlocker(), _DeferredHttpx()
    sys.meta_path = [blocker, *sys.meta_path]
    sys.modules.setdefault("httpx", httpx)
    try:
        importlib.import_module("telegram")
    finally:
        httpx.step_aside()
        sys.meta_path = [finder for finder in sys.meta_path if finder is not blocker]
