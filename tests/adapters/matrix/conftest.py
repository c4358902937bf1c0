"""`matrix` is a world on a real Synapse, and `encrypted` runs a test in either kind of room."""

import asyncio
import dataclasses
import os

import pytest

from adapters.matrix.adapter import Matrix
from tests import synapse
from tests.adapters.matrix.homeserver import matrix_world
from tests.adapters.matrix.talking import MatrixWorld


@pytest.fixture
async def matrix(request, tmp_path, monkeypatch):
    """In a test marked `paced` the bot has Synapse's default limits, and keeps its own."""
    server = await asyncio.to_thread(synapse.shared)
    if not (paced := bool(request.node.get_closest_marker("paced"))):
        unpaced = dataclasses.replace(Matrix.abilities, chat_rate=None, assumed_rate=None)
        monkeypatch.setattr(Matrix, "abilities", unpaced)
    monkeypatch.setattr(os, "environ", dict(os.environ))  # a home's .env is exported
    async with matrix_world(server, tmp_path / "home", limited=paced, world=MatrixWorld) as world:
        world.forks = True
        world.owner = await world.platform.person("Ann")
        yield world
    assert world.platform.refused == []
    assert world.model.refusals == []


@pytest.fixture(params=["plain", "encrypted"])
def encrypted(request):
    return request.param == "encrypted"
