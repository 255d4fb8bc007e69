import gzip
import json
import re

import pytest
import yaml
from playwright.sync_api import expect

from tests.support.builders import deployment, listing, node, pod, priority_class

pytestmark = pytest.mark.tools


def test_an_empty_cluster_takes_a_dump(page, check):
    page.get_by_label("Name").fill("imported")
    page.get_by_role("button", name="Create").click()
    expect(page.locator("#dump")).to_contain_text("kubectl get")

    def upload(*manifests):
        content = gzip.compress(json.dumps(listing(*manifests)).encode())
        file = {"name": "cluster.json.gz", "mimeType": "application/gzip", "buffer": content}
        page.get_by_label("A dump").set_input_files(file)
        page.get_by_role("button", name="Preview the import").click()

    upload(node("n1"), pod("bad", cpu="lots"))
    expect(page.locator("#import-result")).to_contain_text("'lots' is not a quantity")
    assert "400" in page.errors.pop()
    upload(node("n1"), pod("fits"), pod("big", cpu="9"))
    page.get_by_role("button", name="Import", exact=True).click()
    expect(page.get_by_text("Imported, as revision 1")).to_be_visible()
    check(page)
    page.get_by_role("link", name="Open the overview").click()
    expect(page.get_by_role("listitem").filter(has_text="default/big")).to_contain_text("Insufficient cpu")


def test_why_a_pod_is_pending_is_one_click_from_the_overview(page, check):
    page.goto("/clusters/demo/")
    page.get_by_role("listitem").filter(has_text="Insufficient memory").get_by_role(
        "link", name="sales-report"
    ).click()
    expect(page.locator(".funnel").get_by_role("row", name="NodeResourcesFit")).to_contain_text(
        "Insufficient memory"
    )
    expect(page.get_by_text("Nearest to fitting is")).to_be_visible()
    check(page)
    page.get_by_label("Find a node").fill("node-c3")
    page.keyboard.press("Enter")
    expect(page.locator(".verdicts tbody tr")).to_have_text([re.compile("NodeUnschedulable")])


def test_a_what_if_points_at_a_bad_line_then_shows_on_the_map_and_is_submitted(service, page, check):
    sandbox = service.cluster(
        "trial", node("n1"), priority_class("high", 9), pod("low", cpu="3", nodeName="n1")
    )
    manifest = yaml.safe_dump(deployment("web", 1, cpu="2", priorityClassName="high"))
    page.goto("/clusters/trial/what-if/")
    editor = page.get_by_label("Paste YAML or JSON, or drop files here")
    editor.fill(manifest.replace("cpu: '2'", "cpu: two"))
    page.get_by_role("button", name="Ask", exact=True).click()
    expect(page.get_by_role("alert")).to_contain_text("'two' is not a quantity")
    expect(editor).to_be_focused()
    assert editor.evaluate("(e) => e.value.slice(e.selectionStart, e.selectionEnd)").strip() == "cpu: two"

    file = {"name": "web.yaml", "mimeType": "text/yaml", "buffer": manifest.encode("utf-16")}
    page.get_by_label("Read the manifest from files").set_input_files(file)
    expect(editor).to_have_value(manifest)
    page.get_by_role("button", name="Ask", exact=True).click()
    page.goto(page.locator("#link").inner_text())
    expect(page.locator("a.node")).to_contain_text("+1, evicts 1")
    expect(page.locator("tr:has-text('preempts') + tr.reasons")).to_contain_text("Evicts default/low")
    check(page)
    assert list(sandbox.placements()) == ["default/low"]
    page.get_by_role("button", name="Submit to trial").click()
    page.locator(".notice").get_by_role("link", name="trial").click()
    expect(page.get_by_role("listitem").filter(has_text="evicted default/low from n1")).to_be_visible()


def test_the_queues_follow_the_scheduler_without_a_reload_or_losing_focus(service, page, check):
    sandbox = service.cluster("queued", node("n1"), pod("stuck", cpu="99"))
    page.goto("/clusters/queued/queues/")
    unschedulable = page.get_by_role("region", name="Unschedulable")
    stuck = unschedulable.get_by_role("link", name="stuck")
    stuck.focus()
    sandbox.apply(pod("big", cpu="9"))
    expect(unschedulable.get_by_role("row", name="default/big")).to_contain_text("large enough node is added")
    check(page)
    sandbox.apply(node("large", cpu="16"))
    expect(page.get_by_role("row", name="default/big")).to_have_count(0)
    expect(stuck).to_be_focused()


def test_a_preemption_shows_its_candidates_its_rule_and_where_the_victim_went(page, check):
    page.goto("/clusters/demo/")
    page.get_by_role("listitem").filter(has_text="from gpu-a1").get_by_role("link").click()
    expect(page.locator(".candidates > *")).to_contain_text(["gpu-a1", "gpu-b1", "gpu-c1"])
    expect(page.locator(".candidates > *").last).to_contain_text(
        "most important victim has the lowest priority"
    )
    expect(page.get_by_role("row", name="ml/notebook-0")).to_contain_text("on gpu-c1")
    check(page)
