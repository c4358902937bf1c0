"""The child process that parses one document.

The file comes on standard input, and each part leaves as a line of JSON. If the file is refused,
the exit status is `EX_DATAERR`, and the cause is the last line of standard error.
"""

import contextlib
import json
import os
import resource
import sys
from collections.abc import Iterable

from agent.decoding import decode_in_pieces
from agent.documents import formats
from agent.documents.parts import TOO_LARGE, Part, Unreadable

MEMORY_BYTES = 512 * 2**20
TEXT_BYTES = 20 * 2**20
CPU_SECONDS = 30  # the gateway ends it sooner, unless the gateway itself was killed


def main(kind: str) -> int:
    _limit_self()
    data = sys.stdin.buffer.read()
    try:
        _write(formats.html_parts(data) if kind == "html" else formats.detected_parts(data))
    except (Unreadable, MemoryError) as error:
        print(error if isinstance(error, Unreadable) else TOO_LARGE, file=sys.stderr)
        return os.EX_DATAERR
    return os.EX_OK


def _limit_self() -> None:
    limits = {
        resource.RLIMIT_DATA: MEMORY_BYTES,
        resource.RLIMIT_CPU: CPU_SECONDS,
        resource.RLIMIT_CORE: 0,  # a dump would be a copy of the file that nothing erases
    }
    for name, limit in limits.items():
        with contextlib.suppress(ValueError):  # it is lower already, or macOS does not take it
            resource.setrlimit(name, (limit, limit))


def _write(parts: Iterable[Part]) -> None:
    size, has_text = 0, False
    for label, text in parts:
        data = text.replace("\0", "").strip().encode(errors="replace")
        size, has_text = size + len(data), has_text or bool(data)
        if size > TEXT_BYTES:
            raise Unreadable(TOO_LARGE)
        pieces, _ = decode_in_pieces(data, "utf-8")
        for piece in pieces:
            sys.stdout.buffer.write(json.dumps([label, piece], ensure_ascii=False).encode() + b"\n")
    if not has_text:
        raise Unreadable("it has no text, and may be a scan or hold only pictures")


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
