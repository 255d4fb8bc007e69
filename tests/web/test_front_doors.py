"""REST, GraphQL, the dashboard and questions say the same of one cluster."""

import pytest
from strawberry.utils.str_converters import to_camel_case

from api import filters
from tasks.analyses import running
from tests.api.graphql.asking import Asker, in_cluster
from tests.support.builders import controlled_by, node, pod, priority_class
from tests.support.callers import new_cluster, with_token
from tests.web.dashboard.visiting import Visitor

WEB = "Deployment default/web"


@pytest.fixture
def rest(drain):
    """The dump has two of web's pods, but neither web nor its ReplicaSet."""
    labels = {"app": "web", "pod-template-hash": "7d4b9c"}
    replicas = (pod(f"web-7d4b9c-{n}", labels=labels, nodeName="a", cpu="2") for n in range(2))
    cluster = new_cluster(
        "prod",
        node("a", zone="x"),
        node("b", zone="y", cpu="1"),
        priority_class("urgent", 100),
        *(controlled_by(each, "apps/v1", "ReplicaSet", "web-7d4b9c") for each in replicas),
    )
    drain()
    return cluster


@pytest.fixture
def ask(rest):
    return Asker(with_token("viewer"))


def test_graphql_names_a_workload_that_is_not_in_the_dump(ask):
    fields = "{ kind name known replicas labels manifest pods { totalCount } }"
    found = ask(f"""pod(name: "web-7d4b9c-0") {{ workload {fields} }} workloads {{ results {fields} }}
        workload(kind: "deployment", name: "web") {fields}""")
    web = {
        "kind": "Deployment",
        "name": "web",
        "known": False,
        "replicas": None,
        "labels": {},
        "manifest": {},
    }
    web |= {"pods": {"totalCount": 2}}
    assert found == {"pod": {"workload": web}, "workloads": [web], "workload": web}


def test_graphql_finds_an_operators_workload_by_its_kind(rest, ask):
    rest.apply(controlled_by(pod("db-0", cpu="0"), "postgresql.cnpg.io/v1", "Cluster", "db"))
    found = ask('workloads(filter: {kind: "cluster"}) { results { pods { results { name } } } }')
    assert found == {"workloads": [{"pods": ["db-0"]}]}
    assert ask.error(in_cluster('workload(kind: "Cluster", name: "web") { name }'))[1] == "NOT_FOUND"
    assert ask.error(in_cluster('workload(kind: "Clutser", name: "db") { name }'))[1] == "BAD_INPUT"


def test_the_dashboard_names_the_same_workload(rest):
    visitor = Visitor()
    assert f"Pod of {WEB}" in visitor.read("pods/default/web-7d4b9c-0/")
    assert visitor.get("map.json", colour="workload").json()["legend"] == [WEB]
    assert visitor.get("suggestions/", list="workloads").json()["values"] == [WEB]
    assert "Spread 2 pods topology.kubernetes.io/zone Skew 2" in visitor.read("topology/", workload=WEB)


@pytest.mark.usefixtures("no_progress_reports")
def test_an_outage_names_the_same_workload(rest):
    job = rest.post("analyses/outages/", {}, 202)
    assert running.run_next()
    assert rest.get(f"analyses/{job['id']}/")["result"]["outages"][0]["workloads_down"] == [WEB]


def test_a_preemption_names_the_same_workload(rest, drain):
    rest.apply(pod("vip", cpu="2", priorityClassName="urgent"))
    drain()
    (preemption,) = rest.get("preemptions/")["results"]
    assert [each["workload"] for each in preemption["report"]["victims"]] == [WEB]


def test_a_nodes_load_is_the_same_everywhere(rest, ask):
    rest.apply(pod("done", nodeName="a", status={"phase": "Succeeded"}))
    row = rest.get("nodes/a/")
    expected = {name: (row["requested"][name], amount) for name, amount in row["allocatable"].items()}
    assert expected["cpu"] == (4000, 4000)
    listed = ask('node(name: "a") { capacity { resource requested allocatable } }')["node"]["capacity"]
    assert {each["resource"]: (each["requested"], each["allocatable"]) for each in listed} == expected
    drawn = Visitor().get("nodes/a/").context["loads"]
    assert {each.resource: (each.requested, each.allocatable) for each in drawn} == expected


FILTERS = {
    "nodes": {
        "name": "a",
        "search": "B",
        "labels": "kubernetes.io/hostname!=a",
        "zone": "x",
        "unschedulable": True,
    },
    "pods": {
        "name": "idle",
        "search": "DEFAULT/W",
        "labels": "!app",
        "namespace": "ops",
        "node": "a",
        "state": "gated",
        "cause": "SchedulingGated",
        "owner": "ReplicaSet/web-7d4b9c",
        "terminating": False,
        "min_priority": 100,
        "max_priority": 99,
    },
}


@pytest.mark.parametrize(("listed", "filter_set"), [("nodes", "NodeFilterSet"), ("pods", "PodFilterSet")])
def test_every_filter_selects_the_same_in_rest_and_graphql(rest, ask, drain, listed, filter_set):
    idle = pod("idle", "ops", priorityClassName="urgent", schedulingGates=[{"name": "wait"}])
    rest.apply(idle, pod("vip", cpu="2", priorityClassName="urgent"), node("c", unschedulable=True))
    drain()
    assert FILTERS[listed].keys() == getattr(filters, filter_set).base_filters.keys()
    query = f"query ($filter: {filter_set.removesuffix('Set')})"
    query += in_cluster(f"{listed}(filter: $filter) {{ results {{ name }} }}")
    for name, value in FILTERS[listed].items():
        expected = rest.column(f"{listed}/?{name}={str(value).lower() if isinstance(value, bool) else value}")
        assert 0 < len(expected) < len(rest.column(f"{listed}/")), name
        given = {to_camel_case(name): value.upper() if name == "state" else value}
        found = ask.data(query, filter=given)["cluster"][listed]["results"]
        assert [each["name"] for each in found] == expected, name
