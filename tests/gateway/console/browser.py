"""The page itself, in headless Chromium."""

import os
import shutil

import pytest
from playwright.async_api import async_playwright, expect

from tests.gateway.console.conftest import TOKEN

PHONE = {"width": 360, "height": 700}
HTML = '<script>document.title="run"</script><img src=x onerror="document.title=1"><b>bold</b>'
ABSENT = "Chromium is not installed"
# Chromium would load its address bar's pop-ups for each window, which costs more than the console.
# This list replaces Playwright's, so it repeats the features that use the network or hold up input.
FEATURES_OFF = (
    "WebUIOmniboxPopup,WebUIOmniboxAimPopup,AimEnabled,AvoidUnnecessaryBeforeUnloadCheckSync,"
    "HttpsUpgrades,HttpsFirstBalancedModeAutoEnable,LensOverlay,MediaRouter,"
    "NetworkTimeServiceQuerying,OptimizationHints,PaintHolding,PreconnectToSearch"
)
expect.set_options(timeout=30_000)  # a busy machine can take longer than the default of 5 s


@pytest.fixture
async def page(console):
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(ABSENT)
    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(
            executable_path=program,
            chromium_sandbox=os.geteuid() != 0,
            args=[f"--disable-features={FEATURES_OFF}"],
        )
        page, complaints, requests = await browser.new_page(), [], []
        page.on("pageerror", complaints.append)
        page.on("console", lambda it: "Failed to load" in it.text or complaints.append(it.text))
        await page.clock.install()
        await page.goto(console.link)
        page.on("request", requests.append)
        yield page
        assert complaints == []  # which is where a breach of the policy is reported
        assert all(it.url.startswith(console.url) for it in requests)
        assert TOKEN not in str([page.url, *((it.url, it.headers) for it in requests)])
        await browser.close()


async def go(page, name):
    await page.get_by_role("link", name=name).first.press("Enter")


async def next_refresh(page):
    await page.clock.fast_forward(4000)


async def shows_as_text(page, times):
    await expect(page.get_by_text(HTML)).to_have_count(times)
    assert await page.locator("main script, main img, main b").count() == 0
    assert await page.title() == "Sluice"
    assert await page.evaluate("document.documentElement.scrollWidth <= innerWidth")
