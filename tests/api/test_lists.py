import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from tests.support.builders import deployment, node, pod, priority_class
from tests.support.callers import Caller, new_cluster


@pytest.fixture
def filled(prod):
    prod.apply(
        node("n1", zone="a", labels={"7": "true"}),
        node("n2", zone="b", unschedulable=True),
        priority_class("high", 10),
        pod("db", "shop", {"app": "db", "example.com/tier": "1"}, nodeName="n1", priorityClassName="high"),
        pod("web", "shop", {"app": "web"}),
        pod("held", schedulingGates=[{"name": "wait"}]),
    )
    return prod


FILTERED = {
    "nodes/?zone=a": ["n1"],
    "nodes/?unschedulable=true": ["n2"],
    "nodes/?unschedulable=false": ["n1"],
    "nodes/?labels=7=true": ["n1"],
    "pods/?state=bound": ["db"],
    "pods/?state=gated&state=active": ["held", "web"],
    "pods/?namespace=shop&node=n1": ["db"],
    "pods/?min_priority=1": ["db"],
    f"pods/?min_priority={10**30}": [],
    "pods/?search=SHOP/W": ["web"],
    "pods/?search=%25": [],
    "pods/?labels=app=web": ["web"],
    "pods/?labels=app!=web": ["held", "db"],
    "pods/?labels=!app": ["held"],
    "pods/?labels=app,example.com/tier==1": ["db"],
}


def test_filters_pick_rows(filled):
    assert {route: filled.column(route) for route in FILTERED} == FILTERED


@pytest.mark.parametrize(
    "route",
    [
        "pods/?state=runing",
        "pods/?min_priority=high",
        "pods/?labels=a%20in%20(b)",
        'pods/?labels=a"=b',
        "pods/?page=0",
        "pods/?page_size=all",
        "nodes/?unschedulable=maybe",
        "objects/?kind=Pod",
        "events/?since=yesterday",
        "events/?since=0001-01-01T00:00:00%2B10:00",
    ],
)
def test_a_bad_value_is_refused_with_its_parameter_named(prod, route):
    assert prod.get(route, 400)["errors"][0]["field"] == route.split("?")[1].split("=")[0]


def test_a_misspelt_filter_is_refused_with_the_nearest_name(prod):
    assert "did you mean namespace?" in prod.get("pods/?namspace=shop", 400)["detail"]


@pytest.mark.parametrize("route", ["pods/?node=a%00", "nodes/a%00/"])
def test_nul_in_an_address_is_refused(prod, route):
    assert "NUL" in prod.get(route, 400)["detail"]


def test_following_next_visits_each_row_once_and_keeps_the_filter(prod):
    prod.apply(*(node(f"n{i}", zone="ab"[i % 2]) for i in range(10)))
    seen, page = [], {"next": f"{prod.prefix}nodes/?zone=a&page_size=2"}
    while page["next"]:
        page = Caller(prod.client, "").get(page["next"])
        seen += [row["name"] for row in page["results"]]
        assert page["count"] == 5
    assert seen == ["n0", "n2", "n4", "n6", "n8"]
    assert prod.get("nodes/?page=9") == {"count": 10, "next": None, "results": []}


def test_one_clusters_rows_are_not_found_through_another(filled, drain):
    drain()
    other = new_cluster("other")
    for route in ("nodes", "pods", "queue", "attempts", "events"):
        assert filled.get(f"{route}/")["count"] > other.get(f"{route}/")["count"] == 0
    other.delete(f"events/{filled.column('events/', 'id')[0]}/", 404)


def test_the_number_of_queries_does_not_grow_with_the_rows(prod, drain):
    lists = ["nodes", "pods", "priority-classes", "objects", "queue", "attempts", "events"]
    urls = [*(f"{prod.prefix}{each}/" for each in lists), "/api/v1/clusters/", "/clusters/prod/", "/metrics"]

    def counts_with(numbers):
        for i in numbers:
            new_cluster(f"c{i}")
            prod.apply(node(f"n{i}"), priority_class(f"p{i}", i), deployment(f"d{i}", 2, cpu="3"))
        drain()
        counts = {}
        for url in urls:
            with CaptureQueriesContext(connection) as queries:
                assert prod.client.get(url).status_code == 200
            counts[url] = len(queries)
        return counts

    assert counts_with([0]) == counts_with(range(1, 8))
