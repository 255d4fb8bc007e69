from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.support.chromium import PHONE

pytestmark = pytest.mark.tools

EXAMPLE = Path(__file__).parents[3] / "examples/devices/cluster.yaml"


def test_the_gpu_page_filters_devices_and_follows_their_claims(page, service, check):
    cluster = service.cluster("claims").post(EXAMPLE.read_text()).settled()
    page.goto("/clusters/claims/batch/")
    expect(page.locator("#claims tbody tr").first).to_contain_text("ml/pretrain-gpus waiting")
    check(page)

    page.get_by_role("link", name="NVIDIA H100 80GB HBM3").click()
    page.get_by_role("search", name="Devices").get_by_label("State").select_option("allocated")
    page.get_by_role("button", name="Filter devices").click()
    expect(page.locator("#devices").get_by_role("img")).to_have_count(5)

    # What was typed and not yet sent outlasts the refresh that shows the devices changing hands.
    typed = page.get_by_label("Node, device or holder")
    typed.fill("h100-b")
    typed.blur()
    service.client.post(f"{cluster.path}/pods/ml/finetune/finish/").raise_for_status()
    expect(page.get_by_role("img", name="allocated, ml/pretrain")).to_have_count(4)
    expect(typed).to_have_value("h100-b")

    page.set_viewport_size(PHONE)
    for address in ("batch/", "nodes/l4-a/", "pods/ml/pretrain/"):
        page.goto(f"/clusters/claims/{address}")
        assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
