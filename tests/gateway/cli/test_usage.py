"""`sluice usage` never lets a mistaken filter pass for someone who has cost nothing."""

import pytest

from tests.gateway.cli.shell import data, refusal
from tests.gateway.world import OWNER


@pytest.mark.parametrize("option", ["--person", "--chat"])
async def test_an_id_without_its_platform_is_refused(world, option):
    await world.start()
    await world.ask("hello")
    assert [it["calls"] for it in await data(world, "usage", option, f"telegram:{OWNER}")] == [1]
    assert "PLATFORM:ID" in await refusal(world, "usage", option, str(OWNER))
