"""Setting a cluster's version, and comparing it with another."""

import json

import pytest
from playwright.sync_api import expect

from tests.planning.test_cluster_version import BALLAST
from tests.support.builders import pod
from tests.support.versions import node_at

pytestmark = pytest.mark.tools


def test_a_version_is_set_and_an_upgrade_is_compared(page, answer, check, service):
    nodes = (node_at(name, "v1.33.4-eks-abc", cpu="16", memory="16Gi") for name in ("even", "skewed"))
    service.cluster("old", *nodes, *BALLAST)
    page.goto("/clusters/old/setup/version/")
    page.get_by_role("combobox", name="Version").select_option("1.34")
    page.get_by_label("Feature gates").fill("DRADeviceTaints=true")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_text("old follows Kubernetes 1.34.")).to_be_visible()
    check(page)
    page.set_viewport_size({"width": 360, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    page.get_by_role("link", name="Compare versions before you upgrade").click()
    page.get_by_label("Kubernetes 1.36").check()
    page.get_by_label("New ones, from manifests").check()
    page.locator("[name=manifests]").fill(json.dumps(pod("new", cpu="100m", memory="2Gi")))
    answer("Compare")
    expect(page.get_by_role("row", name="default/new even skewed")).to_be_visible()
