"""Translates between each chat platform and Sluice's neutral types.

A platform is a package here, or a module that another distribution names in an entry point (see
`finding`). It has a `Settings` struct (see `settings`) and `create(settings, http)`, which imports
the client library and returns an `Adapter` (see `base`).

The gateway calls `listen`, and the adapter hands it each message as an `Inbound`. To answer, the
gateway has the adapter `render` Markdown into chunks, and then `send` each one. Network platforms
share `remote`, `payloads` and `channel_feed`, and the terminal and the HTTP API share `local`.
`render` reads the Markdown, and `conformance` tries whether an adapter keeps to the contract.

These must always hold:

- An adapter knows no model, prompt or toolset, and imports nothing else of Sluice.
- A message is confirmed to the platform only after `Intake.accept` has returned, and its id is the
  same when it is delivered again.
- Each outgoing call makes one attempt and raises only what `errors` defines. Order, pacing, retries
  and previews belong to the gateway.
- What differs between platforms is data, in `Abilities` and `Settings`. The gateway never asks
  which platform it has.
- Incoming text is passed on as it came, and the intake repairs its lone surrogates.
- No error or log line holds a token, and no outgoing text notifies anyone.
- A platform that is not configured never loads its client library.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pathlib import Path

    import aiohttp

    from adapters.base import Adapter
    from adapters.settings import PlatformSettings


def create(
    name: str, settings: PlatformSettings, http: aiohttp.ClientSession, home: Path
) -> Adapter:
    """Build the adapter of the platform `name`. It makes no connection yet.

    Raises `Misconfigured` if its library is not installed, or another distribution's is broken.
    """
    from adapters import finding

    with finding.blaming(name):
        adapter: Adapter = finding.load(name).create(settings, http)
        adapter.keep_state_in(home / "platforms" / name)
    return adapter
