import pytest
from playwright.sync_api import expect

from tests.support.builders import listing, node, pod

pytestmark = pytest.mark.tools


def test_the_search_box_is_used_from_the_keyboard(page, check):
    page.goto("/clusters/demo/results/")
    page.keyboard.press("/")
    page.keyboard.type("db-0")
    expect(page.locator("#suggestions").get_by_role("link")).to_have_text(["shop/db-0"])
    check(page)
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page.get_by_role("heading", level=1)).to_contain_text("db-0")


def test_a_paused_page_says_that_it_is_out_of_date(service, page):
    cluster = service.cluster("moving", node("n1"))
    page.goto("/clusters/moving/queues/")
    page.get_by_role("button", name="Pause").click()
    service.client.post(f"{cluster.path}/objects/", json=listing(pod("huge", cpu="99"))).raise_for_status()
    page.get_by_role("button", name="Load revision").click()
    expect(page.get_by_role("link", name="default/huge")).to_be_visible()


def test_a_second_click_does_not_send_a_form_again(page):
    page.goto("/clusters/")
    page.get_by_label("Name").fill("clicked-twice")
    sent = page.evaluate("""() => {
        const sent = [];
        addEventListener("submit", (event) => sent.push(!event.defaultPrevented));
        const button = document.querySelector("main button");
        button.click();
        button.click();
        return sent;
    }""")
    assert sent == [True, False]
    page.wait_for_url("**/clusters/clicked-twice/")


def test_a_namespace_chosen_in_one_tab_does_not_change_another(page):
    page.goto("/clusters/demo/queues/")
    other = page.context.new_page()
    other.goto("/clusters/demo/queues/")
    other.get_by_label("Namespace", exact=True).select_option("shop")
    other.wait_for_url("**/queues/?ns=shop")
    with page.expect_response("**/queues/*") as refreshed:
        page.bring_to_front()
    assert "/pods/lab/" in refreshed.value.text()
    other.goto("/clusters/demo/queues/")
    expect(other.get_by_role("main")).to_contain_text("shop/")
    expect(other.get_by_role("main")).not_to_contain_text("lab/")
