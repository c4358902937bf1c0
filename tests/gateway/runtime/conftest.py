import pytest

from tests.gateway.runtime.cluster import Cluster


@pytest.fixture
async def cluster(request, make_world, monkeypatch):
    cluster = Cluster(await make_world(getattr(request, "param", "telegram")), monkeypatch)
    yield cluster
    await cluster.stop()
