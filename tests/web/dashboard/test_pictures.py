import pytest

from tests.support.builders import ZONE, deployment, node, pod, resource, spread
from tests.support.callers import new_cluster
from tests.web.dashboard.visiting import Visitor
from web.dashboard.charts import node_map

pytestmark = pytest.mark.django_db


def groups(**query):
    return {each["name"]: each["nodes"] for each in Visitor().get("map.json", **query).json()["groups"]}


def link(name, one, other, latency="5us"):
    spec = {"ends": [one, other], "latency": latency, "bandwidth": "10G"}
    return resource("stowage.dev/v1alpha1", "TopologyLink", name, spec=spec)


def test_the_map_groups_by_any_label_and_finds_pods_by_name_or_label():
    pods = [pod("web", labels={"tier": "front"}, nodeName="n1"), pod("db", cpu="2", nodeName="n1")]
    new_cluster("prod", node("n1", labels={"pool": "x"}), node("n2"), *pods)
    assert {name: len(nodes) for name, nodes in groups(group="pool").items()} == {"x": 1, "(no label)": 1}
    for search in ("WEB", "tier=front"):
        first, second = groups(q=search)["All nodes"]
        assert [(each["requests"][0], each["match"]) for each in first["residents"]] == [
            (2000, False),
            (1000, True),
        ]
        assert (first["match"], second["match"]) == (True, False)


def test_a_large_map_has_totals_by_colour_that_follow_changes_until_a_group_is_opened(monkeypatch):
    monkeypatch.setattr(node_map, "DETAIL_NODES", 1)
    pods = [pod("p", f"team-{index}", cpu=f"{index + 1}0m", nodeName="n1") for index in range(10)]
    prod = new_cluster("prod", node("n1", zone="a"), node("n2", zone="b"), *pods)
    assert groups(colour="namespace")["a"][0]["shares"] == [30, 40, 50, 60, 70, 80, 90, 100, 10 + 20]
    prod.apply(pod("another", "team-9", cpu="5m", nodeName="n1"))
    assert groups(colour="namespace")["a"][0]["shares"][7] == 105
    assert len(groups(within="a")["a"][0]["residents"]) == 11


def test_two_nodes_show_their_path():
    links = [link(name, {"node": name}, {"switch": "top"}) for name in ("n1", "n2", "n3")]
    new_cluster("prod", *map(node, ("n1", "n2", "n3", "alone")), *links)
    ends = {"from": "n1", "to": "n3"}
    assert "n1 → top → n3 Latency 10us one way Bandwidth 10G free of 10G" in Visitor().read(
        "topology/", **ends
    )
    picture = Visitor().get("topology/", **ends).context["picture"]
    assert sorted(each["name"] for each in picture["vertices"] if each["lit"]) == ["n1", "n3", "top"]
    assert [edge["route"] for edge in picture["edges"]] == [True, False, True]
    assert "No path" in Visitor().read("topology/", **ends | {"to": "alone"})


def test_a_large_network_folds_its_nodes_but_for_those_picked_or_opened():
    new_cluster("prod", *(node(f"n{index:02}", zone=f"z{index % 2}") for index in range(90)))

    def leaves(**query):
        picture = Visitor().get("topology/", **query).context["picture"]
        assert len({(each["x"], each["y"]) for each in picture["vertices"]}) == len(picture["vertices"])
        return sorted(each["name"] for each in picture["vertices"] if each["leaf"])

    assert leaves() == ["45 nodes", "45 nodes"]
    assert leaves(**{"from": "n00"}) == ["44 nodes", "45 nodes", "n00"]
    assert len(leaves(open="n00")) == 46


def test_a_workloads_skew_counts_a_domain_that_it_has_no_pod_in(drain):
    web = deployment("web", 4, topologySpreadConstraints=[spread(ZONE, {"app": "web"})])
    prod = new_cluster("prod", node("n1", zone="a"), node("n2", zone="b"), web)
    drain()
    prod.apply(node("n3", zone="c"))
    page = Visitor().read("topology/", workload="Deployment default/web")
    assert "Skew 2 of at most 1 (required) exceeded a 2 b 2 c 0" in page
