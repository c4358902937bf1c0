"""The console lists what waits for an owner, and decides it."""

from tests.gateway.console.conftest import CONFIG, on_both_stores
from tests.gateway.review.reviewing import DRAFT, held, setup, shop
from tests.gateway.world import OTHER_OWNER, OWNER, merged


async def with_reviews(console):
    config, files = setup()
    console.world.configure(merged(CONFIG, config), files)
    await console.world.ask("/reload")
    console.world.model.script = shop
    return console.world


@on_both_stores
async def test_an_answer_is_listed_and_edited_once(console):
    world = await with_reviews(console)
    review = await held(world, "money back to ann@example.com?", OTHER_OWNER)
    [row] = await console.get("reviews")
    assert (row["id"], row["draft"]) == (review, DRAFT)
    assert "ann@" not in row["question"]
    blank = " \u200b\n"
    assert "empty" in await console.post("review", 409, id=review, verdict="edited", text=blank)
    await console.post("review", id=review, verdict="edited", text="Half of it.")
    await console.post("review", 409, id=review, verdict="approved")
    await world.sees("Half of it.", OTHER_OWNER)
    await world.sees("by the console")


async def test_a_call_is_shown_as_it_will_run_but_for_sluices_own_credentials(console):
    world = await with_reviews(console)
    await held(world, f"pay ann@example.com {world.platform.token}", OWNER)
    [row] = await console.get("reviews")
    assert row["draft"] == 'pay {"to": "ann@example.com ‹redacted›"}'
