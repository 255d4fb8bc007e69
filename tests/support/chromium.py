"""The system's Chromium, driven by Playwright, and signed in to a running service."""

import shutil
from contextlib import contextmanager

LAPTOP = {"width": 1366, "height": 800}
PHONE = {"width": 390, "height": 800}


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    program = shutil.which("chromium")
    assert program, "Install Chromium; on Debian, `apt-get install chromium`."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-background-networking"])


def signed_in(browser, service):
    """A page in a browser context of its own. Its addresses may leave out the host."""
    page = browser.new_context(base_url=service.url, viewport=LAPTOP).new_page()
    page.goto("/sign-in/?next=/clusters/")
    page.get_by_label("Or a token").fill(service.token)
    page.get_by_role("button", name="Sign in with a token").click()
    page.wait_for_url("**/clusters/")
    return page


def drawn(page):
    """Waits until nothing is loading, and then for the frame that shows it."""
    page.locator(".loading, [aria-busy=true]").first.wait_for(state="detached")
    page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")
