"""Stored objects from a newer Kubernetes, and what a cluster's own scheduler says of its pending pods."""

import json

import msgspec
import pytest

from scheduler_core import controllers
from scheduler_core.engine import make_scheduler
from scheduler_core.manifests import read_manifests
from scheduler_core.manifests.building import read_served
from scheduler_core.objects.errors import InputError
from scheduler_core.objects.kinds import to_manifest
from scheduler_core.objects.pod import Pod
from scheduler_core.planning import registry
from scheduler_core.planning.context import QuestionContext
from scheduler_core.planning.diagnosis import diagnose
from scheduler_core.planning.model_gaps import (
    contradictions,
    unmodelled_fields,
    unmodelled_fields_of_replicas,
)
from scheduler_core.planning.scenarios.model import Scenario
from scheduler_core.planning.simulation import Simulation
from scheduler_core.planning.what_if.placing import simulate
from tests.controllers.sandbox import stored
from tests.planning.clusters import asked
from tests.support.asking import NOW, answer, state_of
from tests.support.builders import HOSTNAME, controlled_by, deployment, node, pod, resource

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
NEWER = {"matchExpressions": [{"key": "tier", "operator": "Matches", "values": ["a.*"]}]}
NEAR = [{"key": "sla", "operator": "Near", "value": "900", "effect": "NoSchedule"}]
SLA = [{"key": "sla", "value": "950", "effect": "NoSchedule"}]
N1, N2 = stored(node("n1")), stored(node("n2"))
DRAIN = [{"drain": {"nodes": ["n1"]}}]
APP = {"app": "web"}


def pending(name="p", says=None, **spec):
    condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": says}
    status = {"phase": "Pending", "conditions": [condition] if says else []} | spec.pop("status", {})
    return stored(pod(name, labels=APP, status=status, priority=0, **spec))


def running(name="r", ready="True", **spec):
    status = {"phase": "Running", "conditions": [{"type": "Ready", "status": ready}]}
    manifest = stored(pod(name, labels=APP, nodeName="n1", status=status, priority=0, **spec))
    return controlled_by(manifest, "apps/v1", "ReplicaSet", "web")


def with_spec(manifest, **spec):
    return stored(manifest | {"spec": manifest["spec"] | spec})


def on_nodes(term):
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}


def avoiding(selector):
    return {"podAntiAffinity": {REQUIRED: [{"topologyKey": HOSTNAME, "labelSelector": selector}]}}


def budget(**spec):
    spec = {"selector": {"matchLabels": APP}, "minAvailable": 0} | spec
    return stored(resource("policy/v1", "PodDisruptionBudget", "b", "default", spec=spec))


def policy(kind, **spec):
    return stored(resource("v1", kind, "x", "default", spec=spec))


def claim(**spec):
    spec = {"storageClassName": "fast", "resources": {"requests": {"storage": "1Gi"}}} | spec
    return stored(resource("v1", "PersistentVolumeClaim", "data", "default", spec=spec))


def storage_class(mode="WaitForFirstConsumer"):
    fields = {"provisioner": "csi.example.com", "volumeBindingMode": mode}
    return stored(resource("storage.k8s.io/v1", "StorageClass", "fast", **fields))


def ask(cluster, manifests=None, changes=None):
    """The outcomes, the subjects of the unknowns, and the contradictions."""
    before = state_of(cluster)
    bundle = manifests and read_manifests(manifests, "question")
    scenario = changes and msgspec.convert({"changes": changes}, Scenario)
    with make_scheduler(None) as scheduler:
        simulation = Simulation(QuestionContext(before.fork(), scheduler, NOW))
        result = simulate(simulation, bundle, scenario)
    rolled_out = [each.workload for each in result.rollouts]
    unknowns = unmodelled_fields(before, simulation.state, result.placements, rolled_out)
    outcomes = [each.outcome for each in result.placements]
    return outcomes, [each.subject for each in unknowns], contradictions(result.placements)


SPREAD = {"maxSkew": 1, "topologyKey": "rack", "labelSelector": {"matchLabels": APP}}
MOUNTS = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]
EVICT = [{"key": "old", "effect": "NoScheduleNoAdmit"}]
POD, WEB, BUDGET = "Pod default/p", "ReplicaSet default/web", "PodDisruptionBudget default/b"
PENDING = {
    "newer_toleration_that_is_used": ([stored(node("n1", taints=SLA)), pending(tolerations=NEAR)], POD),
    "newer_toleration_that_is_not_needed": ([N1, pending(tolerations=NEAR)], None),
    "toleration_of_a_newer_effect": ([N1, pending(tolerations=EVICT)], None),
    "newer_taint_effect": ([stored(node("n1", taints=EVICT)), pending()], "Node n1"),
    "newer_taint_that_is_tolerated": (
        [stored(node("n1", taints=EVICT)), pending(tolerations=[{"operator": "Exists"}])],
        None,
    ),
    "newer_taint_on_another_node": ([N1, stored(node("n2", cpu="0", taints=EVICT)), pending()], None),
    "node_selector_operator": ([N1, pending(affinity=on_nodes(NEWER))], POD),
    "node_field": (
        [N1, pending(affinity=on_nodes({"matchFields": [{"key": "spec.pool", "operator": "Exists"}]}))],
        POD,
    ),
    "newer_field_in_a_rule": ([N1, pending(affinity={"nodeAffinity": {"matchCEL": ["true"]}})], POD),
    "newer_field_elsewhere": ([N1, pending(hostnameOverrides="x")], None),
    "mere_preference": (
        [N1, pending(affinity={"nodeAffinity": {PREFERRED: [{"weight": 1, "preference": NEWER}]}})],
        None,
    ),
    "spread_action": ([N1, pending(topologySpreadConstraints=[SPREAD | {"whenUnsatisfiable": "Wait"}])], POD),
    "preemption_policy_of_a_pod_that_fits": ([N1, pending(preemptionPolicy="PreemptIdle")], None),
    "running_pod": ([N1, running(tolerations=NEAR, affinity=on_nodes(NEWER)), pending()], None),
    "running_pods_anti_affinity": ([N1, running(affinity=avoiding(NEWER)), pending()], WEB),
    "anti_affinity_to_others": (
        [N1, running(affinity=avoiding(NEWER | {"matchLabels": {"app": "db"}})), pending()],
        None,
    ),
    "access_mode": (
        [N1, storage_class(), claim(accessModes=["ReadWriteTwice"]), pending(volumes=MOUNTS)],
        "PersistentVolumeClaim default/data",
    ),
    "binding_mode": ([N1, storage_class("Lazy"), claim(), pending(volumes=MOUNTS)], "StorageClass fast"),
    "storage_of_others": (
        [N1, storage_class("Lazy"), claim(accessModes=["ReadWriteTwice"]), pending()],
        None,
    ),
    "quota_after_the_pod_was_made": ([N1, policy("ResourceQuota", scopes=["Spot"]), pending()], None),
    "redacted_selector": (
        [stored(node("n1", labels={"ip": "***HIDDEN***"})), pending(nodeSelector={"ip": "***HIDDEN***"})],
        POD,
    ),
    "redacted_label_that_nothing_reads": (
        [stored(node("n1", labels={"ip": "***HIDDEN***"})), pending()],
        None,
    ),
}
DRAINED = {
    "pod": ([running(affinity=on_nodes(NEWER))], WEB),
    "newer_field_in_a_hard_rule": ([running(affinity=avoiding({"matchCEL": "true"}))], WEB),
    "newer_field_in_a_soft_rule": (
        [running(topologySpreadConstraints=[SPREAD | {"whenUnsatisfiable": "ScheduleAnyway", "x": 1}])],
        None,
    ),
    "budgets_selector": ([running(), budget(selector=NEWER, minAvailable=1)], BUDGET),
    "policy_for_a_ready_pod": ([running(), budget(unhealthyPodEvictionPolicy="Never")], None),
    "policy_for_an_unready_pod": (
        [running(ready="False"), budget(unhealthyPodEvictionPolicy="Never")],
        BUDGET,
    ),
    "quota_scope": (
        [running(), policy("ResourceQuota", hard={"pods": 0}, scopes=["Spot"])],
        "ResourceQuota default/x",
    ),
    "limit_type": ([running(), policy("LimitRange", limits=[{"type": "Sandbox"}])], "LimitRange default/x"),
}


@pytest.mark.parametrize("name", PENDING)
def test_a_newer_value_is_unknown_only_if_it_bears_on_the_pending_pod(name):
    cluster, subject = PENDING[name]
    assert read_manifests(cluster, "dump").warnings == []
    assert ask(cluster)[:2] == (["scheduled"], [subject] if subject else [])


@pytest.mark.parametrize("name", DRAINED)
def test_a_newer_value_is_unknown_only_if_it_bears_on_the_evicted_pod(name):
    cluster, subject = DRAINED[name]
    assert ask([N1, N2, *cluster], changes=DRAIN)[:2] == (["scheduled"], [subject] if subject else [])


def test_a_pod_with_newer_values_still_takes_its_room():
    newer = running(cpu="4", tolerations=NEAR) | {"status": {"phase": "Hibernating"}}
    assert ask([N1, newer, pending()])[:2] == (["unschedulable"], [])


def test_a_workload_is_named_once_for_all_its_new_pods():
    web = stored(deployment("web", 0, affinity=on_nodes(NEWER)))
    scale = [{"scale": {"kind": "Deployment", "name": "web", "replicas": 2}}]
    assert ask([N1, web], changes=scale)[:2] == (["scheduled"] * 2, ["Deployment default/web"])


def test_replicas_are_in_doubt_only_for_the_nodes_that_they_go_to():
    state = state_of([N1, stored(node("n2", taints=EVICT))])
    samples = read_manifests([pod("p")], "in").objects
    assert unmodelled_fields_of_replicas(state, state, samples, ["n1"]) == []
    [unknown] = unmodelled_fields_of_replicas(state, state, samples, ["n1", "n2"])
    assert (unknown.code, unknown.subject) == ("unmodelled-field", "Node n2")


def test_a_newer_value_that_others_added_outlives_a_manifest():
    applied = {"kubectl.kubernetes.io/last-applied-configuration": json.dumps(deployment("web", 1))}
    cluster = [
        stored(node("n1", taints=SLA)),
        stored(deployment("web", 1, tolerations=NEAR), annotations=applied),
    ]
    assert ask(cluster, [deployment("web", 1, cpu="2")])[:2] == (["scheduled"], ["Deployment default/web"])


def test_a_newer_strategy_matters_only_to_a_rollout():
    web = with_spec(deployment("web", 1), strategy={"type": "InPlace"})
    state = state_of([N1, web])
    assert unmodelled_fields(state, state, []) == []
    [unknown] = unmodelled_fields(state, state, [], ["Deployment default/web"])
    assert str(unknown).startswith("Deployment default/web: spec.strategy.type is `InPlace`, which is newer")


def test_staying_on_a_newly_tainted_node_is_unknown():
    before = state_of([N1, running(tolerations=[NEAR[0] | {"effect": "NoExecute"}])])
    after = before.fork()
    after.put(
        read_manifests([stored(node("n1", taints=[SLA[0] | {"effect": "NoExecute"}]))], "in").objects[0]
    )
    assert [each.subject for each in unmodelled_fields(before, after, [])] == [WEB]


@pytest.mark.parametrize("name", PENDING)
def test_a_server_and_a_snapshot_give_the_same_objects_as_the_dump(name):
    manifests = PENDING[name][0]
    objects = read_manifests(manifests, "dump").objects
    served = [
        read_served(type(obj), json.dumps(each).encode(), b"")
        for obj, each in zip(objects, manifests, strict=True)
    ]
    assert served == objects == read_manifests(list(map(to_manifest, objects)), "snapshot").objects


@pytest.mark.parametrize(
    ("manifest", "error"),
    [
        (pod("p", tolerations=NEAR), "operator: must be one of Equal, Exists"),
        (node("n1", taints=EVICT), "effect: must be one of NoExecute"),
        (resource("v1", "ResourceQuota", "q", spec={"scopes": ["Terminting"]}), "did you mean Terminating?"),
        (pending(tolerations=[{"operator": "exists"}]), "did you mean Exists?"),
    ],
)
def test_a_manifest_or_a_slip_is_still_refused(manifest, error):
    with pytest.raises(InputError, match=error):
        read_manifests([manifest], "in")


NO_CPU = "0/3 nodes are available: 3 Insufficient cpu. preemption: 0/3 nodes are available: 3 No victims."
OLD_TAINT = "0/1 nodes are available: 1 node(s) had taint {sla: 950}, that the pod didn't tolerate."
NO_DEVICE = "0/2 nodes are available: 1 Insufficient cpu, 1 cannot allocate all claims. no new claims."


@pytest.mark.parametrize(
    ("cluster", "ours"),
    [
        ([N1, pending(says=NO_CPU)], "here it fits, but"),
        ([N1, pending(says="pod group is not ready")], "here it fits, but"),
        ([N1, pending(says=NO_DEVICE, cpu="9")], "here it is unschedulable for other reasons"),
        ([N1, pending(says=NO_CPU, cpu="9")], None),
        ([N1, pending(says="pod group is not ready", cpu="9")], None),
        ([stored(node("n1", taints=SLA)), pending(says=OLD_TAINT)], None),
        ([N1, pending(says=NO_CPU, status={"nominatedNodeName": "n1"})], None),
        ([N1, pending()], None),
    ],
)
def test_the_real_schedulers_message_is_shown_if_it_contradicts_ours(cluster, ours):
    warnings = ask(cluster)[2]
    assert len(warnings) == bool(ours)
    if ours:
        assert ours in warnings[0]
        assert cluster[1]["status"]["conditions"][0]["message"] in warnings[0]


def test_the_message_is_bounded_survives_a_snapshot_and_is_kept_only_while_pending():
    long, placed = read_manifests(
        [pending(says="x\n" * 999), pending("q", NO_CPU, nodeName="n1")], "in"
    ).objects
    assert (len(long.status.scheduler_message), placed.status.scheduler_message) == (1000, "")
    assert read_manifests([to_manifest(long)], "snapshot").objects == [long]


def test_a_mirrored_pod_changes_with_the_reasons_and_not_with_the_counts():
    def served(says):
        return read_served(Pod, json.dumps(pending(says=says)).encode(), b"")

    assert served(NO_CPU) == served(NO_CPU.replace("3", "40")) != served(NO_DEVICE)
    assert served("2/5 tasks in gang unschedulable") == served("3/5 tasks in gang unschedulable")
    assert ask([N1, to_manifest(served(NO_CPU)) | {"spec": pending(cpu="9")["spec"]}])[2] == []
    assert "Insufficient cpu" in ask([N1, to_manifest(served(NO_CPU))])[2][0]


def test_a_replacement_does_not_inherit_the_message():
    state = state_of([N1, controlled_by(pending(says=NO_CPU), "apps/v1", "ReplicaSet", "web")])
    plan = controllers.plan_delete(state.catalog, [state.get(Pod, "default/p").ref], now=NOW)
    assert [each.new.status.scheduler_message for each in plan.changes if isinstance(each.new, Pod)] == [""]


@pytest.mark.parametrize(
    ("name", "fields"),
    [
        ("drain", {"nodes": ["n1"]}),
        ("outages", {"by": "node"}),
        ("rebalance", {"goal": "empty", "nodes": ["n1"]}),
        ("capacity", {"workloads": [{"kind": "Deployment", "name": "idle"}]}),
    ],
)
def test_each_question_is_unknown_if_a_pod_goes_to_a_node_with_a_newer_taint(name, fields):
    state = state_of([N1, stored(node("n2", taints=EVICT)), running(), stored(deployment("idle", 0))])
    question = registry.get(name)
    with make_scheduler(None) as scheduler:
        result = question.ask(
            QuestionContext(state, scheduler, NOW), msgspec.convert(fields, question.request)
        )
    assert (result.verdict, [each.subject for each in result.unknowns]) == ("unknown", ["Node n2"])


def test_a_what_if_and_a_diagnosis_quote_the_scheduler_unless_the_cluster_is_changed():
    state = state_of([N1, pending(says=NO_CPU)])
    with make_scheduler(None) as scheduler:
        diagnosis = diagnose(QuestionContext(state, scheduler, NOW), state.get(Pod, "default/p"))
    assert NO_CPU in diagnosis.warnings[-1]
    assert NO_CPU in answer(state, None)["warnings"][-1]
    grown = msgspec.convert({"changes": [{"addNodes": {"like": "n1", "count": 1}}]}, Scenario)
    assert NO_CPU not in str(answer(state, None, scenario=grown))


def test_a_node_plan_shows_what_the_clusters_scheduler_says_against_it():
    said = "0/1 nodes are available: 1 Insufficient cpu."
    plan = asked(registry.get("node-plan"), state_of([N1, pending(says=said)]))
    assert (plan.nodes, [said in each for each in plan.warnings]) == (0, [True])
