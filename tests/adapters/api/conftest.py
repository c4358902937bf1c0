import openai
import pytest

from tests.adapters.api.serving import FILES, GUEST, OWNER


@pytest.fixture
async def start(world):
    clients = []

    async def start(**config):
        keys = [{"key": OWNER, "role": "owner"}, {"key": GUEST}]
        base = {"platforms": {"api": {"keys": keys}}, "model": {"retries": 0}}
        await world.start(base | config, FILES)
        url = f"http://127.0.0.1:{world.node.port}/v1"
        clients.append(openai.AsyncOpenAI(base_url=url, api_key=OWNER, timeout=20))
        return clients[-1]

    yield start
    for client in clients:
        await client.close()


@pytest.fixture
def model(world):
    return world.model
