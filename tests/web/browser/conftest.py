import pytest
from playwright.sync_api import expect

from tests.support.chromium import LAPTOP, PHONE, chromium, faults, signed_in
from tests.support.pages import ask
from tests.support.service import Sandbox, Service, until


@pytest.fixture(scope="package")
def service(tmp_path_factory):
    """With the demo, once its scheduling is done. Tests that change things make a cluster of their own."""
    with Service(tmp_path_factory.mktemp("browser"), STOWAGE_DEMO="true") as running:
        demo = Sandbox(running.client, "demo")
        until(lambda: demo.rows("preemptions"))
        demo.settled()
        yield running


@pytest.fixture(scope="package")
def browser():
    expect.set_options(timeout=30_000)  # On a loaded machine, a page can take seconds.
    with chromium() as running:
        yield running


@pytest.fixture
def page(service, browser):
    """Signed in as the admin. In any tab, a console error or a request to another host fails the test."""
    page = signed_in(browser, service)
    page.errors, requested = [], []
    page.context.on("console", lambda message: message.type == "error" and page.errors.append(message.text))
    page.context.on("weberror", lambda raised: page.errors.append(raised.error))
    page.context.on("request", lambda request: requested.append(request.url))
    yield page
    page.context.close()
    assert page.errors == []
    assert [url for url in requested if not url.startswith((service.url, "data:", "blob:"))] == []


@pytest.fixture
def check():
    """Fails on a failed state or a serious axe finding in the page as it is now."""

    def run(page, *rules):
        assert faults(page, *rules) == []

    return run


@pytest.fixture
def answer(page, check):
    """Sends a question's form, and checks the result's page, at a phone's width too."""

    def submit(button):
        ask(page, button)
        check(page)
        page.set_viewport_size(PHONE)
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
        page.set_viewport_size(LAPTOP)

    return submit
