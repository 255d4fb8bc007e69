import pytest
from playwright.sync_api import expect

from tests.planning.test_comparison import PACKING
from tests.support.builders import deployment, node
from tests.support.chromium import LAPTOP, PHONE

pytestmark = pytest.mark.tools


def result_page(sandbox, question, **request):
    job = sandbox.client.post(f"{sandbox.path}/analyses/{question}/?wait=60", json=request).json()
    assert job["state"] == "done", job
    return f"{sandbox.path.removeprefix('/api/v1')}/results/{job['id']}/"


def test_a_fix_is_tried_and_applied_and_an_older_answer_then_asks_before_it_overwrites(service, page, check):
    sandbox = service.cluster("mended", node("n1"), deployment("web", 1, cpu="5")).settled()
    older = result_page(sandbox, "what-if", manifests=[deployment("web", 1, cpu="6")], fixes=True)
    page.goto(f"/clusters/mended/pods/default/{sandbox.rows('pods')[0]['name']}/")
    expect(page.locator(".diff ins")).to_have_text("+ cpu: '4'")
    page.get_by_role("button", name="Try").click()
    expect(page.get_by_text("The answer is yes")).to_be_visible()
    page.go_back()
    page.get_by_role("button", name="Apply to mended").click()
    expect(page.get_by_text("submitted this to mended")).to_be_visible()
    assert list(sandbox.settled().placements().values()) == ["n1"]

    page.goto(older)
    page.locator(".fixes summary").first.click()
    expect(page.locator(".diff del")).to_have_text("- cpu: '6'")
    expect(page.locator("#overwritten")).to_contain_text('cpu is "4" (was "5")')
    check(page)
    page.get_by_role("button", name="Overwrite them").click()
    expect(page.get_by_text("submitted this to mended")).to_be_visible()


def test_five_configurations_fit_side_by_side_on_a_laptop_and_one_below_the_other_on_a_phone(
    service, page, check
):
    configs = [{"name": f"Configuration number {number}", "config": PACKING} for number in range(5)]
    sandbox = service.cluster("compared", node("n1"))
    page.goto(result_page(sandbox, "compare", configs=configs, manifests=[deployment("web", 2)]))
    for viewport, rows in ((LAPTOP, 1), (PHONE, 5)):
        page.set_viewport_size(viewport)
        boxes = [each.bounding_box() for each in page.locator(".even tbody tr:first-child td").all()]
        assert len({round(each["y"]) for each in boxes}) == rows
        assert all(each["width"] > 150 for each in boxes)
        assert page.evaluate("document.documentElement.scrollWidth") <= viewport["width"]
        check(page)
