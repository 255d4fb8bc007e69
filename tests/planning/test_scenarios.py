import msgspec
import pytest

from scheduler_core.objects.errors import InputError
from scheduler_core.objects.links import TopologyLink
from scheduler_core.objects.node import Node
from scheduler_core.objects.storage import CSINode
from scheduler_core.planning.question import encode
from scheduler_core.planning.scenarios.applying import apply_scenario
from scheduler_core.planning.scenarios.model import parse_scenario
from tests.planning.clusters import budget, daemon_set, link, running, workload
from tests.support.asking import NOW, answer
from tests.support.builders import (
    HOSTNAME,
    ZONE,
    deployment,
    node,
    pod,
    pod_affinity,
    priority_class,
    resource,
)

DRAIN_A = {"drain": {"node": "a"}}
FAIL_A = {"fail": {"node": "a"}}
ADD_B = {"apply": node("b")}


def after(state, *changes, manifests=None, **options):
    return answer(state, manifests, scenario=parse_scenario({"changes": list(changes)}), **options)


def moves(result):
    return [(each.get("evicted_from"), each["node"]) for each in result["placements"]]


def names(entries):
    return [each["pod"] for each in entries]


def changed(state, *changes):
    apply_scenario(state, parse_scenario(list(changes)), now=NOW)
    return state


@pytest.mark.parametrize("change", [DRAIN_A, FAIL_A, {"delete": {"kind": "Node", "name": "a"}}])
def test_displaced_pods_come_back_elsewhere_and_daemon_pods_do_not(change):
    state = running(node("a"), deployment("web", 1), workload("StatefulSet", "db", 1), daemon_set("agent"))
    before = list(state.catalog)
    result = after(state, change, ADD_B)
    daemon, *others = result["placements"]
    db, web = sorted(others, key=lambda each: each["pod"])
    assert moves(result) == [(None, "b"), ("a", "b"), ("a", "b")]
    assert daemon["pod"].startswith("default/agent-")
    assert (db["pod"], "replacement" in db) == ("default/db-0", False)
    assert [web[field] in [each.key for each in before] for field in ("pod", "replacement")] == [True, False]
    assert (result["ok"], list(state.catalog)) == (True, before)


@pytest.mark.parametrize("change", [DRAIN_A, FAIL_A, {"delete": {"kind": "Node", "name": "a"}}])
def test_a_bare_pod_is_lost(change):
    result = after(running(node("a"), node("b"), pod("p", nodeName="a")), change)
    assert (names(result["lost"]), result["placements"], result["ok"]) == (["default/p"], [], False)


def test_a_pod_on_a_local_volume_is_stuck():
    pin = {"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": ["a"]}]}
    disk = {"accessModes": ["ReadWriteOnce"], "storageClassName": "local"}
    volume = disk | {
        "capacity": {"storage": "1Gi"},
        "nodeAffinity": {"required": {"nodeSelectorTerms": [pin]}},
    }
    claim = {"metadata": {"name": "data"}, "spec": disk | {"resources": {"requests": {"storage": "1Gi"}}}}
    state = running(
        node("a"),
        node("b"),
        resource("v1", "PersistentVolume", "disk", spec=volume | {"local": {"path": "/d"}}),
        workload("StatefulSet", "db", 1, {"volumeClaimTemplates": [claim]}),
    )
    result = after(state, DRAIN_A)
    assert (moves(result), names(result["stuck"])) == ([("a", None)], ["default/db-0"])
    assert "volume disk" in result["stuck"][0]["reason"]


@pytest.mark.parametrize(("seconds", "stays"), [(None, True), (6000, False)])
def test_only_a_pod_that_tolerates_the_failure_for_ever_stays(seconds, stays):
    toleration = {"key": "node.kubernetes.io/unreachable", "operator": "Exists", "effect": "NoExecute"}
    state = running(
        node("a"), deployment("web", 1, tolerations=[toleration | {"tolerationSeconds": seconds}])
    )
    result = after(state, FAIL_A, ADD_B)
    assert (len(result["stuck"]), moves(result)) == ((1, []) if stays else (0, [("a", "b")]))


def test_a_failed_zone_stays_in_the_cluster_and_takes_no_pod():
    state = running(node("a", zone="x"), node("b", zone="x"), node("c", cpu="1", zone="y"))
    result = after(state, {"fail": {"selector": {ZONE: "x"}}}, manifests=[pod("p", cpu="2")])
    expected = "0/3 nodes are available: 1 Insufficient cpu, 2 node(s) had untolerated taint(s)."
    assert result["placements"][0]["message"].startswith(expected)


@pytest.mark.parametrize(
    ("limit", "room", "evicted", "blocked"),
    [
        ({"minAvailable": 3}, "4", 0, 3),
        ({"maxUnavailable": 1}, "4", 3, 0),
        ({"maxUnavailable": 1}, "1", 2, 1),
    ],
    ids=["allows none", "one at a time", "until a replacement has no room"],
)
def test_a_drain_goes_as_far_as_the_budget_lets_it(limit, room, evicted, blocked):
    state = running(node("a"), deployment("web", 3), budget("web", **limit))
    result = after(state, DRAIN_A, {"apply": node("b", cpu=room)})
    assert len(result["placements"]) == evicted
    assert [each["budget"] for each in result["blocked"]] == ["default/web"] * blocked
    assert result["ok"] == (not blocked)


def test_a_pod_under_two_budgets_cannot_be_evicted():
    budgets = [budget(name, "web", maxUnavailable=5) for name in ("one", "two")]
    [blocked] = after(running(node("a"), deployment("web", 1), *budgets), DRAIN_A, ADD_B)["blocked"]
    assert "two budgets" in blocked["reason"]


@pytest.mark.parametrize(("policy", "blocked"), [("IfHealthyBudget", 1), ("AlwaysAllow", 0)])
def test_an_unready_pod_is_evicted_by_its_budgets_policy(policy, blocked):
    unready = {"phase": "Running", "conditions": [{"type": "Ready", "status": "False"}]}
    sick = pod("p", labels={"app": "web"}, nodeName="a", status=unready)
    state = running(node("a"), sick, budget("web", minAvailable=1, unhealthyPodEvictionPolicy=policy))
    assert len(after(state, DRAIN_A)["blocked"]) == blocked


def test_the_victims_of_a_displaced_pod_are_followed():
    state = running(
        node("a", cpu="3"),
        node("b", cpu="3"),
        priority_class("high", 10),
        deployment("vip", 1, cpu="3", priorityClassName="high"),
        deployment("batch", 1, cpu="1"),
    )
    home = next(name for name in "ab" if state.requested_on(name)["cpu"] == 3000)
    other = "ab".replace(home, "")
    result = after(state, {"fail": {"node": home}}, {"apply": node("c", cpu="1")})
    assert moves(result) == [(home, other), (other, "c")]
    assert result["placements"][0]["victims"] == [result["placements"][1]["pod"]]


def test_a_pod_that_needs_a_later_one_is_tried_again():
    follower = deployment("api", 1, affinity=pod_affinity("podAffinity", HOSTNAME, {"app": "db"}))
    state = running(node("a"), deployment("db", 1), follower)
    assert moves(after(state, DRAIN_A, ADD_B)) == [("a", "b"), ("a", "b")]


def test_scaling_adds_pods_or_frees_their_room():
    state = running(node("a"), deployment("web", 3))
    scale = {"kind": "deployment", "name": "web"}
    assert moves(after(state, {"scale": scale | {"replicas": 5}})) == [(None, "a"), (None, None)]
    assert after(state, {"scale": scale | {"replicas": 1}}, manifests=[pod("p", cpu="3")])["ok"]


def test_a_new_no_execute_taint_expels_pods():
    tainted = node("a", taints=[{"key": "bad", "effect": "NoExecute"}])
    assert moves(after(running(node("a"), deployment("web", 1)), {"apply": tainted}, ADD_B)) == [("a", "b")]


def test_pending_pods_are_asked_about_only_when_the_scenario_has_none_of_its_own():
    state = running(node("a"), node("b"), pod("big", cpu="8"))
    assert after(state, DRAIN_A)["placements"] == []
    assert moves(after(state, {"apply": node("c", cpu="8")})) == [(None, "c")]


def test_a_node_like_another_is_healthy_and_has_its_own_name_drivers_and_uplink():
    taints = [{"key": key, "effect": "NoSchedule"} for key in ("gpu", "node.kubernetes.io/disk-pressure")]
    drivers = {"drivers": [{"name": "disk.example", "allocatable": {"count": 3}}]}
    state = running(
        node("a", zone="x", labels={"lvm/node": "a", "rack": "a"}, taints=taints, unschedulable=True),
        resource("storage.k8s.io/v1", "CSINode", "a", spec=drivers),
        link("up", {"node": "a"}, {"switch": "s"}),
    )
    new = changed(state, {"addNodes": {"like": "a", "count": 2, "labels": {ZONE: "y"}}}).get(Node, "a-new-2")
    assert new.metadata.labels == {HOSTNAME: "a-new-2", "lvm/node": "a-new-2", "rack": "a", ZONE: "y"}
    assert ([each.key for each in new.spec.taints], new.spec.unschedulable) == (["gpu"], False)
    assert state.get(CSINode, "a-new-2").spec == state.get(CSINode, "a").spec
    assert {each.spec.ends[0].node for each in state.catalog.all(TopologyLink)} == {"a", "a-new-1", "a-new-2"}


def test_a_template_gives_its_capacity_less_what_is_reserved():
    template = {
        "capacity": {"cpu": 8, "memory": "32Gi"},
        "kubeReserved": {"cpu": 0.5, "memory": "1Gi"},
        "systemReserved": {"cpu": "250m"},
        "evictionHard": {"memory": "1Gi"},
    }
    state = changed(running(node("a")), {"addNodes": {"template": template}})
    allocatable = state.nodes.infos[state.nodes.row_of["new-1"]].allocatable
    assert allocatable == {"cpu": 7250, "memory": 30 * 2**30, "pods": 110}


def test_a_new_node_gets_daemon_pods_that_came_without_their_daemon_set():
    agent = pod("agent", cpu="3", nodeName="a")
    agent["metadata"]["ownerReferences"] = [{"kind": "DaemonSet", "name": "agent", "controller": True}]
    result = after(running(node("a"), agent), {"addNodes": {"like": "a"}}, manifests=[pod("p", cpu="2")])
    assert moves(result) == [(None, "a-new-1"), (None, None)]


@pytest.mark.parametrize(
    ("change", "error"),
    [
        ({"drian": {"node": "a"}}, "changes[1]: unknown field `drian`; did you mean drain?"),
        (DRAIN_A | FAIL_A, "changes[1]: give exactly one of"),
        ({"drain": {}}, "changes[1].drain: give one of node, nodes and selector"),
        (
            {"drain": {"node": "node-one1"}},
            "changes[1].drain.node: the cluster has no Node node-one1; did you",
        ),
        ({"fail": {"selector": {"rack": 7}}}, "changes[1].fail.selector: no node has the labels rack=7"),
        ({"addNodes": {"like": "a", "count": -1}}, "changes[1].addNodes.count: must be at least 0"),
        ({"addNodes": {"template": {"capacity": {"cpu": "x", "memory": 1}}}}, "template: capacity.cpu: 'x'"),
        ({"scale": {"kind": "Deployment", "name": "w", "replicas": 1}}, "scale.name: the cluster has no"),
        ({"delete": {"kind": "Nod", "name": "a"}}, "did you mean Node?"),
        ({"apply": pod("p", cpu="x")}, "changes[1].apply: Pod default/p: spec.containers[0].resources"),
        ({"apply": resource("v1", "Secret", "s")}, "changes[1].apply: expected one object"),
    ],
)
def test_a_bad_scenario_is_refused_with_its_field(change, error):
    with pytest.raises(InputError) as refusal:
        after(running(node("a"), node("node-one")), DRAIN_A, change)
    assert error in str(refusal.value)


def test_a_parsed_scenario_holds_no_secret_and_reads_back_the_same():
    secretive = deployment("web", 1)
    secretive["spec"]["template"]["spec"]["containers"][0]["env"] = [{"name": "A", "value": "hunter2"}]
    scenario = parse_scenario([{"apply": secretive}, {"addNodes": {"like": "a", "count": "3"}}])
    stored = encode(scenario)
    assert b"hunter2" not in stored
    assert encode(parse_scenario(msgspec.json.decode(stored))) == stored
