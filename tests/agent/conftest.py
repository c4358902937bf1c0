import pytest

from agent.providers import model
from agent.tools import registry
from tests.agent.bench import bench_for


@pytest.fixture
def quick_retries(monkeypatch):
    monkeypatch.setattr(model, "FIRST_BACKOFF", 0.001)


@pytest.fixture
def add_tool(monkeypatch):
    """Registers tools for this test alone. `clock` is there already."""

    def add(name, handler):
        registry.register(name, "tests", {"description": name}, lambda args, **_: handler(args))

    monkeypatch.setattr(registry, "tools", {})
    add("clock", lambda args: "noon")
    return add


@pytest.fixture(params=["openai", "responses", "anthropic"])
async def bench(request, tmp_path, quick_retries, add_tool):
    async with bench_for(request.param, tmp_path) as bench:
        yield bench
