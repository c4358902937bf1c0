"""Chooses how a file is read, and runs the converter under its limits."""

import io
import json
import os
import re
import subprocess
import threading
from collections.abc import Iterator
from pathlib import PurePath

import structlog

from agent.child_process import last_line, run_module
from agent.decoding import decode_in_pieces
from agent.documents.parts import DAMAGED, TOO_LARGE, UNSUPPORTED, DocumentText, Part, Unreadable

log = structlog.get_logger()
CONVERSION_SECONDS = 20
QUEUE_SECONDS = 60
_converters = threading.BoundedSemaphore(2)  # each may take as much memory as its cap allows
# A PDF, a ZIP archive (today's office formats), an OLE file (the older ones), and RTF.
_SIGNATURE = re.compile(rb"\s{0,1000}%PDF-|PK\x03\x04|\xd0\xcf\x11\xe0|\{\\rtf")
_HTML_START = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype html|html|table)", re.IGNORECASE)


def read_document(data: bytes, name: str, *, render_html: bool = True) -> DocumentText:
    """Read a file by what it holds, whatever its name says. Only HTML is also told by its name.

    Without `render_html`, a page gives its source. This blocks, so keep it off the event loop.
    Raises `Unreadable`.
    """
    if _SIGNATURE.match(data):
        return DocumentText(_convert(data, "detect"))
    if render_html and is_html(data, name):
        return DocumentText(_convert(data, "html"))
    pieces, encoding = decode_in_pieces(data)
    return DocumentText(_plain_text(pieces), "" if encoding.startswith("utf") else encoding)


def is_html(data: bytes, name: str) -> bool:
    """Whether it is a web page. Many programs export one under the name of an office file."""
    ending = PurePath(name).suffix.lower()
    if ending in ("", ".doc", ".xls"):
        return bool(_HTML_START.match(data))
    return ending in (".htm", ".html", ".xhtml")


def _plain_text(pieces: Iterator[str]) -> Iterator[Part]:
    try:
        yield from (Part("", piece) for piece in pieces)
    except UnicodeError:
        raise Unreadable(UNSUPPORTED) from None


def _convert(data: bytes, kind: str) -> Iterator[Part]:
    if not _converters.acquire(timeout=QUEUE_SECONDS):
        raise Unreadable("too many documents are being read just now")
    try:
        child = run_module("agent.documents.converter", kind, data=data, timeout=CONVERSION_SECONDS)
    except subprocess.TimeoutExpired:
        raise Unreadable(f"reading it takes more than {CONVERSION_SECONDS} seconds") from None
    except OSError as error:
        raise Unreadable(f"the converter did not start ({error.strerror})") from None
    finally:
        _converters.release()
    if child.returncode:
        raise _failure(child)
    return (Part(*json.loads(line)) for line in io.BytesIO(child.stdout))


def _failure(child: subprocess.CompletedProcess[bytes]) -> Unreadable:
    said = last_line(child.stderr)[:200]
    if child.returncode == os.EX_DATAERR:
        return Unreadable(said)
    # Only the type of an error is logged, since its message may quote the file.
    log.warning("the document converter failed", status=child.returncode, error=said.split(":")[0])
    # Native code aborts when it is refused memory, and a parser raises on what it cannot follow.
    return Unreadable(TOO_LARGE if child.returncode < 0 else DAMAGED)
