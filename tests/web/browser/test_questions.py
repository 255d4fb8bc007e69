"""Each long question, from its form to its picture, with a real analysis worker."""

import json

import pytest
from playwright.sync_api import expect

from tests.support.builders import deployment, node
from tests.support.unknown_kinds import FARM

pytestmark = pytest.mark.tools


def test_a_scenario_is_built_row_by_row_and_comes_back_for_editing(page, answer):
    page.goto("/clusters/demo/what-if/")
    page.get_by_role("link", name="Drain, fail, grow").click()
    page.locator("[name=change]").select_option("addNodes")
    page.get_by_label("What", exact=True).fill("node-a1")
    page.get_by_role("button", name="Add a change").click()
    page.locator("[name=change]").last.select_option("drain")
    expect(page.get_by_label("How many").last).to_be_hidden()
    page.get_by_label("What", exact=True).last.fill("node-b1")
    answer("Play it")
    expect(page.locator("a.node", has_text="node-b1")).to_contain_text("out")
    page.get_by_role("link", name="Change the question").click()
    page.get_by_role("button", name="Remove").first.click()
    expect(page.get_by_label("What", exact=True)).to_have_value("node-b1")


def test_capacity_is_counted_and_saved_and_nodes_are_planned(page, answer, service):
    page.goto("/clusters/demo/capacity/")
    page.get_by_label("CPU").fill("500m")
    answer("Count")
    count = page.locator(".stat b").first.inner_text()
    page.get_by_label("Keep measuring").fill("half-core")
    page.get_by_role("button", name="Save the question").click()
    page.get_by_role("link", name="Nodes to add").click()
    answer("Find the nodes")
    expect(page.locator(".new-nodes i").first).to_be_visible()
    assert f'replicas{{cluster="demo",question="half-core"}} {count}.0' in service.client.get("/metrics").text


def test_outages_and_profiles_are_drawn(page, answer):
    page.goto("/clusters/demo/outages/")
    page.get_by_label("Fail each").select_option("zone")
    answer("Run the sweep")
    expect(page.locator("tbody .stacked")).to_have_count(3)
    page.get_by_role("link", name="Compare profiles").click()
    answer("Compare")
    expect(page.get_by_role("img", name="load under Packing").first).to_be_visible()


def test_a_plan_is_applied_to_a_sandbox(page, answer, service):
    lopsided = service.cluster("lopsided", node("a"), deployment("web", 4)).settled().apply(node("b"))
    page.goto("/clusters/lopsided/rebalancing/")
    expect(page.get_by_label("Pending pod")).to_be_hidden()
    answer("Plan the moves")
    page.once("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Apply to lopsided").click()
    expect(page.get_by_text("The plan was carried out")).to_be_visible()
    assert sorted(lopsided.placements().values()) == ["a", "a", "b", "b"]


def test_a_pending_pod_leads_to_its_fixes_its_replay_and_the_cluster_of_that_time(page, check):
    page.goto("/clusters/demo/pods/shop/sales-report/")
    expect(page.locator(".fixes ins").first).to_contain_text("memory:")
    page.get_by_role("link", name="Replay attempt").first.click()
    expect(page.get_by_text("The replay is exact.")).to_be_visible()
    check(page)
    page.get_by_role("link", name="revision").click()
    expect(page.locator("a.node").first).to_be_visible()


def test_a_drain_needs_only_a_node(page, answer):
    page.goto("/clusters/demo/drain/")
    page.get_by_label("The nodes to drain, by name").fill("node-b1")
    answer("Try the drain")
    expect(page.locator("a.node", has_text="node-b1")).to_contain_text("out")


def test_an_unknown_is_accepted_from_its_result(page, answer):
    page.goto("/clusters/demo/what-if/")
    page.locator("[name=manifest]").fill(json.dumps(FARM))
    answer("Ask")
    expect(page.get_by_text("The answer is unknown.")).to_be_visible()
    answer("Accept RenderFarm.example.com and ask again")
    expect(page.get_by_text("The answer is yes.")).to_be_visible()
