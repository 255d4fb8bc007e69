"""A what-if's parts share one cluster: room that a later part frees helps the pods of an earlier one."""

from scheduler_core.planning import registry
from tests.planning.clusters import asked, running
from tests.support.builders import deployment, node


def test_a_pod_that_the_scenario_left_pending_takes_the_room_of_a_removed_workload():
    state = running(node("a"), node("b"), deployment("web", 1, cpu="3"), old := deployment("old", 1, cpu="3"))
    scale = {"scale": {"kind": "Deployment", "name": "web", "replicas": 2}}
    result = asked(registry.get("what-if"), state, scenario=[scale], removed=[old])
    assert ([each.outcome for each in result.placements], result.verdict) == (["scheduled"], "yes")
