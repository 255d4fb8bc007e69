import re

import pytest
from playwright.sync_api import expect

from tests.support.builders import ZONE, deployment, node, pod

pytestmark = pytest.mark.tools


def test_show_all_and_a_groups_link_keep_the_search_and_the_last_pick(service, page):
    nodes = [node(name, zone=name[0]) for name in ("a1", "a2", "b1")]
    service.cluster("picks", *nodes, pod("web", nodeName="a2"), pod("db", nodeName="a1"))
    page.goto("/clusters/picks/placements/?within=a&node=a1")
    page.get_by_label("Search the map").fill("web")
    expect(page.locator("a.node.match")).to_have_count(1)
    page.locator("#live h2").first.select_text()
    page.locator("a.node.match").click()
    picked = page.locator("[data-picked] h2")
    expect(picked).to_have_text("a2", timeout=3000)
    page.get_by_role("link", name="Show all").click()
    expect(page.locator("a.node")).to_have_count(3)
    expect(page.get_by_label("Search the map")).to_have_value("web")
    expect(picked).to_have_text("a2")
    page.locator("a.node[data-name=b1]").click()
    page.locator("[data-within=b]").click()
    expect(page.get_by_text("Not on this map: 1.")).to_be_visible()
    expect(picked).to_have_text("b1")


def test_topology_follows_the_cluster_and_keeps_its_zoom_and_path(service, page, check):
    cluster = service.cluster("growing", node("n1", zone="a"), node("n2", zone="b"))
    page.clock.install()
    page.goto("/clusters/growing/topology/?from=n1&to=n2&workload=Deployment+default/web")
    picture = page.locator("#network > svg")
    page.get_by_role("button", name="Zoom in").click()
    view = picture.get_attribute("viewBox")
    cluster.apply(node("n3", zone="a"), deployment("web", 2)).settled()
    page.clock.fast_forward(5000)
    expect(picture.get_by_text("n3")).to_be_attached()
    expect(page.locator("#spread")).to_contain_text("2 pods")
    expect(picture).to_have_attribute("viewBox", view)
    expect(picture.locator(".route").first).to_be_attached()
    check(page)


def test_a_results_cards_and_tiles_show_the_state_afterwards(service, page, check):
    changes = [{"addNodes": {"like": "n000", "labels": {ZONE: "b"}}}, {"fail": {"selector": {ZONE: "a"}}}]

    def open_result(cluster):
        job = service.client.post(
            f"{cluster.path}/analyses/what-if/", json={"scenario": {"changes": changes}}
        )
        page.goto(f"/clusters/failing/results/{job.raise_for_status().json()['id']}/")

    cluster = service.cluster("failing", node("n000", zone="a"), deployment("web", 3)).settled()
    open_result(cluster)
    expect(page.locator(".node", has_text="not ready")).to_contain_text(re.compile("3 out.*CPU0%"))
    expect(page.locator(".node:not([href])")).to_contain_text(re.compile(r"new\+3 pods.*CPU75%"))
    check(page)
    open_result(cluster.apply(*(node(f"n{index:03}", zone="a") for index in range(1, 130))))
    page.locator("canvas[data-name=b]").hover(position={"x": 5, "y": 5})
    expect(page.locator(".tooltip")).to_contain_text("CPU: 3 of 4 requested (75%, from 0%)")
