"""The page itself, in headless Chromium."""

import os
import shutil

import pytest
from playwright.async_api import async_playwright, expect

from tests.fakes.model import Reply
from tests.gateway.console.conftest import CONFIG, TOKEN
from tests.gateway.review.reviewing import WAIT, held, setup
from tests.gateway.world import OTHER_OWNER, STRANGER, merged

HTML = '<script>document.title="run"</script><img src=x onerror="document.title=1"><b>bold</b>'
ABSENT = "Chromium is not installed"


@pytest.fixture
async def page(console):
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(ABSENT)
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(
            executable_path=program, chromium_sandbox=os.geteuid() != 0
        )
        page, complaints, requests = await browser.new_page(), [], []
        page.on("pageerror", complaints.append)
        page.on("console", lambda it: "Failed to load" in it.text or complaints.append(it.text))
        await page.goto(console.link)
        page.on("request", requests.append)
        yield page
        assert complaints == []  # which is where a breach of the policy is reported
        assert all(it.url.startswith(console.url) for it in requests)
        assert TOKEN not in str([page.url, *((it.url, it.headers) for it in requests)])
        await browser.close()


async def go(page, name):
    await page.get_by_role("link", name=name).press("Enter")


async def shows_as_text(page, times):
    await expect(page.get_by_text(HTML)).to_have_count(times)
    assert await page.locator("main script, main img, main b").count() == 0
    assert await page.title() == "Sluice"
    assert await page.evaluate("document.documentElement.scrollWidth <= innerWidth")


async def test_a_conversation_is_found_and_read_by_keyboard_and_html_stays_text(
    page, console, world
):
    await expect(page.get_by_text("No turns in the last day.")).to_have_count(2)
    world.model.replies(Reply(HTML, calls=[("echo", HTML)]), f"utilise {HTML}", "Other.")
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
    for key in ("Tab", "Tab", "Enter"):
        await page.keyboard.press(key)
    await expect(page.locator("del")).to_have_text("utilise")
    await shows_as_text(page, 6)  # the list, the user, two segments, the arguments and the diff

    await page.set_viewport_size({"width": 360, "height": 700})
    await shows_as_text(page, 6)
    await go(page, "All turns")
    await expect(page.get_by_role("searchbox")).to_have_value("needle")


async def test_an_operator_approves_edits_and_rejects_on_a_phone(page, world):
    await page.set_viewport_size({"width": 360, "height": 700})
    config, files = setup()
    world.configure(merged(CONFIG, config), files)
    await world.ask("/reload")
    world.model.script = lambda _: Reply(f"A refund: `{HTML}`")
    for _ in range(3):
        await held(world, "money back?", OTHER_OWNER)
    await go(page, "Reviews")
    await expect(page.locator("div.text", has_text=HTML)).to_have_count(3)
    await shows_as_text(page, 6)  # each draft, and its editor

    reject = page.get_by_role("button", name="Reject")
    await reject.first.click()
    await expect(reject).to_have_count(2)
    await page.get_by_role("button", name="Approve", exact=True).first.click()
    await expect(reject).to_have_count(1)
    await page.get_by_text("Edit", exact=True).click()
    await page.get_by_role("textbox").fill("Half of it.")
    await page.get_by_role("button", name="Approve the edited text").click()
    await expect(page.get_by_text("Nothing waits")).to_be_visible()
    await world.settled()
    rejected, *sent = (it for it in world.chat(OTHER_OWNER).texts if it != WAIT)
    assert "rejected" in rejected
    assert sent == [f"A refund: {HTML}", "Half of it."]


async def test_an_operator_manages_and_tries_texts_on_a_phone(page, console, world):
    await page.set_viewport_size({"width": 360, "height": 700})
    await console.add_job(HTML)
    await console.add_goal(HTML)
    await world.ask("let me in", STRANGER)
    await world.query("UPDATE pairing_codes SET name = ? RETURNING id", HTML)
    await go(page, "Manage")
    await shows_as_text(page, 3)
    for paused in (1, 2):
        await page.get_by_role("button", name="Pause").first.press("Enter")
        await expect(page.get_by_role("button", name="Resume")).to_have_count(paused)
    await page.keyboard.press("Enter")  # the focus has stayed on the job's button
    await expect(page.get_by_text("next run")).to_be_visible()
    await page.get_by_role("button", name="Approve as owner").click()  # its question is dismissed
    await page.get_by_role("button", name="Approve as guest").click()
    await expect(page.get_by_text("Nobody is waiting")).to_be_visible()
    assert await world.query("SELECT role FROM paired") == [{"role": "guest"}]

    await go(page, "Playground")
    await page.get_by_role("textbox", name="Text").fill(f"🙂 **utilise** `{HTML}`")
    await page.keyboard.press("Control+Enter")
    await expect(page.locator("[data-style=bold]")).to_have_text("use")
    await expect(page.locator("[data-style=code]")).to_have_text(HTML)
    assert await page.locator("main script, main img, main b").count() == 0

    await world.stop()
    await page.get_by_role("button", name="Run").click()
    await expect(page.get_by_role("alert")).to_have_text("The gateway does not answer.")
