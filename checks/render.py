"""Check that texts, and every prefix of them, render whole and within the platforms' rules.

    python -m checks.render FILE...

A file is a JSON array or JSON lines, of objects with a `text` or a `markdown` field.
"""

import argparse
import json
import sys
from pathlib import Path

from tests.adapters.render.readers import PLATFORMS, assert_whole


def read_texts(path: Path) -> list[str]:
    content = path.read_text(encoding="utf-8")
    if path.suffix == ".jsonl":
        records = [json.loads(line) for line in content.split("\n") if line]
    else:
        records = json.loads(content)
    return [record["text"] if "text" in record else record["markdown"] for record in records]


def first_fault(platform: str, text: str) -> str | None:
    for end in range(1, len(text) + 1):
        try:
            assert_whole(platform, text[:end])
        except AssertionError as fault:
            return f"{fault}, in the prefix of {end} characters that ends {text[:end][-60:]!r}"
    return None


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("files", nargs="+", type=Path)
    failed = False
    for path in parser.parse_args().files:
        texts = read_texts(path)
        for platform in PLATFORMS:
            faults = [fault for text in texts if (fault := first_fault(platform, text))]
            prefixes = sum(map(len, texts))
            summary = f"{len(texts)} texts, {prefixes} prefixes, {len(faults)} texts with a fault"
            print(f"{path.name} on {platform}: {summary}", *faults, sep="\n  ", flush=True)
            failed |= bool(faults)
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
