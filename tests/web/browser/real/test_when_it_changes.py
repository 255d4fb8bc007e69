"""These change the real cluster, and so run after the tests that only read it."""

import re

import pytest
from playwright.sync_api import expect

from tests.support import pages
from tests.support.builders import priority_class
from tests.support.service import until
from tests.support.shop_cluster import CORDONED, cloud_node
from tests.web.browser.real.holdings import Holdings, cores_of, key_of

pytestmark = pytest.mark.tools

PATIENT = {"timeout": 90_000}


def holdings(real):
    return Holdings(real.items("nodes"), real.items("pods"))


def test_uncordon_places_the_pods_that_waited_for_the_node(page, real, import_dump):
    waiting = holdings(real).pending_of("analytics/reports-")
    cluster = import_dump(page, "uncordoned")
    page.goto(f"/clusters/uncordoned/nodes/{CORDONED}/")
    page.get_by_role("button", name="Uncordon").click()
    for key in waiting:
        expect(page.get_by_role("table").get_by_role("link", name=key)).to_be_visible(**PATIENT)
    expect(page.get_by_role("main")).not_to_contain_text("node.kubernetes.io/unschedulable")
    assert [cluster.placements()[key] for key in waiting] == [CORDONED] * 2


def test_a_newer_dump_refreshes_the_import_and_keeps_what_was_made_here(
    page, check, real, import_dump, take_dump
):
    spare = real.api.create(
        cloud_node("spare", "us-east-1a", taints=[{"key": "spare", "effect": "NoSchedule"}])
    )
    until(lambda: holdings(real).on("spare"), 90, pause=0.2)
    cluster = import_dump(page, "refreshed").apply(priority_class("made-here", 7))

    real.api.remove(spare)
    real.kubectl("delete", "pods", "--all-namespaces", "--field-selector=spec.nodeName=spare")
    real.kubectl("rollout", "restart", "deployment/web", "--namespace=shop")
    real.kubectl("rollout", "status", "deployment/web", "--namespace=shop", "--timeout=90s")
    real.wait_for_pods(Running=23, Succeeded=1, Refused=18, Untried=1)
    pages.preview_import(page, cluster, take_dump(page, cluster))
    check(page)
    page.get_by_role("button", name=re.compile("^Refresh, and delete")).click()
    page.get_by_role("link", name="Open the overview").click()

    now = holdings(real)
    assert pages.figure(page, "Nodes") == len(now.nodes)
    expect(page.locator(".loads")).to_contain_text(f"{float(cores_of(now.placed)):g} of")
    assert cluster.settled().placements() == {key_of(each): each["spec"]["nodeName"] for each in now.placed}
    assert "made-here" in [each["name"] for each in cluster.rows("priority-classes")]


def test_open_pages_follow_the_cluster_and_say_when_its_api_server_is_gone(page, real, mirror):
    first, _ = holdings(real).pending_of("analytics/reports-")
    node, pod, topology = tabs = page, page.context.new_page(), page.context.new_page()
    node.goto(f"/clusters/mirror/nodes/{CORDONED}/")
    pod.goto(f"/clusters/mirror/pods/{first}/")
    topology.goto("/clusters/mirror/topology/?workload=Deployment+analytics/reports")
    expect(node.get_by_role("heading", level=1)).to_contain_text("cordoned")
    expect(pod.locator("#headline")).to_contain_text("unschedulable")
    expect(topology.locator("#spread")).not_to_contain_text(re.compile(f"{CORDONED}\\s*2"))

    real.kubectl("uncordon", CORDONED)
    expect(node.get_by_role("table").get_by_role("link", name=first)).to_be_visible(**PATIENT)
    expect(node.get_by_role("heading", level=1)).not_to_contain_text("cordoned")
    expect(pod.locator("#headline")).to_contain_text(f"It is on {CORDONED}", **PATIENT)
    expect(topology.locator("#spread")).to_contain_text(re.compile(f"{CORDONED}\\s*2"), **PATIENT)

    with real.api_server_down():
        for tab in tabs:
            expect(tab.locator("#connection")).to_contain_text("Stale.", **PATIENT)
    for tab in tabs:
        expect(tab.locator("#connection")).to_contain_text("Live.", **PATIENT)
