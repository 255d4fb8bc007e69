import json

import pytest
from playwright.sync_api import expect

from tests.support.builders import listing, node, pod, priority_class
from tests.support.dumps import dumped

pytestmark = pytest.mark.tools


def test_a_newer_dump_refreshes_the_cluster_and_is_undone(page, service, check):
    old = [dumped(node("n1")), dumped(node("n2")), dumped(pod("old", nodeName="n2"))]
    sandbox = service.cluster("undone", *old, priority_class("mine", 1))
    newer = json.dumps(listing(old[0], dumped(pod("new", nodeName="n1")))).encode()
    page.goto("/clusters/undone/setup/")
    page.get_by_label("A dump").set_input_files({"name": "c.json", "mimeType": "text/plain", "buffer": newer})
    page.get_by_role("button", name="Preview the import").click()
    page.get_by_role("row", name="Node").get_by_role("link").click()
    expect(page.locator("#names")).to_contain_text("Node n2")
    check(page)
    page.get_by_role("button", name="Refresh, and delete 2 objects").click()
    expect(page.get_by_text("Imported, as revision 2")).to_be_visible()
    assert (sandbox.placements(), len(sandbox.rows("priority-classes"))) == ({"default/new": "n1"}, 1)
    page.get_by_role("button", name="Undo").click()
    page.get_by_role("button", name="Restore, and delete 1 object").click()
    expect(page.get_by_text("Restored, as revision 3")).to_be_visible()
    assert sandbox.placements() == {"default/old": "n2"}
