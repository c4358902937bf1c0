"""One log on stderr, readable on a terminal and JSON otherwise, with every value redacted.

Import this module before anything else that imports structlog.
"""

import logging
import sys
import threading
from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from types import TracebackType
from typing import Any

# structlog imports rich if it can, to draw tracebacks that Sluice does not use. That would cost
# every start 90 ms and 6 MB, and None in sys.modules is Python's way to refuse an import.
sys.modules.setdefault("rich", None)  # type: ignore[arg-type]
try:
    import structlog
finally:
    if sys.modules["rich"] is None:
        del sys.modules["rich"]

# Below these levels, libraries log URLs with tokens, whole messages, or complaints about input.
# A platform quiets its own library, in its `create`.
_LIBRARIES = {
    logging.WARNING: (
        *("aiohttp", "asyncio", "charset_normalizer", "filelock"),
        *("httpcore", "httpx", "httpcore2", "httpx2", "huggingface_hub", "markdown_it", "psycopg"),
        "urllib3",
    ),
    logging.CRITICAL: ("client", "courlan", "htmldate", "mcp", "trafilatura"),
}


class _Stderr(logging.Handler):
    """Looks the stream up each time, since the terminal chat wraps it while it shows a prompt."""

    def emit(self, record: logging.LogRecord) -> None:
        try:
            sys.stderr.write(f"{self.format(record)}\n")
            sys.stderr.flush()
        except Exception:  # noqa: BLE001 - a closed pipe or a library's bad format string
            self.handleError(record)


def configure_logging(level: str, redact: Callable[[str], str]) -> None:
    """Send every logger's records through `redact`. A later call replaces level and filter."""
    terminal, redact = sys.stderr.isatty(), _remembering_words(redact)
    context: list[structlog.typing.Processor] = [
        structlog.contextvars.merge_contextvars,
        structlog.processors.add_log_level,
        structlog.processors.format_exc_info,
    ]
    formatter = structlog.stdlib.ProcessorFormatter(
        foreign_pre_chain=[structlog.stdlib.add_logger_name, *context],
        processors=[
            structlog.stdlib.ProcessorFormatter.remove_processors_meta,
            lambda _logger, _method, event: _redacted(event, redact),
            structlog.processors.TimeStamper("%H:%M:%S" if terminal else "iso", utc=not terminal),
            structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)
            if terminal
            else structlog.processors.JSONRenderer(),
        ],
    )
    handler = _Stderr(level.upper())  # which holds for a logger with a level of its own too
    handler.setFormatter(formatter)
    logging.basicConfig(handlers=[handler], level=level.upper(), force=True)
    for floor, names in _LIBRARIES.items():
        for name in names:
            logging.getLogger(name).setLevel(floor)
    structlog.configure(
        processors=[*context, structlog.stdlib.ProcessorFormatter.wrap_for_formatter],
        wrapper_class=structlog.make_filtering_bound_logger(logging.root.level),
        logger_factory=lambda *_names: logging.getLogger("sluice"),
    )
    # Python prints each of these straight to stderr, past the filter.
    logging.raiseExceptions = False
    logging.captureWarnings(True)
    sys.excepthook = _uncaught
    threading.excepthook = lambda a: _uncaught(a.exc_type, a.exc_value, a.exc_traceback)
    sys.unraisablehook = lambda a: _uncaught(a.exc_type, a.exc_value, a.exc_traceback)


def _remembering_words(redact: Callable[[str], str]) -> Callable[[str], str]:
    """Cache `redact` for short texts. Keys and fixed words recur, and a scan has a fixed cost."""
    remembering = lru_cache(maxsize=256)(redact)
    return lambda text: remembering(text) if len(text) <= 16 else redact(text)


def _uncaught(
    kind: type[BaseException], error: BaseException | None, traceback: TracebackType | None
) -> None:
    if not issubclass(kind, KeyboardInterrupt | SystemExit):
        structlog.get_logger().critical("uncaught exception", exc_info=(kind, error, traceback))


def _redacted(value: object, redact: Callable[[str], str]) -> Any:
    """Filter a value before it is rendered, as escapes would hide a secret from the filter."""
    each = partial(_redacted, redact=redact)
    if isinstance(value, bool | int | float | None):
        return value
    if isinstance(value, Mapping):
        return {redact(str(key)): each(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | frozenset):
        return [each(item) for item in value]
    if isinstance(value, BaseException):
        value = f"{type(value).__name__}: {value}"
    return redact(value.decode(errors="replace") if isinstance(value, bytes) else str(value))
