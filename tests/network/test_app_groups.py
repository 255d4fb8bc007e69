import pytest

from scheduler_core.objects.app_groups import APP_GROUP, APP_WORKLOAD
from scheduler_core.objects.node import REGION
from tests.support.asking import answer, disabled, enabled, feasible, placement, profile, scores
from tests.support.builders import ZONE, node, pod, resource
from tests.support.sandbox import Stored

NODES = [
    node(name, zone=zone, labels={REGION: region})
    for name, zone, region in (
        ("n1", "z1", "west"),
        ("n2", "z1", "west"),
        ("n3", "z2", "west"),
        ("n4", "z3", "east"),
    )
]
CRD = ("configmapName", "topologyList", "originList", "costList")
EXAMPLE = ("configMapName", "costList", "originCosts", "costs")


def costs(spelling=CRD):
    config_map, levels, origins, entries = spelling

    def level(key, one, other, cost):
        entry = {"networkCost": cost, "bandwidthCapacity": "1Gi"}
        pairs = ((one, other), (other, one))
        return {
            "topologyKey": key,
            origins: [{"origin": a, entries: [{"destination": b, **entry}]} for a, b in pairs],
        }

    weights = {"name": "UserDefined", levels: [level(REGION, "west", "east", 20), level(ZONE, "z1", "z2", 5)]}
    spec = {config_map: "netperf", "weights": [weights]}
    return resource("networktopology.diktyo.x-k8s.io/v1alpha1", "NetworkTopology", "nt", spec=spec)


def group(needs, algorithm="KahnSort", status=None, **limits):
    def workload(name):
        return {
            "workload": {
                "kind": "Deployment",
                "name": f"{name}-app",
                "selector": name,
                "namespace": "default",
            }
        }

    workloads = [
        workload(name) | {"dependencies": [workload(each) | limits for each in others]}
        for name, others in needs.items()
    ]
    spec = {"numMembers": len(needs), "topologySortingAlgorithm": algorithm, "workloads": workloads}
    order = [workload(name) | {"index": index} for index, name in enumerate(status or "", 1)]
    return resource(
        "appgroup.diktyo.x-k8s.io/v1alpha1", "AppGroup", "shop", spec=spec, status={"topologyOrder": order}
    )


def member(name, **spec):
    return pod(name, labels={APP_GROUP: "shop", APP_WORKLOAD: name[0]}, cpu="100m", **spec)


@pytest.mark.parametrize("spelling", [CRD, EXAMPLE])
def test_costs_filter_and_score_as_network_overhead_does(spelling):
    cluster = [*NODES, costs(spelling), group({"a": "b"}, maxNetworkCost=10), member("b", nodeName="n1")]
    result = placement(cluster, member("a"), config=profile(score=enabled("NetworkTopology") | disabled("*")))
    assert scores(result, "NetworkTopology") == {"n1": 100, "n2": 80, "n3": 0}


def test_max_network_cost_is_a_vote_among_the_pods_depended_on():
    placed = [member("b1", nodeName="n1"), member("b2", nodeName="n4")]
    cluster = [*NODES, costs(), group({"a": "b"}, maxNetworkCost=10), *placed]
    assert feasible(placement(cluster, member("a"))) == ["n1", "n2", "n3", "n4"]
    assert feasible(placement([*cluster, member("b3", nodeName="n2")], member("a"))) == ["n1", "n2", "n3"]


def test_min_bandwidth_is_held_against_the_bandwidth_capacity():
    shop = group({"a": "b"}, maxNetworkCost=10, minBandwidth="600Mi")
    pods = [member(name, nodeSelector={ZONE: "z2"}) for name in ("a1", "a2")]
    first, second = answer([*NODES, costs(), shop, member("b", nodeName="n1")], pods)["placements"]
    assert (first["node"], second["outcome"]) == ("n3", "unschedulable")
    assert "assumed link zone=z1~z2" in second["message"]


def test_a_dependency_placed_after_its_dependant_is_drawn_to_it():
    cluster = [*NODES, costs(), group({"a": "b"}), member("a", nodeName="n4")]
    assert placement(cluster, member("b"))["node"] == "n4"


def order_of(shop, names):
    pods = [member(name) if name.isalpha() else pod(name, cpu="100m") for name in names]
    return "".join(each["pod"][-1] for each in answer([*NODES, shop], pods)["placements"])


@pytest.mark.parametrize(
    ("algorithm", "order"),
    [
        ("KahnSort", "acbd"),
        ("Unheard", "acbd"),
        ("TarjanSort", "abdc"),
        ("ReverseKahn", "dbca"),
        ("ReverseTarjan", "cdba"),
        ("AlternateKahn", "adcb"),
        ("AlternateTarjan", "acbd"),
    ],
)
def test_the_order_is_computed_when_the_status_has_none(algorithm, order):
    assert order_of(group({"a": "bc", "b": "d"}, algorithm), "cadb") == order


def test_the_status_gives_the_order_and_other_pods_keep_their_places():
    assert order_of(group({"a": "b", "b": "c"}, status="bca"), "a1b2c3") == "b1c2a3"


@pytest.mark.parametrize("algorithm", ["KahnSort", "TarjanSort"])
def test_a_cycle_of_dependencies_still_follows_what_depends_on_it(algorithm):
    assert order_of(group({"a": "b", "b": "c", "c": "b"}, algorithm), "cba")[0] == "a"


def test_the_service_tries_pods_in_the_same_order(db, drain):
    stored = Stored("ordered")
    stored.apply(
        *NODES, group({"a": "b", "b": "c"}), member("c"), pod("1"), member("b"), member("a"), pod("2")
    )
    drain()
    assert "".join(each.pod[-1] for each in stored.cluster.attempts.order_by("id")) == "a1bc2"
    stored.check()


def test_a_configuration_for_network_overhead_picks_its_weights():
    topology = costs()
    topology["spec"]["weights"].append({**topology["spec"]["weights"][0], "name": "Measured"})
    topology["spec"]["weights"][1]["topologyList"] = topology["spec"]["weights"][0]["topologyList"][1:]
    cluster = [*NODES, topology, group({"a": "b"}, maxNetworkCost=10), member("b", nodeName="n1")]
    config = profile(
        {"NetworkOverhead": {"namespaces": ["default"], "weightsName": "Measured"}},
        multiPoint=enabled("TopologicalSort", NetworkOverhead=5) | disabled("PrioritySort"),
    )
    assert "n4" not in feasible(placement(cluster, member("a")))
    assert "n4" in feasible(placement(cluster, member("a"), config=config))
