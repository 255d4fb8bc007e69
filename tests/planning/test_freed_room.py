"""A what-if's parts share one cluster: room that a later part frees helps the pods of an earlier one."""

from scheduler_core.planning import registry
from tests.planning.clusters import asked, running
from tests.support.builders import deployment, node, pod, priority_class


def test_a_pod_that_the_scenario_left_pending_takes_the_room_of_a_removed_workload():
    state = running(node("a"), node("b"), deployment("web", 1, cpu="3"), old := deployment("old", 1, cpu="3"))
    scale = {"scale": {"kind": "Deployment", "name": "web", "replicas": 2}}
    result = asked(registry.get("what-if"), state, scenario=[scale], removed=[old])
    assert ([each.outcome for each in result.placements], result.verdict) == (["scheduled"], "yes")


def test_a_victim_s_replacement_that_preempts_in_its_turn_is_listed_with_its_victims():
    classes = [priority_class(name, value) for name, value in {"top": 9, "mid": 5}.items()]
    low = pod("low", cpu="4", nodeName="b")
    state = running(
        node("a"), node("b"), *classes, low, deployment("mid", 1, cpu="4", priorityClassName="mid")
    )
    urgent = pod("urgent", cpu="4", priorityClassName="top", nodeSelector={"kubernetes.io/hostname": "a"})
    result = asked(registry.get("what-if"), state, manifests=[urgent])
    assert [each.node for each in result.placements] == ["a", "b"]
    assert (result.placements[1].victims, result.removed) == (("default/low",), [])
