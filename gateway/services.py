"""What the parts of one running node share."""

from __future__ import annotations

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import aiohttp

from adapters.base import Adapter
from gateway.clock import Clock
from gateway.metrics import Metrics
from gateway.store.database import Database

if TYPE_CHECKING:  # its tools work through these services
    from gateway.config.active import ActiveConfig


@dataclass(slots=True)
class Link:
    """How a platform that this node holds is doing."""

    heard: float = field(default_factory=time.monotonic)
    connected: bool = False
    trouble: str = ""
    failed: bool = False  # it has given up until a restart


@dataclass(slots=True, kw_only=True)
class Services:
    node: str
    db: Database
    http: aiohttp.ClientSession
    clock: Clock
    adapters: dict[str, Adapter]  # by route
    loadout: ActiveConfig  # the newest
    reload: Callable[[], Awaitable[str]]
    metrics: Metrics = field(default_factory=Metrics)
    links: dict[str, Link] = field(default_factory=dict)  # by route
    lease_ends: float = 0  # on the monotonic clock, which runs on while a process is frozen
    unlike_nodes: list[str] = field(default_factory=list)  # whose hooks differ from ours

    @property
    def leased(self) -> bool:
        """Whether the other nodes still count this one as alive."""
        return time.monotonic() < self.lease_ends
