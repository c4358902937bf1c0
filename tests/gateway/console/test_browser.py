"""An operator finds people and turns, and reads them."""

import re

from playwright.async_api import expect

from tests.fakes.model import Reply
from tests.gateway.console.browser import (
    HTML,
    PHONE,
    go,
    next_refresh,
    page,  # noqa: F401
    shows_as_text,
)
from tests.gateway.console.conftest import GATE
from tests.gateway.world import OTHER_OWNER, OWNER

# ruff: noqa: F811


async def test_a_conversation_is_found_and_read_by_keyboard_and_html_stays_text(
    page, console, world
):
    await expect(page.get_by_text("No turns in the last day.")).to_have_count(2)
    world.model.replies(Reply(HTML, calls=[("echo", HTML)]), f"utilise `{HTML}`", "Other.")
    await world.ask(f"needle {HTML}")
    await world.ask("something else")
    await console.audited()
    await go(page, "Last hour")
    await expect(page.get_by_role("img", name="Turns over time: 2 turns")).to_be_visible()
    await expect(page.get_by_role("link", name="Last hour")).to_be_focused()

    await go(page, "Conversations")
    await page.get_by_role("searchbox").fill("needle")
    await page.keyboard.press("Enter")
    await expect(page.locator(".entry")).to_have_count(1)
    await expect(page.get_by_role("searchbox")).to_be_focused()
    await go(page, "needle")
    await expect(page.locator("del")).to_have_text("utilise")
    await expect(page.locator(".line[aria-current]")).to_be_focused()
    await shows_as_text(page, 8)  # three lines, the same three as steps, the arguments and the diff
    await page.set_viewport_size(PHONE)
    await shows_as_text(page, 8)
    await page.go_back()
    await expect(page.get_by_role("searchbox")).to_have_value("needle")


async def test_hundreds_of_turns_are_paged_from_the_top_and_back_keeps_the_place(page, console):
    await console.add_turns(322, ties=3)
    for address in ("#conversations", "#conversations?words=question"):
        await page.goto(console.url + address)
        seen = []
        for number in range(7):
            await expect(page.locator("#newest")).to_have_count(min(number, 1))
            await expect(page.locator(".entry p").first).not_to_have_text(seen[-50] if seen else "")
            await expect(page.locator("main")).to_have_attribute("aria-busy", "false")
            await expect(page.locator(".entry").first).to_be_in_viewport()
            seen += await page.locator(".entry p").all_text_contents()
            if number < 6:
                await page.get_by_role("link", name="Older turns").click()
        assert sorted(seen) == [f"question {n:03}" for n in range(322)]

    await page.go_back()
    await expect(page.get_by_role("link", name="Older turns")).to_be_in_viewport()
    chosen = page.get_by_role("link", name=seen[275])
    await chosen.click()
    await expect(page.locator(".line[aria-current]")).to_contain_text(seen[275])
    await expect(page.locator(".line[aria-current]")).to_be_in_viewport()
    await page.go_back()
    await expect(chosen).to_be_in_viewport()
    await expect(chosen).to_be_focused()
    await page.reload()
    await expect(chosen).to_be_in_viewport()


async def test_a_person_is_found_by_name_and_read_whole_on_a_phone(page, console, world):
    await page.set_viewport_size(PHONE)
    await console.reconfigure({"schedules": {"timezone": "Asia/Tokyo"}})
    await console.add_turns(230, OTHER_OWNER, f"Åsa {HTML}")
    await console.add_turns(20, OWNER, "Bob")
    await go(page, "Conversations")
    await page.get_by_role("searchbox").fill("åsa")
    await page.keyboard.press("Enter")
    await go(page, f"telegram:{OTHER_OWNER} · owner")
    await expect(page.get_by_text("answer 229")).to_be_in_viewport()
    day = page.locator("h2.divider").first
    await expect(day).to_have_text(re.compile(r"\w{3} \d{4}-\d\d-\d\d Asia/Tokyo"))
    await shows_as_text(page, 101)  # the heading, and each message's name

    await go(page, "From the start")
    said = []
    for first in ("000", "100", "200"):
        await expect(page.get_by_text(f"question {first}")).to_be_in_viewport()
        said += await page.locator(".line > .text").all_text_contents()
        if first != "200":
            await go(page, "Later")
    assert said == [f"{it} {n:03}" for n in range(230) for it in ("question", "answer")]

    await world.ask("/new", OTHER_OWNER)
    await next_refresh(page)
    await expect(page.locator(".line").last).to_contain_text("Started a new conversation.")


async def test_a_count_leads_to_its_turns_and_the_filters_are_in_the_address(page, console, world):
    gates = [{"module": "policy"}, {"module": "trial", "shadow": True}]
    files = {"hooks/trial.py": GATE.replace("forbidden", "dubious")}
    await console.reconfigure({"agent": {"post_response_hooks": gates}}, files)
    await console.add_turns(200, OTHER_OWNER)  # in this chat, a summary would take the first reply
    world.model.replies("forbidden", "dubious", "lost")
    for text in ("the blocked one", "the shadowed one"):
        await world.ask(text)
    world.platform.blocked.add(OWNER)
    await world.say("the lost one")
    while not await world.query("SELECT 1 FROM transcript WHERE fate <> ''"):
        continue
    await console.audited()
    for count, text in [
        ("1 block", "the blocked one"),
        ("1 would have blocked", "the shadowed one"),
        ("1 not delivered", "the lost one"),
    ]:
        await go(page, "Overview")
        await go(page, count)
        await expect(page.locator(".entry p")).to_have_text([text])
        await expect(page.locator(".entry .tag")).to_have_text([count[2:]])
    await page.get_by_label("Outcome").select_option("Any")
    await expect(page.locator(".entry")).to_have_count(50)
    await page.get_by_label("Hook").select_option("trial")
    await expect(page.locator(".entry")).to_have_count(2)
    await page.get_by_label("Verdict").select_option("any but a pass")
    await expect(page.locator(".entry")).to_have_count(1)
    await page.reload()
    await expect(page.locator(".entry p")).to_have_text(["the shadowed one"])
    await expect(page.get_by_label("Hook")).to_have_value("trial")
    await page.get_by_label("To", exact=True).fill("2020-01-01")
    await page.get_by_role("button", name="Search").click()
    await expect(page.get_by_text("No turn matches.")).to_be_visible()


async def test_a_page_says_that_it_is_stale_while_the_gateway_is_silent(page, console):
    tile = page.locator(".tile", has_text="telegram")
    colour = "it => getComputedStyle(it).getPropertyValue('--tone')"
    await expect(tile).to_contain_text("connected")
    green = await tile.evaluate(colour)
    await page.route("**/api/**", lambda _: None)  # as a suspended process, which refuses nothing
    await next_refresh(page)
    await next_refresh(page)
    await expect(page.get_by_role("alert")).to_have_text("The gateway does not answer.")
    await expect(page.get_by_text("Stale: from")).to_be_visible()
    assert await tile.evaluate(colour) != green
    await page.unroute_all(behavior="ignoreErrors")
    await page.clock.fast_forward(30_000)
    await expect(page.get_by_text("As of")).to_be_visible(timeout=15_000)
    assert await tile.evaluate(colour) == green
