"""New nodes from a template are in a zone, as real ones are."""

from scheduler_core.objects.node import Node
from scheduler_core.planning import registry
from tests.planning.clusters import asked, running
from tests.planning.test_capacity import plan, sized
from tests.planning.test_scenarios import after, changed
from tests.support.builders import ZONE, deployment, node, pod, pod_affinity

REGION, DISK_ZONE = "topology.kubernetes.io/region", "topology.ebs.csi.aws.com/zone"


def cluster():
    places = {"a1": "a", "a2": "a", "b1": "b", "c1": "c"}
    regions = {"a": "east", "b": "east", "c": "west"}
    return running(
        *(
            node(name, zone=zone, labels={REGION: regions[zone], DISK_ZONE: zone})
            for name, zone in places.items()
        )
    )


def add(count, **labels):
    return {
        "addNodes": {
            "template": {"capacity": {"cpu": 16, "memory": "64Gi"}},
            "count": count,
            "labels": labels,
        }
    }


def zones(count, *first, **labels):
    state = changed(cluster(), *first, add(count, **labels))
    return [state.get(Node, f"new-{n + 1}").zone for n in range(count)]


def test_without_a_zone_they_go_to_each_zone_in_service_in_turn():
    assert zones(4) == ["b", "c", "a", "b"]
    assert zones(3, {"fail": {"selector": {ZONE: "b"}}}) == ["c", "a", "c"]
    assert zones(2, {"drain": {"node": "c1"}}) == ["b", "a"]
    assert zones(3, **{REGION: "east"}) == ["b", "a", "b"]
    assert "name no zone, so they go to b, c, a in turn" in str(after(cluster(), add(1))["warnings"])


def test_they_fail_with_their_zone():
    fail = {"fail": {"selector": {ZONE: "b"}}}
    [placement] = after(cluster(), add(1), fail, manifests=[pod("big", cpu="9")])["placements"]
    assert placement["outcome"] == "unschedulable"


def test_a_zone_brings_its_region_and_its_disks_label_and_a_new_zone_is_pointed_out():
    labels = changed(cluster(), add(1, **{ZONE: "c"})).get(Node, "new-1").metadata.labels
    assert (labels[REGION], labels[DISK_ZONE]) == ("west", "c")
    assert "the first in zone d" in str(after(cluster(), add(1, **{ZONE: "d"}))["warnings"])


def test_a_cluster_without_zones_gets_none():
    assert changed(running(node("a")), add(1)).get(Node, "new-1").zone == ""


def test_a_plan_tries_a_size_in_each_zone_and_keeps_to_its_max():
    result = plan(
        cluster(), deployment("web", 2, cpu="9", nodeSelector={ZONE: "a"}), nodeTypes=[sized("big", 16)]
    )
    assert ([(each.zone, each.count) for each in result.add], result.ok) == ([("a", 2)], True)
    assert "the type big names no zone, so it is tried in b, c, a" in result.warnings
    limited = plan(cluster(), deployment("web", 6, cpu="9"), nodeTypes=[sized("big", 16, max=4)])
    assert (limited.nodes, len(limited.unplaced)) == (4, 2)


def apart(label):
    return deployment("web", 3, affinity=pod_affinity("podAntiAffinity", label, {"app": "web"}))


def test_when_the_only_zone_has_failed_a_size_does_not_escape_to_no_zone():
    state, fail = running(node("a", zone="x")), [{"fail": {"selector": {ZONE: "x"}}}]
    result = plan(state, apart(ZONE), nodeTypes=[sized("big", 16)], scenario=fail)
    assert (result.verdict, result.nodes) == ("no", 0)
    assert changed(state, *fail, add(1)).get(Node, "new-1").zone == "x"


def test_pods_that_keep_apart_by_a_label_that_only_new_nodes_lack_are_not_said_to_fit():
    state, web = running(node("a", labels={"rack": "r1"})), apart("rack")
    assert plan(state, web, nodeTypes=[sized("big", 16)]).verdict == "unknown"
    for question in map(registry.get, ("what-if", "capacity")):
        [unknown] = asked(question, state, manifests=[web], scenario=[add(1)]).unknowns
        assert "by the label rack, which every node has but the new ones" in unknown.message
        assert not asked(question, state, manifests=[web], scenario=[add(1, rack="r2")]).unknowns
