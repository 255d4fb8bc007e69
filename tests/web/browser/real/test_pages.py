import re

import pytest
from playwright.sync_api import expect

from tests.support import pages
from tests.support.chromium import LAPTOP, PHONE, faults
from tests.support.real_cluster import MIRROR
from tests.support.service import Sandbox, until
from tests.support.shop_cluster import GPU_NODE
from tests.web.browser.real.holdings import cores_of, key_of

pytestmark = pytest.mark.tools

ON_THE_REAL_CLUSTER = pytest.mark.parametrize("cluster", ["dump", "mirror"], indirect=True)
SHOWN_BY_OTHER_TESTS = {"analysis", "shared-result", "preview"}


def test_every_page_is_accessible_in_both_themes_and_fits_a_phone(page, cluster):
    addresses = (pages.listed_pages(page, cluster) | pages.detail_pages(cluster)).values()
    # A dump does not say who preempted whom.
    absent = SHOWN_BY_OTHER_TESTS | ({"preemption"} if cluster.name == "dump" else set())
    assert pages.unvisited(addresses, is_live=cluster.name == "mirror") <= absent
    found = []
    for address in addresses:
        page.set_viewport_size(LAPTOP)
        page.emulate_media(color_scheme="light")
        assert page.goto(address).ok, address
        found += faults(page)
        page.set_viewport_size(PHONE)
        page.emulate_media(color_scheme="dark")
        # Contrast is axe's slowest rule, and the dump's pages have no colour that the other two lack.
        rules = ["scrollable-region-focusable", *(["color-contrast"] if cluster.name != "dump" else [])]
        found += faults(page, *rules)
        if page.evaluate("document.documentElement.scrollWidth") > PHONE["width"]:
            found.append(f"{address} scrolls sideways")
    assert not found, "\n".join(found)


def test_the_overview_the_map_and_a_node_show_what_the_cluster_holds(page, cluster, held):
    page.goto(f"/clusters/{cluster.name}/")
    counts = {"Pending pods": held.pending, "Placed pods": held.placed, "Nodes": held.nodes}
    assert {title: pages.figure(page, title) for title in counts} == {
        title: len(found) for title, found in counts.items()
    }
    expect(page.locator(".loads")).to_contain_text(f"{float(cores_of(held.placed)):g} of")

    page.get_by_role("link", name="Placements").click()
    expect(page.locator("a.node")).to_have_count(len(held.nodes))
    name = held.node_of("shop/db-0")
    page.goto(f"/clusters/{cluster.name}/nodes/{name}/")
    running = page.get_by_role("row").filter(has_not_text="finished")
    assert sorted(pages.pod_links(running)) == sorted(map(key_of, held.on(name)))


@ON_THE_REAL_CLUSTER
def test_the_largest_cause_is_the_missing_claims_and_leads_to_exactly_those_pods(page, cluster, held):
    page.goto(f"/clusters/{cluster.name}/")
    causes, waiting = page.locator(".causes > li"), held.pending_of("analytics/export-")
    assert sum(int(each.split()[0]) for each in causes.locator(".figure").all_inner_texts()) == len(
        held.pending
    )
    expect(causes.first.locator(".figure")).to_contain_text(str(len(waiting)))
    causes.first.get_by_role("link", name="more").click()
    page.wait_for_url("**/queues/*")
    assert sorted(pages.pod_links(page.locator("#live"))) == waiting


@ON_THE_REAL_CLUSTER
def test_a_pending_pods_page_gives_kube_schedulers_own_reasons(page, cluster, held):
    for workload in ("shop/sales-report", "shop/cache", "analytics/reports", "ml/notebook"):
        pod = next(each for each in held.pending if key_of(each).startswith(workload))
        [said] = (each["message"] for each in pod["status"]["conditions"] if each["type"] == "PodScheduled")
        page.goto(f"/clusters/{cluster.name}/pods/{key_of(pod)}/")
        for count, reason in re.findall(r"(?:: |, )(\d+) ([^,]+)", said.partition(". ")[0]):
            expect(page.locator(".funnel")).to_contain_text(f"{count} {reason.partition(' taint')[0]}")


@pytest.mark.parametrize("cluster", ["mirror"], indirect=True)
def test_kube_schedulers_preemption_is_explained_and_its_victims_can_be_found(page, real, cluster, held):
    events = [each for each in real.items("events") if each["reason"] == "Preempted"]
    victims = sorted(f"ml/{each['involvedObject']['name']}" for each in events)
    assert len(victims) == 2
    page.goto("/clusters/mirror/")
    page.get_by_role("listitem").filter(has_text=f"from {GPU_NODE}").get_by_role("link").first.click()
    rows = [page.get_by_role("row").filter(has_text=each).inner_text() for each in victims]
    successors = [[each for each in held.pending_of("ml/notebook") if each in row] for row in rows]
    assert sorted(successors) == [[each] for each in held.pending_of("ml/notebook")]

    page.goto(f"/clusters/mirror/search/?q={victims[0]}")
    [preemptor] = held.displaced_from(GPU_NODE)
    expect(page.get_by_role("main")).to_contain_text(key_of(preemptor))


def test_the_live_page_shows_the_connection_and_that_kube_scheduler_decided_alike(page, real, mirror):
    page.goto("/clusters/mirror/live/")
    expect(page.locator("#connection")).to_contain_text("Live.")
    expect(page.locator(".facts")).to_contain_text(real.url)
    assert pages.figure(page, "Agreed") > 0 == pages.figure(page, "Disagreed")


def test_every_page_shows_the_error_of_a_wrong_token(page, service, real):
    kubeconfig = real.kubeconfig(f"not-{MIRROR}", user={"token": "wrong"})
    connect = service.spawn("connect", "refused", "--kubeconfig", kubeconfig)
    refused = Sandbox(service.client, "refused")
    until(lambda: service.client.get(f"{refused.path}/live/").json().get("error"), 90, pause=0.2)
    details = [
        f"/clusters/refused/{each}" for each in (f"nodes/{GPU_NODE}/", "pods/shop/db-0/", "search/?q=db")
    ]
    for address in [*pages.listed_pages(page, refused).values(), *details]:
        page.goto(address)
        expect(page.locator("#connection")).to_contain_text(re.compile("Not read yet.*401", re.DOTALL))
        expect(page.get_by_role("main")).not_to_contain_text(re.compile("Nothing is pending|is empty"))
    connect.terminate()
