import pytest

from tests.fakes.server import serving
from tests.gateway.guard.desk import Desk, Site


@pytest.fixture
async def site(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    site = Site()
    async with serving(site) as site.url:
        yield site


@pytest.fixture
def desk(site, world):
    return Desk(world, site)
