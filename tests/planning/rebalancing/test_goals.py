import pytest

from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.policy import PodDisruptionBudget
from scheduler_core.planning.rebalance.applying import StalePlanError
from tests.planning.rebalancing.clusters import applied, budget, obstacles, planned, policy, replicas, routes
from tests.support.asking import admitted, placement, state_of
from tests.support.builders import node, pod

NODES = [node(f"n{i}") for i in range(1, 5)]
FRAGMENTED = [*NODES[:2], *replicas("a", ["n1", "n1"]), *replicas("b", ["n2", "n2"])]


def test_as_many_nodes_are_emptied_as_the_rest_can_absorb_and_no_pod_moves_twice():
    daemons = replicas("agent", ["n1", "n2", "n3", "n4"], "DaemonSet", cpu="0")
    state = state_of([*NODES, *daemons, *replicas("web", ["n1", "n2", "n3", "n3", "n4", "n4"])])
    plan = planned(state, goal="empty")
    after = applied(state, plan)
    assert (plan.emptied, len(plan.moves)) == (["n1", "n2"], 2)
    assert [after.requested_on(name)["pods"] for name in plan.emptied] == [1, 1]
    assert all(after.get(Node, name).spec.unschedulable for name in plan.emptied)


def test_a_node_that_cannot_be_emptied_names_the_pod_that_keeps_it():
    plan = planned([*NODES, pod("bare", nodeName="n1")], goal="empty", nodes=["n1", "n2"])
    assert (plan.ok, plan.emptied) == (False, ["n2"])
    assert [(each.node, each.pod) for each in plan.unresolved] == [("n1", "default/bare")]


def test_emptying_keeps_to_the_eviction_limits():
    plan = planned(FRAGMENTED, goal="empty", policy=policy({"maxNoOfPodsToEvictTotal": 1}))
    assert (plan.emptied, plan.moves) == ([], [])
    assert "maxNoOfPodsToEvictTotal allows only 1" in obstacles(plan)


def test_the_fewest_moves_make_room_for_a_pod():
    state, big = state_of(FRAGMENTED), pod("big", cpu="3")
    plan = planned(state, goal="fit", manifests=[big])
    assert (routes(plan), plan.fitted.node) == ([("n1", "n2")], "n1")
    assert placement(applied(state, plan), big)["node"] == "n1"


def test_a_pending_pod_takes_the_room_made_for_it():
    state = state_of([*FRAGMENTED, pod("big", cpu="4")])
    plan = planned(state, goal="fit", pod="big")
    assert len(plan.moves) == 2
    assert applied(state, plan).get(Pod, "default/big").spec.node_name == plan.fitted.node


def test_making_room_never_evicts_more_at_once_than_a_budget_allows():
    budgets = [budget(app, maxUnavailable=1) for app in "ab"]
    plan = planned([*FRAGMENTED, *budgets], goal="fit", manifests=[pod("big", cpu="4")])
    assert (plan.ok, plan.moves) == (False, [])


def test_a_pod_that_fits_needs_no_move():
    plan = planned(FRAGMENTED, goal="fit", manifests=[pod("small")])
    assert (plan.ok, plan.moves) == (True, [])


CROWDED = [*NODES[:2], *replicas("web", ["n1"] * 4)]


def test_an_applied_plan_leaves_running_replacements_and_a_healthy_budget():
    state = state_of([*CROWDED, budget("web", minAvailable=3)])
    plan = planned(state)
    after = applied(state, plan)
    assert [after.get(Pod, each.replacement).status.phase for each in plan.moves] == ["Running"] * 2
    assert after.get(PodDisruptionBudget, "default/web").status.current_healthy == 4


@pytest.mark.parametrize(
    "news", [pod("late", nodeName="n2"), node("n2", cpu="1"), budget("web", minAvailable=4)]
)
def test_a_stale_plan_is_refused(news):
    state = state_of(CROWDED)
    plan = planned(state)
    state.put(admitted(state, news))
    with pytest.raises(StalePlanError, match="out of date"):
        applied(state, plan)


def test_an_edited_plan_cannot_put_a_pod_where_it_does_not_fit():
    state = state_of([*CROWDED, node("tiny", cpu="100m")])
    plan = planned(state)
    plan.moves[0].target = "tiny"
    with pytest.raises(StalePlanError, match="does not fit on tiny"):
        applied(state, plan)
