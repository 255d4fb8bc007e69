import jsonpatch
import pytest

from scheduler_core.planning.fixes import proving, search
from scheduler_core.planning.scenarios.model import parse_scenario
from tests.oracle.cases import CORPUS, read_case
from tests.planning.rebalancing.clusters import replicas
from tests.support.asking import state_of
from tests.support.builders import (
    HOSTNAME,
    ZONE,
    deployment,
    node,
    pod,
    pod_affinity,
    priority_class,
    resource,
    spread,
)
from tests.support.fix_checks import asked, check_case, keeps_promise, with_fix

TAINT = [{"key": "gpu", "value": "yes", "effect": "NoSchedule"}]
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
FAMILIES = [
    "everything",
    "limit-ranges",
    "mixed-preemption",
    "nominated",
    "odd-claims",
    "pod-level",
    "volumes",
]


def fixes_of(cluster, manifest):
    """By kinds. Each has been applied, and seen to hold."""
    [placement] = asked(cluster, [manifest], fixes=True)["placements"]
    assert [each for each in placement["fixes"] if not keeps_promise(cluster, manifest, each)] == []
    return {"+".join(each["kinds"]): each for each in placement["fixes"]}


def patched(manifest, fix):
    return jsonpatch.apply_patch(manifest, fix["patch"])["spec"]


@pytest.mark.parametrize("family", FAMILIES)
def test_every_fix_for_a_recorded_pod_makes_it_fit(family):
    results = list(check_case(read_case(CORPUS / f"{family}-11.json.gz")))
    assert [broken for _, _, broken in results if broken] == []
    assert sum(bool(fixes) for _, fixes, _ in results) >= 0.8 * len(results) > 0


def test_fixes_come_least_disruptive_first():
    cluster = [
        node("full"),
        node("half", labels={"spare": "yes"}),
        node("tainted", taints=TAINT),
        node("cordoned", unschedulable=True),
        priority_class("high", 10),
        *replicas("a", ["full", "full", "full", "half", "half"]),
    ]
    fixes = fixes_of(cluster, pod("big", cpu="3"))
    assert list(fixes) == ["requests", "uncordon", "move", "nodes", "priority", "toleration"]
    assert fixes["requests"]["summary"] == "Request 2 cpu instead of 3"
    assert fixes["priority"]["summary"].startswith("Use PriorityClass high (10), which preempts default/a-")


def test_a_pod_with_only_limits_gets_requests_net_of_its_overhead_and_keeps_its_sidecar():
    runtime = resource(
        "node.k8s.io/v1", "RuntimeClass", "vm", handler="vm", overhead={"podFixed": {"cpu": "250m"}}
    )
    manifest = pod("big", runtimeClassName="vm")
    manifest["spec"]["containers"] = [
        {"name": "side", "image": "a", "resources": {"requests": {"cpu": "100m"}}},
        {"name": "main", "image": "a", "env": [{"name": "A"}], "resources": {"limits": {"cpu": 8}}},
    ]
    assert fixes_of([node("n1"), runtime], manifest)["requests"]["patch"] == [
        {"op": "add", "path": "/spec/containers/1/resources/requests", "value": {"cpu": "3650m"}}
    ]


def test_an_extended_resource_shrinks_in_its_limit_under_an_escaped_key():
    fix = fixes_of([node("n1", extra={"example.com/fpga": "2"})], pod("p", extra={"example.com/fpga": "4"}))
    assert fix["requests"]["patch"] == [
        {"op": "replace", "path": "/spec/containers/0/resources/limits/example.com~1fpga", "value": "2"}
    ]


@pytest.mark.parametrize("written", [None, [], [{"key": "other", "operator": "Exists"}]])
def test_a_toleration_joins_those_written(written):
    manifest = pod("p", tolerations=written)
    added = {"key": "gpu", "operator": "Equal", "value": "yes", "effect": "NoSchedule"}
    fix = fixes_of([node("n1", taints=TAINT)], manifest)["toleration"]
    assert patched(manifest, fix)["tolerations"] == [*(written or []), added]


def test_no_fix_sends_a_pod_to_a_dead_node():
    dead = node("n1", taints=[{"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}])
    assert list(fixes_of([dead], pod("p"))) == ["nodes"]


def test_only_the_unmet_part_of_a_selector_goes_and_an_affinity_gains_a_value():
    terms = [{"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["b"]}]}]
    affinity = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}
    manifest = pod("p", nodeSelector={"disk": "ssd", HOSTNAME: "n1"}, affinity=affinity)
    spec = patched(manifest, fixes_of([node("n1", zone="a")], manifest)["selector"])
    assert spec["nodeSelector"] == {HOSTNAME: "n1"}
    assert spec["affinity"]["nodeAffinity"][REQUIRED]["nodeSelectorTerms"][0]["matchExpressions"][0][
        "values"
    ] == ["b", "a"]


def test_max_skew_rises_no_further_than_needed():
    cluster = [node("n1", zone="a"), node("n2", zone="b", pods="0"), *replicas("web", ["n1", "n1"])]
    manifest = pod(
        "p", labels={"app": "web"}, topologySpreadConstraints=[spread(ZONE, {}, matchLabelKeys=["app"])]
    )
    assert fixes_of(cluster, manifest)["spread"]["patch"] == [
        {"op": "replace", "path": "/spec/topologySpreadConstraints/0/maxSkew", "value": 3}
    ]


def test_only_the_affinity_term_in_the_way_becomes_a_preference():
    terms = [pod_affinity("x", HOSTNAME, {"app": app})["x"][REQUIRED][0] for app in ("a", "web", "b")]
    manifest = pod("p", affinity={"podAntiAffinity": {REQUIRED: terms}})
    spec = patched(manifest, fixes_of([node("n1"), *replicas("web", ["n1"])], manifest)["affinity"])
    assert spec["affinity"]["podAntiAffinity"][REQUIRED] == [terms[0], terms[2]]


def test_changes_are_combined_when_one_is_not_enough():
    manifest = pod("p", cpu="6", nodeSelector={"disk": "ssd"})
    assert next(iter(fixes_of([node("n1", taints=TAINT)], manifest))) == "requests+toleration+selector"


def test_a_missing_claim_is_created_in_a_class_that_provisions():
    fast = resource(
        "storage.k8s.io/v1",
        "StorageClass",
        "fast",
        provisioner="csi.example.com",
        volumeBindingMode="WaitForFirstConsumer",
    )
    manifest = pod("p", volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}])
    assert (
        fixes_of([node("n1"), fast], manifest)["storage"]["summary"]
        == "Create claim data for a 1Gi volume of class fast"
    )


def test_a_pod_that_would_preempt_gets_fixes_that_spare_its_victims():
    cluster = [node("n1"), priority_class("high", 10), pod("low", cpu="2", nodeName="n1")]
    fixes = fixes_of(cluster, pod("p", cpu="3", priorityClassName="high"))
    assert [(kinds, each["outcome"]) for kinds, each in fixes.items()] == [
        ("requests", "scheduled"),
        ("nodes", "scheduled"),
    ]


def test_a_workloads_fixes_place_all_its_replicas_from_one_search(monkeypatch):
    searches, run = [], search.FixSearch.run
    monkeypatch.setattr(search.FixSearch, "run", lambda self: searches.append(self) or run(self))
    cluster, manifests = (
        [node("n1", memory="64Gi"), node("n2", memory="64Gi")],
        [deployment("web", 5, cpu="3")],
    )
    fixes = asked(cluster, manifests, fixes=True)["placements"][-1]["fixes"]
    assert [each["summary"] for each in fixes] == [
        "Request 1333m cpu instead of 3",
        "Add 3 nodes like n1 (4 cpu, 64Gi memory)",
    ]
    assert (
        fixes[0]["template"]["patch"][0]["path"] == "/spec/template/spec/containers/0/resources/requests/cpu"
    )
    assert [with_fix(cluster, manifests, each)["summary"]["scheduled"] for each in fixes] == [5, 5]
    assert len(searches) == 1


def test_a_fix_that_places_some_replicas_is_the_last_resort_and_is_given_to_only_that_many():
    cluster = [node("n1", taints=TAINT, pods="1")]
    summaries = [
        [
            [fix["summary"] for fix in each["fixes"]]
            for each in asked(cluster, [web], fixes=True)["placements"]
        ]
        for web in (deployment("web", 2), deployment("web", 2, nodeSelector={HOSTNAME: "n1"}))
    ]
    assert summaries[0] == [["Tolerate gpu=yes:NoSchedule, and add 1 node like n1 (4 cpu, 8Gi memory)"]] * 2
    assert summaries[1] == [
        ["Tolerate gpu=yes:NoSchedule; this places 1 of the 2 replicas that do not fit"],
        [],
    ]


def test_a_pod_behind_others_in_the_queue_is_given_enough_nodes_for_them_too():
    manifests = [pod(name, cpu="4") for name in "abc"]
    last = asked([node("n1")], manifests, fixes=True)["placements"][-1]
    [fix] = [each for each in last["fixes"] if each["kinds"] == ["nodes"]]
    assert fix["scenario"] == {"changes": [{"addNodes": {"like": "n1", "count": 2}}]}


def test_the_clusters_own_pending_pod_gets_fixes():
    [placement] = asked([node("n1", taints=TAINT), pod("p")], None, fixes=True)["placements"]
    assert placement["fixes"][0]["patch"][0]["path"] == "/spec/tolerations/-"


def test_a_displaced_pods_fix_carries_the_questions_own_scenario():
    cluster, drain = [node("n1"), *replicas("web", ["n1"])], {"drain": {"node": "n1"}}
    [placement] = asked(cluster, None, scenario=parse_scenario([drain]), fixes=True)["placements"]
    [fix] = [each for each in placement["fixes"] if each["kinds"] == ["nodes"]]
    assert fix["scenario"]["changes"][0] == drain
    assert with_fix(cluster, None, fix)["summary"]["scheduled"] == 1


def test_a_latency_limit_that_no_node_meets_becomes_a_preference():
    cluster = [
        node("n1", zone="a"),
        node("n2", zone="b"),
        pod("db", labels={"app": "db"}, cpu="4", nodeName="n1"),
    ]
    rule = '[{"labelSelector": {"matchLabels": {"app": "db"}}, "maxLatency": "1ns"}]'
    [operation] = fixes_of(cluster, pod("p", annotations={"stowage.dev/network-affinity": rule}))["network"][
        "patch"
    ]
    assert operation["path"] == "/metadata/annotations/stowage.dev~1network-affinity"
    assert "maxLatency" not in operation["value"]


def whole_fixes(cluster, manifest):
    """The summaries of the last replica's fixes, each applied and seen to place every pod."""
    fixes = asked(cluster, [manifest], fixes=True)["placements"][-1]["fixes"]
    assert [with_fix(cluster, [manifest], each)["summary"]["unschedulable"] for each in fixes] == [0] * len(
        fixes
    )
    return [each["summary"] for each in fixes]


def test_nodes_complete_a_fix_that_has_room_for_only_some_replicas():
    assert whole_fixes([node("n1")], deployment("web", 3, cpu="4", nodeSelector={"disk": "ssd"})) == [
        "Drop disk=ssd from the nodeSelector, and add 2 nodes like n1 (4 cpu, 8Gi memory)"
    ]


def test_new_nodes_go_to_every_zone_that_the_replicas_spread_over():
    cluster = [node(f"{zone}1", zone=zone, pods="1") for zone in "ab"]
    manifest = deployment("web", 6, topologySpreadConstraints=[spread(ZONE, {"app": "web"})])
    assert whole_fixes(cluster, manifest) == [
        "Add 2 nodes like a1 (4 cpu, 8Gi memory), 2 nodes like b1 (4 cpu, 8Gi memory)"
    ]


@pytest.mark.parametrize("kind", ["StatefulSet", "DaemonSet", "Job", "CronJob"])
def test_every_kind_of_workload_gets_a_patch_for_its_template(kind):
    manifest = deployment("web", 1, cpu="3") | {"kind": kind}
    template = manifest["spec"]["template"]
    if kind == "DaemonSet":
        del manifest["spec"]["replicas"]
    elif kind != "StatefulSet":
        template["spec"]["restartPolicy"] = "Never"
        job = {"template": template}
        manifest |= {
            "apiVersion": "batch/v1",
            "spec": job if kind == "Job" else {"jobTemplate": {"spec": job}},
        }
    cluster = [node("n1"), node("n2", pods="9", taints=TAINT), pod("other", cpu="2", nodeName="n1")]
    assert whole_fixes(cluster, manifest)[0] == "Request 2 cpu instead of 3"


def test_a_pod_with_a_generated_name_gets_fixes():
    manifest = pod("p", cpu="5") | {"metadata": {"generateName": "run-"}}
    assert whole_fixes([node("n1")], manifest) == ["Request 4 cpu instead of 5"]


def test_a_rollout_that_would_hang_gets_fixes_that_finish_it():
    running = state_of([node("n1", memory="64Gi"), deployment("web", 2, nodeName="n1")])
    assert "Add 1 node like n1 (4 cpu, 64Gi memory)" in whole_fixes(running, deployment("web", 2, cpu="3"))


def test_leaving_oversized_pods_out_of_the_replays_changes_no_fix(monkeypatch):
    sizes = {"huge": "40", "vast": "50", "large": "3", "small": "1"}
    cluster = [
        node("n1", cpu="4"),
        pod("tenant", cpu="2", nodeName="n1"),
        *(pod(k, cpu=v) for k, v in sizes.items()),
    ]
    quick = asked(cluster, None, fixes=True)["placements"]
    monkeypatch.setattr(proving, "_is_oversized", lambda *_: False)
    assert quick == asked(cluster, None, fixes=True)["placements"]
    assert {each["pod"] for each in quick if each.get("fixes")} == {
        "default/huge",
        "default/vast",
        "default/large",
    }


@pytest.mark.parametrize(("effort", "kinds"), [(20, []), (80, [["nodes"]])])
def test_one_search_stops_when_the_effort_is_spent_and_gives_only_what_it_proved(monkeypatch, effort, kinds):
    replays, again = [], proving.WhatIfReplay.again
    monkeypatch.setattr(proving, "_MAX_EFFORT", effort)
    monkeypatch.setattr(proving.WhatIfReplay, "again", lambda *given: replays.append(1) or again(*given))
    cluster, manifest = [node("n1")], deployment("web", 20, cpu="4")
    result = asked(cluster, [manifest], fixes=True)
    assert len(replays) <= 2 * effort / 20 + 1
    assert any(each.startswith("the search for fixes was cut short for") for each in result["warnings"])
    fixes = result["placements"][-1]["fixes"]
    assert [each["kinds"] for each in fixes] == kinds
    assert all(with_fix(cluster, [manifest], each)["ok"] for each in fixes)
