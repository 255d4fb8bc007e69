import pytest

from scheduler_core.planning import registry
from scheduler_core.planning.node_plan.search import NodeCountSearch, NodeOption
from tests.planning.clusters import asked, budget, running, workload
from tests.support.asking import answer
from tests.support.builders import ZONE, deployment, node, pod, pod_spec, resource

ZONES = [node(f"{zone}{number}", memory="64Gi", zone=zone) for zone in "ab" for number in (1, 2)]
ZONE_A = {"selector": {ZONE: "a"}}


def plan(state, *changes, **request):
    return asked(registry.get("node-plan"), state, scenario={"changes": list(changes)}, **request)


@pytest.mark.parametrize("change", [{"fail": ZONE_A}, {"fail": {"nodes": ["a1", "a2"]}}, {"drain": ZONE_A}])
def test_no_node_is_added_to_a_zone_that_fails_or_is_drained(change):
    result = plan(running(*ZONES, deployment("web", 14)), change)
    assert (result.ok, [(each.zone, each.count) for each in result.add]) == (True, [("b", 2)])


def test_a_given_type_in_a_failed_zone_is_left_out_with_a_warning():
    result = plan(running(*ZONES, deployment("web", 14)), {"fail": ZONE_A}, nodeTypes=[{"like": "a1"}])
    assert (result.ok, result.nodes) == (False, 0)
    assert "no node like a1 is added, as it would be in zone a, which has failed" in result.warnings


def test_one_failed_node_may_be_replaced_in_its_zone():
    state = running(ZONES[0], ZONES[2], deployment("web", 1, nodeSelector={ZONE: "a"}))
    assert [each.zone for each in plan(state, {"fail": {"node": "a1"}}).add] == ["a"]


def test_a_plan_is_no_success_if_the_what_if_fails_for_another_reason():
    state = running(node("n"), deployment("web", 1), budget("web", maxUnavailable=0))
    result = plan(state, {"drain": {"node": "n"}})
    assert (result.verdict, result.unplaced) == ("no", [])
    assert "blocked" in result.warnings[0]


def test_a_plan_has_nodes_for_the_replicas_that_a_stopped_rollout_has_not_come_to():
    one_by_one = {"strategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}}
    state = running(node("n"), workload("Deployment", "web", 4, one_by_one))
    bigger = [workload("Deployment", "web", 4, one_by_one, cpu="4")]
    result = plan(state, manifests=bigger)
    assert (result.ok, result.nodes) == (True, 4)
    assert answer(state, bigger, scenario=result.scenario)["ok"]


def test_a_pod_that_no_node_helps_has_its_cause():
    unplaced = plan(running(node("n")), manifests=[deployment("huge", 2, cpu="9")]).unplaced
    assert ["needs 9 cpu, 4 free and only 4 in all." in each.cause for each in unplaced] == [True, True]


@pytest.mark.parametrize("manifest", [deployment("web", 4, cpu="500m"), deployment("new", 1)])
def test_no_plan_mends_a_full_quota(manifest):
    quota = resource("v1", "ResourceQuota", "team", "default", spec={"hard": {"pods": "4"}})
    one_by_one = {"strategy": {"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}}
    manifest = manifest | {"spec": manifest["spec"] | one_by_one}
    result = plan(running(node("n"), quota, deployment("web", 4)), manifests=[manifest])
    assert (result.verdict, result.nodes) == ("no", 0)
    assert sum("ResourceQuota team" in each for each in result.warnings) == 1


def test_a_plan_for_pods_of_another_scheduler_is_unknown():
    foreign = pod("p", cpu="3", schedulerName="yunikorn")
    assert plan(running(node("n")), manifests=[foreign]).verdict == "unknown"


def test_a_plan_has_nodes_for_what_comes_after_a_hook_that_does_not_fit():
    template = {"spec": pod_spec(restartPolicy="Never")}
    hook = resource(
        "batch/v1", "Job", "migrate", annotations={"helm.sh/hook": "pre-install"}, spec={"template": template}
    )
    result = plan(running(node("n"), pod("full", cpu="4")), manifests=[hook, deployment("web", 12)])
    assert (result.ok, result.nodes) == (True, 3)


def test_the_search_tries_no_plan_twice():
    tried = []

    def passes(counts):
        tried.append(counts)
        return counts[0] > 0 and counts[1] > 0

    search = NodeCountSearch([NodeOption(1, 1, 4, family) for family in "abc"], passes, (1, 1, 1))
    search.descend()
    assert (search.prove(lambda: False), search.best) == (True, (1, 1, 0))
    assert len(tried) == len(set(tried))
