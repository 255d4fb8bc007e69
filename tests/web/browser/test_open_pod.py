"""A pod's page that is left open."""

import pytest
from playwright.sync_api import expect

from tests.support.builders import node, pod, priority_class

pytestmark = pytest.mark.tools


def test_it_follows_the_pod_to_its_end_and_searches_for_fixes_once(service, page, check):
    waiting = pod("p", cpu="9", terminationGracePeriodSeconds=0)
    sandbox = service.cluster("open-pod", node("n1"), priority_class("high", 9), waiting)
    searches = []
    page.on("request", lambda request: "/fixes/" in request.url and searches.append(request.url))

    def refresh():
        """Sooner than its timer would."""
        with page.expect_response(page.url):
            page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")

    sandbox.settled()
    page.goto("/clusters/open-pod/pods/default/p/")
    expect(page.locator("#fixes")).to_contain_text("instead of 9")
    sandbox.apply(node("n2"))
    refresh()
    expect(page.locator(".verdicts")).to_contain_text("n2")
    expect(page.locator("#fixes")).to_contain_text("instead of 9")
    check(page)

    sandbox.apply(node("large", "12"))
    expect(page.locator("#headline")).to_contain_text("It is on large", timeout=15000)
    sandbox.apply(pod("urgent", cpu="9", priorityClassName="high"))
    expect(page.get_by_text("It was preempted")).to_contain_text("by default/urgent", timeout=15000)
    check(page)
    assert len(searches) == 1
