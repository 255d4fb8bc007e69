import pytest

pytestmark = pytest.mark.tools


@pytest.mark.parametrize("width", [1366, 390])
def test_the_demo_shows_a_waiting_gang_borrowed_quota_and_shared_gpus(page, service, check, width):
    from playwright.sync_api import expect

    page.set_viewport_size({"width": width, "height": 800})
    page.goto(f"{service.url}/clusters/demo/batch/")
    page.get_by_role("button", name="Pause").click()
    expect(page.locator("#gangs tr", has_text="lab/pretrain")).to_contain_text("needs 4 pods at once")
    expect(page.locator("#quota-queues")).to_contain_text("Job lab/reindex it needs 6 cpu")
    used, borrowed = (
        page.locator(f"#quota-queues rect.{kind}").first.evaluate("rect => rect.getBBox().width")
        for kind in ("used", "borrowed")
    )
    assert borrowed == pytest.approx(used * 4 / 8, abs=1)
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    check(page)

    page.get_by_role("link", name="NVIDIA-L40S").click()
    expect(page.locator("#gpus .gpu-name a")).to_have_count(2)
    expect(page.get_by_role("img", name="lab/speech")).to_have_count(2)
