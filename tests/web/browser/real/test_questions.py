"""Each question from its form to its result, against figures that are worked out from the manifests."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.builders import ZONE
from tests.support.pages import figure
from tests.web.browser.real.holdings import key_of

pytestmark = pytest.mark.tools


def column(part, label):
    return [each.strip() for each in part.locator(f"td[data-label='{label}']").all_inner_texts()]


def listed_pods(page):
    """Equal replicas share a row, which names the others when it is opened."""
    cells = page.locator("tbody tr:not(.reasons) td:first-child")
    for each in cells.locator("summary").all():
        each.click()
    return sorted(word for each in cells.all_inner_texts() for word in each.split() if "/" in word)


def test_capacity_and_a_what_if_find_the_free_cores(page, answer, cluster, held):
    room = sum(held.free_cores.values())
    page.goto(f"/clusters/{cluster.name}/capacity/")
    page.locator("[name=cpu]").fill("1")
    answer("Count")
    assert figure(page, "More replicas that fit") == room > 0

    page.goto(f"/clusters/{cluster.name}/what-if/")
    for name, value in {"replicas": room + 2, "cpu": 1, "memory": "64Mi"}.items():
        page.locator(f"[name={name}]").fill(str(value))
    answer("Try it")
    assert (figure(page, "Scheduled"), figure(page, "Unschedulable")) == (room, 2)


def test_a_drain_moves_the_nodes_pods_but_not_its_daemons(page, answer, cluster, held):
    name = held.node_of("shop/db-0")
    page.goto(f"/clusters/{cluster.name}/drain/")
    page.locator("[name=nodes]").fill(name)
    answer("Try the drain")
    assert listed_pods(page) == sorted(map(key_of, held.displaced_from(name)))
    assert set(column(page, "To")) - {""} <= held.free_cores.keys() - {name}


def test_a_lost_zone_displaces_its_pods_in_a_scenario_and_in_the_sweep(page, answer, cluster, held):
    displaced = {zone: held.displaced_from(*nodes) for zone, nodes in held.zones.items()}
    zone = max(displaced)
    page.goto(f"/clusters/{cluster.name}/scenarios/")
    page.locator("[name=change]").select_option("fail")
    page.locator("[name=target]").fill(f"{ZONE}={zone}")
    answer("Play it")
    assert listed_pods(page) == sorted(map(key_of, displaced[zone]))

    page.goto(f"/clusters/{cluster.name}/outages/")
    page.get_by_label("Fail each").select_option("zone")
    answer("Run the sweep")
    for zone, pods in displaced.items():
        row = page.get_by_role("row").filter(has=page.get_by_role("rowheader", name=zone))
        [stranded], [moved] = column(row, "Stranded"), column(row, "Rescheduled")
        preempted = sum(map(int, re.findall(r"(\d+) pods? preempted", row.text_content())))
        assert int(stranded) + int(moved) == len(pods) + preempted, zone


def test_no_new_node_helps_a_pod_that_needs_another_architecture(page, answer, cluster, held):
    page.goto(f"/clusters/{cluster.name}/capacity/nodes/")
    answer("Find the nodes")
    hopeless = page.locator("section", has_text="New nodes would not help these")
    expect(hopeless).to_contain_text("shop/thumbnailer")
    expect(hopeless).not_to_contain_text("ml/notebook")
    assert figure(page, "Nodes to add") > 0
    assert len(held.pending_of("shop/thumbnailer")) < figure(page, "Pods left without") < len(held.pending)


def test_a_plan_to_empty_nodes_moves_real_pods_from_their_real_nodes(page, answer, cluster, held):
    page.goto(f"/clusters/{cluster.name}/rebalancing/")
    page.get_by_label("Empty nodes").check()
    answer("Plan the moves")
    moves = page.locator("section", has_text="The moves, in order").locator("tbody tr")
    cells = [row.locator("td").all_inner_texts() for row in moves.all()]
    assert len(cells) == figure(page, "Moves") > 0
    places = {key_of(each): each["spec"]["nodeName"] for each in held.placed}
    for pod, source, target, *_ in cells:
        assert source == places[pod] != target
        assert target in held.nodes
        places[pod] = target


def test_a_comparison_places_all_of_the_clusters_pods_but_the_daemons(page, answer, cluster, held):
    page.goto(f"/clusters/{cluster.name}/compare/")
    answer("Compare")
    cells = page.get_by_role("row", name="Nodes used").get_by_role("cell")
    current, packing = map(int, cells.all_inner_texts())
    assert packing <= current <= len(held.nodes)
    expect(page.locator(".stat").first).to_contain_text(
        f"of {len(held.displaced_from(*held.nodes)) + len(held.pending)} pods"
    )
