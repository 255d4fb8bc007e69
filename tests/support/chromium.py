"""The system's Chromium, driven by Playwright, and signed in to a running service."""

import shutil
from contextlib import contextmanager

LAPTOP = {"width": 1366, "height": 800}
PHONE = {"width": 390, "height": 800}

# Only the findings leave the page: axe's whole result takes longer to send than to work out.
_SERIOUS_FINDINGS = """async (options) => (await axe.run(options)).violations
    .filter((each) => ["serious", "critical"].includes(each.impact))
    .map((each) => `${each.id}: ${each.nodes[0].html}`)"""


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


def drawn(page, loading=".loading:visible, [aria-busy=true]"):
    """Waits until nothing is loading, and then for the frame that shows it."""
    page.locator(loading).first.wait_for(state="detached")
    page.evaluate("new Promise((done) => requestAnimationFrame(() => setTimeout(done)))")


def faults(page, *rules):
    """The page's failed states, and what axe finds serious under these rules, or under all."""
    from axe_playwright_python.base import AXE_SCRIPT

    drawn(page)
    if not page.evaluate("'axe' in window"):
        page.evaluate(AXE_SCRIPT)
    options = {"resultTypes": ["violations"]} | ({"runOnly": list(rules)} if rules else {})
    found = page.locator(".failed").all_inner_texts() + page.evaluate(_SERIOUS_FINDINGS, options)
    return [f"{page.url}: {each}" for each in found]
