"""Appends what was delivered to a JSON Lines file. Set `passive: true` and `options.path`.

A passive gate sees text after the filters, so the file holds nothing that they caught.
"""

import json
from datetime import UTC, datetime
from pathlib import Path


class AuditLog:
    def __init__(self, path):
        self.path = Path(path).expanduser()

    def check(self, response, context):
        record = {key: context[key] for key in ("session_id", "surface", "verdict")}
        record |= {"at": datetime.now(UTC).isoformat(), "text": response}
        with self.path.open("a", encoding="utf-8") as file:
            file.write(json.dumps(record) + "\n")
