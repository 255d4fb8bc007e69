"""Every page of a cluster's dashboard, for the browser tests and the benchmark to visit."""

import re
from collections import Counter
from urllib.parse import urlencode, urlsplit

from django.urls import resolve

PATIENCE_SECONDS = 120
_PARTS_OF_PAGES = {"pod-fixes"}


def route_of(address):
    return resolve(urlsplit(address).path).url_name


def unvisited(addresses, is_live):
    """The routes of the pages that such a cluster has, and that none of these addresses opens."""
    from web.dashboard.urls import urlpatterns
    from web.dashboard.views.base import ClusterPage

    views = {each.name: each.callback.view_class for each in urlpatterns}
    pages = (name for name, view in views.items() if issubclass(view, ClusterPage))
    shown = {name for name in pages if "get" in views[name].http_method_names} - _PARTS_OF_PAGES
    return shown - ({"preview", "replay"} if is_live else {"live"}) - set(map(route_of, addresses))


def listed_pages(page, cluster):
    """The sidebar's addresses, by label."""
    page.goto(f"/clusters/{cluster.name}/")
    links = page.get_by_role("navigation", name="Pages", exact=True).get_by_role("link").all()
    return {each.inner_text(): each.get_attribute("href") for each in links}


def detail_pages(cluster):
    """The addresses that the sidebar lacks, by title. The cluster must have a pending pod."""
    placed = [each for each in cluster.rows("pods", state="bound") if "ReplicaSet/" in (each["owner"] or "")]
    [((namespace, owner), _)] = Counter((each["namespace"], each["owner"]) for each in placed).most_common(1)
    first, *_, last = (each for each in placed if (each["namespace"], each["owner"]) == (namespace, owner))
    workload = owner.removeprefix("ReplicaSet/").rpartition("-")[0]
    pending = cluster.first("pods", state="unschedulable")
    spread = {"from": first["node"], "to": last["node"], "workload": f"Deployment {namespace}/{workload}"}
    tails = {
        "Search": f"search/?q={workload[:3]}",
        "Node": f"nodes/{first['node']}/",
        "Pod, placed": f"pods/{namespace}/{first['name']}/",
        "Pod, pending": f"pods/{pending['namespace']}/{pending['name']}/",
        "Topology, path and spread": f"topology/?{urlencode(spread)}",
        "Placements, a search": f"placements/?q={workload}&node={first['node']}&colour=workload",
        "Scenario": "scenarios/",
        "Nodes to add": "capacity/nodes/",
        "Set-up, config": "setup/config/",
        "Set-up, version": "setup/version/",
        "Set-up, priority classes": "setup/priority-classes/",
        "Set-up, links": "setup/links/",
        "Set-up, tokens": "setup/tokens/",
    }
    for title, route in (("Preemption", "preemptions"), ("Replay", "attempts")):
        if row := cluster.first(route):
            tails[title] = f"{route}/{row['id']}/"
    return {title: f"/clusters/{cluster.name}/{tail}" for title, tail in tails.items()}


def ask(page, button, seconds=PATIENCE_SECONDS):
    """Sends a question's form, and waits for its result."""
    page.get_by_role("button", name=button, exact=True).click(timeout=seconds * 1000)
    page.locator(".stats, .notice.bad[role=alert]:visible").first.wait_for(timeout=seconds * 1000)
    assert page.locator(".stats").count(), page.get_by_role("main").inner_text()


def preview_import(page, cluster, file):
    page.goto(f"/clusters/{cluster.name}/setup/")
    page.get_by_label("A dump").set_input_files(file)
    page.get_by_role("button", name="Preview the import").click()
    page.wait_for_url("**/previews/*/", timeout=PATIENCE_SECONDS * 1000)


def figure(page, title):
    """The number on the tile that has this title."""
    tile = page.locator(".stat").filter(has_text=re.compile(rf"^\s*{title}"))
    return int(tile.locator("b").first.inner_text().replace(",", ""))


def pod_links(locator):
    """The pods that a part of a page links to."""
    addresses = (each.get_attribute("href") for each in locator.locator("a[href*='/pods/']").all())
    return [each.partition("/pods/")[2].rstrip("/") for each in addresses]
