"""An action in the browser reaches the one target that it names, once."""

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
from tests.gateway.review.reviewing import WAIT, admit_guest, held, setup
from tests.gateway.world import GUEST, OTHER_OWNER, STRANGER

# ruff: noqa: F811

SLOW = """
import asyncio, pathlib
from hooks import Hook, HookResult
class Slow(Hook):
    async def check(self, response, context):
        while "slow" in response and not pathlib.Path(__file__ + ".go").exists():
            await asyncio.sleep(0.01)
        return HookResult("bad" not in response, message="No.")
"""


async def click_twice(page, button, redrawn):
    """The second click comes where the first did, once the page has changed under it."""
    await expect(button).to_be_enabled()
    box = await button.bounding_box()
    await page.clock.pause_at(await page.evaluate("Date.now() / 1000 + 1"))
    await page.mouse.click(box["x"] + 9, box["y"] + 9)
    await redrawn()
    await page.mouse.click(box["x"] + 9, box["y"] + 9)
    await page.clock.resume()
    await expect(page.locator("[aria-disabled]")).to_have_count(0)


async def test_requests_appear_by_themselves_and_two_clicks_admit_one(page, world):
    await go(page, "Manage")
    await expect(page.get_by_text("Nobody is waiting")).to_be_visible()
    for stranger in (STRANGER, STRANGER + 1):
        await world.ask("let me in", stranger)
    await next_refresh(page)
    await expect(page.get_by_role("link", name="Manage")).to_have_text("Manage2")
    approve = page.get_by_role("button", name="Approve as guest")
    await click_twice(page, approve.first, lambda: expect(approve).to_have_count(1))
    await expect(page.get_by_role("status")).to_contain_text(f"User{STRANGER} (telegram:{STRANGER}")
    await page.get_by_role("button", name="Approve as owner").click()  # its question is dismissed
    await page.get_by_role("button", name="Deny").click()
    await expect(page.get_by_text("Nobody is waiting")).to_be_visible()
    paired = await world.query("SELECT id, role FROM paired")
    assert paired == [{"id": f"telegram:{STRANGER}", "role": "guest"}]


async def test_two_clicks_pause_a_goal_and_one_for_a_replaced_goal_does_nothing(
    page, console, world
):
    await console.add_goal("tidy up")
    await go(page, "Manage")
    pause, resume = (page.get_by_role("button", name=it) for it in ("Pause", "Resume"))
    await click_twice(page, pause, lambda: expect(resume).to_be_visible())
    [goal] = (await console.get("manage"))["goals"]
    assert (goal["status"], goal["turns"]) == ("paused", 1)

    await console.add_goal("paint")
    await next_refresh(page)
    await expect(pause).to_be_enabled()
    await page.clock.pause_at(await page.evaluate("Date.now() / 1000 + 1"))
    await console.add_goal("sweep")
    await pause.click()
    await expect(page.get_by_role("alert")).to_contain_text("Nothing was done")
    await expect(page.get_by_text("sweep")).to_be_visible()
    assert [it["status"] for it in (await console.get("manage"))["goals"]] == ["active"]


async def test_a_job_reads_as_in_its_chat_and_keeps_the_focus_on_a_phone(page, console, world):
    await page.set_viewport_size(PHONE)
    await console.reconfigure({"schedules": {"timezone": "America/Lima"}})
    await console.add_job(HTML)
    name, due = re.search(r"(Job 1, .*): (next run .*)\.", world.chat().text).groups()
    await console.add_goal(HTML)
    await world.ask("let me in", STRANGER)
    await world.query("UPDATE pairing_codes SET name = ? RETURNING id", HTML)
    await go(page, "Manage")
    await shows_as_text(page, 3)
    await expect(page.get_by_role("heading", name=name)).to_be_visible()
    await page.get_by_role("button", name="Pause").last.focus()
    for label, times in (("Resume", 0), ("Pause", 1)):
        await expect(page.locator(":focus")).to_be_enabled()
        await page.keyboard.press("Enter")
        await expect(page.locator(":focus")).to_have_text(label)
        await expect(page.get_by_text(due)).to_have_count(times)


async def test_an_operator_approves_edits_and_rejects_on_a_phone(page, console, world):
    await page.set_viewport_size(PHONE)
    await console.reconfigure(*setup())
    world.model.script = lambda _: Reply(f"A refund: `{HTML}`")
    for _ in range(2):
        await held(world, "money back?", OTHER_OWNER)
    await go(page, "Reviews")
    await shows_as_text(page, 4)  # each draft, and its editor

    await page.get_by_text("Edit", exact=True).last.click()
    await page.get_by_role("textbox").fill("Half of it.")
    await held(world, "money back?", OTHER_OWNER)
    await next_refresh(page)
    reject = page.get_by_role("button", name="Reject")
    await expect(reject).to_have_count(3)
    await expect(page.get_by_role("textbox")).to_be_focused()  # and what was typed has stayed
    await page.get_by_role("button", name="Approve the edited text").click()
    await expect(reject).to_have_count(2)
    await reject.first.click()
    await expect(reject).to_have_count(1)
    await page.get_by_role("button", name="Approve", exact=True).click()
    await expect(page.get_by_text("Nothing waits")).to_be_visible()
    await world.settled()
    edited, rejected, approved = (it for it in world.chat(OTHER_OWNER).texts if it != WAIT)
    assert (edited, "rejected" in rejected, approved) == ("Half of it.", True, f"A refund: {HTML}")


async def test_a_person_is_blocked_and_erased_after_a_question_that_names_them(
    page, console, world
):
    await page.set_viewport_size(PHONE)
    await admit_guest(world)
    await console.add_turns(200, GUEST, HTML)
    await console.add_turns(3, OTHER_OWNER, "Bob")
    questions = []

    async def agree(dialog):
        questions.append(dialog.message)
        await dialog.accept()

    await go(page, "People")
    await shows_as_text(page, 1)
    row = page.locator(".row", has_text=f"telegram:{GUEST}")
    await row.get_by_role("button", name="Erase").click()  # its question is dismissed
    page.on("dialog", agree)
    await row.get_by_role("button", name="Block").click()
    await expect(row.locator(".tag")).to_have_text("blocked")
    assert len(await world.query("SELECT 1 FROM turns")) == 203
    await row.get_by_role("button", name="Erase").click()
    await expect(page.get_by_role("status")).to_contain_text("Erased", timeout=20_000)
    await expect(row.get_by_role("heading")).to_have_text("(no name)blocked")
    assert [f"{HTML} (telegram:{GUEST})" in it for it in questions] == [True, True]
    await go(page, "Conversations")
    await expect(page.locator(".entry h3 > bdi")).to_have_text(["Bob"] * 3)


async def test_the_playground_is_busy_and_shows_only_the_last_texts_result(page, console, world):
    gates = {"agent": {"post_response_hooks": [{"module": "slow"}]}}
    await console.reconfigure(gates, {"hooks/slow.py": SLOW}, {"file_over": 200})
    await go(page, "Playground")

    async def run(text):
        await page.get_by_role("textbox", name="Text").fill(text)
        await page.keyboard.press("Control+Enter")

    await run(f"🙂 **utilise** `{HTML}`")
    await expect(page.locator("[data-style=bold]")).to_have_text("use")
    await expect(page.locator("[data-style=code]")).to_have_text(HTML)
    assert await page.locator("main script, main img, main b").count() == 0
    await run("slow")
    await expect(page.get_by_text("Running…")).to_have_count(2)
    await run("bad")
    await expect(page.locator(".chunk")).to_have_text("No.")
    async with page.expect_request_finished(lambda it: it.method == "POST"):
        world.write({"hooks/slow.py.go": ""})
    await expect(page.locator(".decision[data-tone=block]")).to_be_visible()
    await expect(page.locator(".chunk")).to_have_text("No.")
    await run("word " * 50)
    await expect(page.get_by_text("As the file answer.md")).to_be_visible()

    await world.stop()
    await page.get_by_role("button", name="Run").click()
    await expect(page.get_by_role("alert")).to_have_text("The gateway does not answer.")
