from scheduler_core.inspection.load import loads, requested_share
from scheduler_core.inspection.spread import distributions, plain_skew
from scheduler_core.objects.pod import Pod
from tests.support.asking import state_of
from tests.support.builders import ZONE, node, pod, spread

WEB = {"app": "web"}
ZONES = [node(name, zone=name) for name in "ab"]


def by_zone(*pods):
    state = state_of([*ZONES, *pods])
    found = state.catalog.all(Pod)
    (only,) = distributions(state, found[0], found, [ZONE])
    return only


def test_only_kube_schedulers_skew_heeds_min_domains():
    rule = spread(ZONE, WEB, minDomains=3)
    replicas = (
        pod(f"web-{at}", labels=WEB, nodeName=name, topologySpreadConstraints=[rule])
        for at, name in enumerate("aabb")
    )
    found = by_zone(*replicas)
    assert (found.counts(), found.skew, found.exceeded) == ({"a": 2, "b": 2}, 2, True)
    assert plain_skew(found.counts().values()) == 0


def test_without_a_constraint_a_zone_counts_if_the_pods_may_use_it_or_are_in_it():
    pinned = pod("new", nodeName="a", nodeSelector={ZONE: "a"})
    assert by_zone(pinned).counts() == {"a": 1}
    assert by_zone(pinned, pod("old", nodeName="b")).counts() == {"a": 1, "b": 1}
    assert by_zone(pod("free", nodeName="a")).counts() == {"a": 1, "b": 0}


def test_neither_a_cordoned_nor_an_overfull_node_has_room_free():
    nodes = [node("a"), node("b", unschedulable=True), node("c", cpu="1")]
    state = state_of([*nodes, pod("p", nodeName="a"), pod("q", cpu="2", nodeName="c")])
    assert loads(state, ["cpu"]) == [("cpu", 9000, 3000, 3000, 3000)]


def test_per_cents_are_exact_and_a_node_without_the_resource_has_none():
    state = state_of([node("a", cpu="100"), node("b", cpu="0"), *(pod(n, cpu="7", nodeName=n) for n in "ab")])
    assert requested_share(state, "cpu", full=100).tolist() == [7, 0]
