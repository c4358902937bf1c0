"""Imports python-telegram-bot without two optional parts that double its cost.

It loads cryptography for Telegram Passport, and httpx loads rich and click for its command line.
Both carry on when the import fails.
"""

import importlib
import sys
import threading


class _ImportBlocker:
    """Makes those two imports fail, in this thread only, since another may need them."""

    def __init__(self) -> None:
        self._thread = threading.get_ident()

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        # httpx has no switch for its private `_main`. A test notices if it is loaded after all.
        if name in ("cryptography", "httpx._main") and threading.get_ident() == self._thread:
            raise ModuleNotFoundError(name=name)


def import_library() -> None:
    blocker = _ImportBlocker()
    sys.meta_path = [blocker, *sys.meta_path]
    try:
        importlib.import_module("telegram")
    finally:
        sys.meta_path = [finder for finder in sys.meta_path if finder is not blocker]
