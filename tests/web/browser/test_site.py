import re

import pytest
from playwright.sync_api import expect

from tests.support.chromium import drawn

pytestmark = pytest.mark.tools


def test_a_chosen_theme_outlasts_the_page(page):
    page.goto("/clusters/demo/")
    page.get_by_role("button", name="Theme").click()
    page.reload()
    expect(page.locator("html")).to_have_css("color-scheme", "dark")


def test_a_page_says_when_it_cannot_reach_the_server_and_recovers(page):
    page.route("**/map.json*", lambda route: route.abort())
    page.goto("/clusters/demo/placements/")
    expect(page.get_by_role("alert")).to_contain_text("The map could not be loaded.")
    page.unroute("**/map.json*")
    page.get_by_role("button", name="Try again").click()
    expect(page.locator("a.node").first).to_be_visible()

    page.goto("/clusters/demo/queues/")
    page.context.set_offline(True)
    expect(page.get_by_role("alert")).to_contain_text("The server does not answer.")
    page.context.set_offline(False)
    expect(page.get_by_role("alert")).to_be_hidden()
    page.errors[:] = [each for each in page.errors if not re.search("net::ERR_|^htmx:", str(each))]


def test_the_printed_link_signs_in_and_the_api_page_works(service, page):
    page.get_by_role("button", name="Sign out").click()
    page.goto(re.search(r"http\S+/sign-in/\S+", service.output())[0])
    drawn(page)
    page.get_by_role("link", name="API", exact=True).click()
    page.get_by_placeholder("Filter by tag").fill("what-if")
    what_if = page.locator("#operations-what-if-what_if_ask")
    what_if.click()
    what_if.get_by_role("button", name="Try it out").click()
    what_if.get_by_placeholder("cluster").fill("demo")
    what_if.get_by_role("button", name="Execute").click()
    expect(what_if.locator(".live-responses-table")).to_contain_text('"outcome": "scheduled"')
