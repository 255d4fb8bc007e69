import pytest

from tests.support.builders import deployment, node, pod
from tests.support.callers import new_cluster
from tests.web.dashboard.visiting import Visitor

pytestmark = pytest.mark.django_db


def matching(picture):
    nodes = (each for group in picture["groups"] for each in group["nodes"])
    return sorted(pod["key"] for each in nodes for pod in each["residents"] if pod["match"])


def test_a_workload_picks_out_exactly_its_pods_and_lists_the_pending_ones_with_their_reason(drain):
    prod = new_cluster("prod", node("n1"), pod("web-alone", nodeName="n1"), deployment("web-api", 1))
    drain()
    prod.apply(deployment("web", 3))
    drain()
    asked = {"workload": "Deployment default/web", "ns": "other"}
    picture = Visitor().get("map.json", **asked).json()
    assert picture["found"] == {"nodes": 0, "placed": 2, "pending": 1, "elsewhere": 0}
    assert [key.count("-") == 2 and "api" not in key for key in matching(picture)] == [True, True]
    page = Visitor().read("placements/", **asked)
    assert "1 pending default/web-" in page
    assert "1 Insufficient cpu" in page


def test_every_match_is_listed_page_by_page():
    new_cluster("prod", node("n1"), *(pod(f"p{index:02}", cpu="1m", nodeName="n1") for index in range(12)))
    assert "1 to 10 of 12" in Visitor().read("placements/", q="default/p")
    assert "default/p10 n1 default/p11 n1" in Visitor().read("placements/", q="default/p", placed=2)


def test_the_map_follows_the_namespace_filter_and_counts_matches_outside_its_group():
    pods = [pod("web", "shop", nodeName="n1"), pod("web", "blog", nodeName="n1"), pod("db", "shop", cpu="9")]
    new_cluster("prod", node("n1", zone="a"), node("n2", zone="b"), *pods)
    visitor = Visitor()
    visitor.get("placements/", ns="shop")
    page = visitor.get("placements/")
    assert (list(page.context["placed"]), list(page.context["pending"])) == (
        [("shop/web", "n1")],
        ["shop/db"],
    )
    assert "ns=shop" in page.text.partition("<node-map")[2].partition(">")[0]
    assert matching(visitor.get("map.json", ns="shop", q="web").json()) == ["shop/web"]
    assert visitor.get("map.json", ns="shop", within="b").json()["found"]["elsewhere"] == 1
    assert visitor.get("map.json").json()["found"] is None


def test_a_picked_node_that_is_gone_is_said_to_be():
    new_cluster("prod", node("n1"))
    assert "There is no node n2." in Visitor().read("placements/", node="n2")
