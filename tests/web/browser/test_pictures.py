import re

import pytest
from playwright.sync_api import expect

from tests.support.builders import node, pod

pytestmark = pytest.mark.tools


def test_the_address_holds_the_maps_search_grouping_and_selection(page):
    page.goto("/clusters/demo/placements/")
    page.get_by_label("Group by").select_option("topology.kubernetes.io/rack")
    page.get_by_label("Search").fill("app=db")
    expect(page.locator("a.node:not(.faded)")).to_have_count(3)
    page.locator("a.node:not(.faded)").first.click()
    expect(page.locator("#live")).to_contain_text("shop/db-")
    page.reload()
    expect(page.locator("a.node:not(.faded)")).to_have_count(3)
    expect(page.locator("a.node[aria-current]")).to_have_count(1)
    expect(page.locator(".map-heading").first).to_contain_text("rack-a1")
    expect(page.locator("#live")).to_contain_text("shop/db-")


def test_a_large_map_is_walked_by_keyboard_to_a_node_that_is_then_cordoned(service, page, check):
    service.cluster("wide", *(node(f"n{index:03}") for index in range(200)), pod("p", nodeName="n001"))
    page.goto("/clusters/wide/placements/")
    page.locator("canvas").focus()
    page.keyboard.press("ArrowRight")
    expect(page.locator(".tooltip")).to_contain_text("CPU: 1 of 4 requested (25%)")
    page.keyboard.press("Enter")
    expect(page.locator("#live")).to_contain_text("default/p")
    check(page)
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Cordon").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("n001 cordoned")


def test_two_nodes_picked_in_the_network_show_their_path(page, check):
    page.goto("/clusters/demo/topology/?workload=Deployment+shop/web")
    picture = page.locator("#network > svg")
    page.get_by_role("button", name="Zoom out").click()
    expect(page).to_have_url(re.compile("view="))
    picture.get_by_text("node-a1").click()
    expect(page.get_by_label("From node")).to_have_value("node-a1")
    picture.get_by_text("node-a3").click()
    expect(page.get_by_text("node-a1 → rack-a1 → zone-a → rack-a2 → node-a3")).to_be_visible()
    expect(picture.locator(".route")).to_have_count(4)
    expect(page).to_have_url(re.compile("view="))
    expect(page.locator("#spread")).to_contain_text("Skew 0 of at most 1")
    check(page)
