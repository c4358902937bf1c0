"""Keeps text from pinging people. Telegram has no switch for it, and finds each @name itself."""

from __future__ import annotations

import re

from adapters.types import Chunk, Entity

MOST_ENTITIES = 100
HANDLE = re.compile(r"(?<![\w/])@\w{3,32}\b", re.ASCII)
OPAQUE = {"code", "pre", "text_link"}  # Telegram finds no mention inside these


def silenced(chunk: Chunk) -> Chunk:
    """Set each @name as code. Where code cannot go, a full-width @ takes the place of the real."""
    entities = [e for e in chunk.entities if not (e.url or "").lower().startswith("tg:")]

    def silence(match: re.Match[str]) -> str:
        start = len(chunk.text[: match.start()].encode("utf-16-le", "replace")) // 2
        end = start + len(match[0])
        around = [e for e in entities if e.offset < end and start < e.offset + e.length]
        if any(e.type in OPAQUE for e in around):
            return match[0]
        if len(entities) < MOST_ENTITIES and all("blockquote" in e.type for e in around):
            entities.append(Entity("code", start, end - start))
            return match[0]
        return "＠" + match[0][1:]

    text = HANDLE.sub(silence, chunk.text) if "@" in chunk.text else chunk.text
    return Chunk(text, tuple(sorted(entities, key=lambda entity: entity.offset)))
