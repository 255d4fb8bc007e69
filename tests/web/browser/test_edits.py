"""Editing from pages that have been open for a while."""

import pytest
from playwright.sync_api import expect

from tests.support.builders import node, pod

pytestmark = pytest.mark.tools


def test_a_nodes_page_follows_the_node_and_keeps_what_is_typed(service, page, check):
    shop = service.cluster("followed", node("n1"), node("n2"))
    address = f"{shop.path}/nodes/n1/"
    page.goto("/clusters/followed/nodes/n1/")
    page.get_by_label("Label key").fill("disk=s")
    shop.apply(pod("web", nodeName="n1"))
    service.client.patch(address, json={"spec": {"unschedulable": True}})
    expect(page.get_by_role("heading", level=1)).to_have_text("n1 cordoned", timeout=15_000)
    expect(page.get_by_role("link", name="default/web")).to_be_visible()
    page.keyboard.type("sd\n")
    expect(page.get_by_text("Label disk is set.")).to_be_visible()
    check(page)

    page.get_by_label("Taint key").fill("team")
    service.client.delete(address)
    expect(page.get_by_role("heading", level=1)).to_have_text("n1 deleted", timeout=15_000)
    page.get_by_role("button", name="Set taint").click()
    expect(page.get_by_role("alert")).to_contain_text("Node n1 was deleted after revision")
    expect(page.get_by_label("Taint key")).to_have_value("team")


def test_reloading_after_make_mints_no_second_token(page):
    page.goto("/clusters/demo/setup/tokens/")
    page.get_by_label("Name", exact=True).fill("reloaded")
    page.get_by_role("button", name="Make").click()
    expect(page.locator("#secret")).to_contain_text("stw_")
    page.wait_for_load_state()
    assert page.reload().request.method == "GET"
    expect(page.get_by_role("button", name="Revoke reloaded")).to_have_count(1)
