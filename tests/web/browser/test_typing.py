"""Suggestions as one types, and a new node size from its row to its answer."""

import pytest
from playwright.sync_api import expect

from tests.support.builders import deployment, node

pytestmark = pytest.mark.tools


def test_a_scenario_is_typed_with_suggestions_and_a_new_size_goes_to_its_zone(page, service, check):
    nodes = (node(f"n{n:02}", zone="xy"[n % 2]) for n in range(30))
    service.cluster("typed", *nodes, deployment("web", 0, "shop", cpu="9"))
    page.goto("/clusters/typed/scenarios/")
    change, what = page.locator("[name=change]").last, page.get_by_label("What", exact=True).last
    change.select_option("addNodes")
    what.focus()
    expect(page.locator("datalist#nodes option").last).to_have_attribute("label", "10 more: keep typing")
    what.press_sequentially("29")
    expect(page.locator("datalist#nodes option").first).to_have_attribute("value", "n29")

    change.select_option("addSize")
    for label, text in {"Cores each": "16", "Memory each": "64", "Zone": "y"}.items():
        page.get_by_label(label, exact=True).fill(text)
    page.get_by_role("button", name="Add a change").click()
    change.select_option("scale")
    what.fill("deploy/we")
    expect(page.locator("datalist#scalable option")).to_have_attribute("value", "Deployment shop/web")
    what.fill("web")
    page.get_by_label("How many").last.fill("1")
    page.get_by_role("button", name="Play it").click()
    expect(page.locator(".field > .error")).to_have_text("That is 64 bytes. Did you mean 64Mi or 64Gi?")
    check(page)

    page.locator("[name=new_memory]").first.fill("64 GiB")
    page.get_by_role("button", name="Play it").click()
    expect(page.get_by_text("The answer is yes.")).to_be_visible(timeout=30_000)
    expect(page.get_by_text("Add 1 node of 16 cpu and 64Gi in y").first).to_be_visible()
