"""Imports python-telegram-bot without two optional parts that double its cost.

It loads cryptography for Telegram Passport, and httpx loads rich and click for its command line.
Both carry on when the import fails.
"""

import importlib
import sys
import threading


class _Refuser:
    """Only this thread's imports fail, since another may really need these modules."""

    def __init__(self) -> None:
        self._thread = threading.get_ident()

    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name in ("cryptography", "httpx._main") and threading.get_ident() == self._thread:
            raise ModuleNotFoundError(name=name)


def import_library() -> None:
    refuser = _Refuser()
    sys.meta_path = [refuser, *sys.meta_path]
    try:
        importlib.import_module("telegram")
    finally:
        sys.meta_path = [finder for finder in sys.meta_path if finder is not refuser]
