import pytest

from tests.support.chromium import chromium, drawn, signed_in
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
    with chromium() as running:
        yield running


@pytest.fixture
def page(service, browser):
    """Signed in as the admin. An error in the console, or a request to another host, fails the test."""
    page = signed_in(browser, service)
    page.errors, requested = [], []
    page.on("console", lambda message: message.type == "error" and page.errors.append(message.text))
    page.on("pageerror", lambda error: page.errors.append(error))
    page.on("request", lambda request: requested.append(request.url))
    yield page
    page.context.close()
    assert page.errors == []
    assert [url for url in requested if not url.startswith((service.url, "data:", "blob:"))] == []


@pytest.fixture(scope="package")
def check():
    """Fails on a failed state or a serious axe finding in the page as it is now."""
    from axe_playwright_python.sync_playwright import Axe

    axe = Axe()

    def run(page, *rules):
        drawn(page)
        assert page.locator(".failed").all_inner_texts() == []
        options = {"resultTypes": ["violations"]} | ({"runOnly": list(rules)} if rules else {})
        violations = axe.run(page, options=options).response["violations"]
        serious = [each for each in violations if each["impact"] in ("serious", "critical")]
        assert [(page.url, each["id"], each["nodes"][0]["html"]) for each in serious] == []

    return run
