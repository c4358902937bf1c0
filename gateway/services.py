"""What the parts of one running node share. Nothing here can be changed by those who use it."""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Protocol

import aiohttp

from adapters import create
from adapters.base import Adapter
from agent.prices import Prices
from gateway.clock import Clock
from gateway.config.active import ActiveConfig
from gateway.metrics import Metrics
from gateway.store.database import Database
from gateway.store.free_space import Room


@dataclass(slots=True)
class PlatformStatus:
    """How a platform that this node holds is doing. Its listener keeps it up to date."""

    heard: float = field(default_factory=time.monotonic)
    connected: bool = False
    trouble: str = ""
    failed: bool = False  # it has given up until a restart


class NodeView(Protocol):
    """The running node, as the layers below it see it."""

    @property
    def name(self) -> str: ...

    @property
    def config(self) -> ActiveConfig:
        """The active config. A reload replaces it, so take it once for anything that must agree."""

    @property
    def leased(self) -> bool:
        """Whether the other nodes still count this one as alive."""

    @property
    def platforms(self) -> Mapping[str, PlatformStatus]:
        """The routes that this node holds."""

    async def reload(self) -> str:
        """Read the config, hooks and tools again, and return a report for an owner."""

    async def describe_health(self) -> list[str]:
        """One line for each part, for an owner."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Services:
    node: NodeView
    db: Database
    room: Room
    http: aiohttp.ClientSession
    clock: Clock
    adapters: Mapping[str, Adapter]  # by route
    metrics: Metrics = field(default_factory=Metrics)
    prices: Prices = field(default_factory=Prices)

    async def adapter_to_describe(self, platform: str) -> Adapter:
        """Return an adapter for its `abilities` and `render`, even if this node runs none.

        Raises `Misconfigured` if the platform's library is not installed.
        """
        config = self.node.config
        # One that is made here never connects. Its imports would stall the loop.
        return self.adapters.get(platform) or await asyncio.to_thread(
            create, platform, config.platform(platform), self.http, config.config.home
        )
