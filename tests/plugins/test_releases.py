"""Each difference between releases, asked of the versions on both sides of it."""

import re
from functools import partial

import pytest

from scheduler_core.engine import make_scheduler
from scheduler_core.objects.cluster_version import SETTING, version_record
from scheduler_core.objects.errors import InputError
from scheduler_core.objects.feature_gates import gate_problems, unmodelled_gates
from scheduler_core.objects.node import Taint
from scheduler_core.objects.pod import Toleration
from scheduler_core.objects.releases import CHANGES, GATES, Release
from tests.docs.pages import ROOT
from tests.support.asking import (
    admitted,
    answer,
    disabled,
    enabled,
    feasible,
    placement,
    profile,
    scores,
    state_of,
)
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
from tests.support.devices import claiming_pod, device_class, gpu_slice, holder

BALANCE, FIT = "NodeResourcesBalancedAllocation", "NodeResourcesFit"
NUMERIC = {"TaintTolerationComparisonOperators": True}
GPU = "example.com/gpu"
STORAGE = "storage.k8s.io/v1"


def on(version, cluster, manifest, gates=None, **options):
    return placement(cluster, manifest, kubernetes_version=version, feature_gates=gates or {}, **options)


def reasons(result):
    return result["message"].partition("available: ")[2].partition(". ")[0]


def running(name, where="a", status=None, **spec):
    return pod(name, nodeName=where, status={"phase": "Running", **(status or {})}, **spec)


def with_status(manifest, **fields):
    return manifest | {"status": manifest["status"] | fields}


def taint(key, value="", effect="NoSchedule"):
    return {"key": key, "value": value, "effect": effect}


def test_older_messages_name_each_nodes_first_untolerated_taint():
    gpu, spot = taint("gpu", "yes"), taint("spot")
    tainted = {"a": [gpu], "b": [taint("own"), gpu, spot], "c": [spot, gpu]}
    ask = partial(on, cluster=[node(name, taints=each) for name, each in tainted.items()])
    manifest = pod("p", tolerations=[{"key": "own"}])
    assert reasons(ask("1.33", manifest=manifest)) == (
        "1 node(s) had untolerated taint {spot: }, 2 node(s) had untolerated taint {gpu: yes}"
    )
    assert reasons(ask("1.34", manifest=manifest)) == "3 node(s) had untolerated taint(s)"


def test_preemption_is_tried_on_a_node_that_is_too_small_before_1_34():
    cluster = [node("a"), running("low"), priority_class("high", 10)]
    ask = partial(on, cluster=cluster, manifest=pod("p", cpu="9", priorityClassName="high"))
    assert ask("1.33")["message"].endswith("cpu. preemption: 0/1 nodes are available: 1 Insufficient cpu.")
    assert ask("1.34")["message"].endswith(
        "deallocate, preemption: 0/1 nodes are available: 1 Preemption is not helpful for scheduling."
    )


def test_the_balance_of_a_pod_without_requests_is_scored_only_in_1_32():
    ask = partial(on, cluster=[node("a"), node("b"), running("r", cpu="2", memory="0")])
    empty = pod("p", cpu="0", memory="0")
    assert scores(ask("1.32", manifest=empty), BALANCE) == {"a": 75, "b": 100}
    assert scores(ask("1.33", manifest=empty), BALANCE) == {"a": None, "b": None}


def test_1_36_scores_the_change_in_balance():
    cluster = [node("a"), node("b"), running("r", cpu="2", memory="0")]
    ask = partial(on, cluster=cluster, manifest=pod("p", cpu="0", memory="4Gi"))
    assert scores(ask("1.35"), BALANCE) == {"a": 100, "b": 75}
    assert scores(ask("1.36"), BALANCE) == {"a": 87, "b": 62}


def test_a_namespace_selector_that_only_excludes_selects_all_from_1_34():
    elsewhere = {"matchExpressions": [{"key": "team", "operator": "NotIn", "values": ["shop"]}]}
    avoiding = pod_affinity("podAntiAffinity", HOSTNAME, {"app": "x"}, namespaceSelector=elsewhere)
    shop = resource("v1", "Namespace", "shop", labels={"team": "shop"})
    cluster = state_of([node("a"), node("b"), shop, running("r", namespace="shop", labels={"app": "x"})])
    found = [feasible(on(each, cluster, pod("p", affinity=avoiding))) for each in ("1.33", "1.34")]
    assert found == [["a", "b"], ["b"]]


SIDECAR = {"name": "s", "restartPolicy": "Always", "ports": [{"containerPort": 80, "hostPort": 80}]}


def test_a_sidecar_holds_its_host_port_from_1_34():
    cluster = state_of([node("a"), node("b"), running("r", initContainers=[SIDECAR])])
    listening = pod("p", containers=[{"name": "m", "ports": SIDECAR["ports"]}])
    for manifest in (listening, pod("p", initContainers=[SIDECAR])):
        assert [feasible(on(each, cluster, manifest)) for each in ("1.33", "1.34")] == [["a", "b"], ["b"]]


def test_a_state_counts_its_pods_again_when_its_release_changes():
    state = state_of([node("a"), running("r", resources={"requests": {"cpu": "3"}})])
    assert state.columns.requested("cpu").tolist() == [3000]
    state.put(version_record(SETTING, "1.34", {"PodLevelResources": False}))
    assert state.columns.requested("cpu").tolist() == [1000]


def test_pod_level_requests_are_dropped_without_their_gate():
    cluster, large = [node("a")], pod("p", resources={"requests": {"cpu": "9", "memory": "1Gi"}})
    assert on("1.33", cluster, large, {"PodLevelResources": True})["outcome"] == "unschedulable"
    result = answer(cluster, [large], kubernetes_version="1.33")
    assert result["verdict"] == "yes"
    assert any("drops spec.resources" in each and "PodLevelResources" in each for each in result["warnings"])


@pytest.mark.parametrize(
    ("resources", "first_accepted"),
    [({"requests": {"cpu": "2"}}, 34), ({"limits": {"hugepages-2Mi": "2Mi"}}, 33)],
)
def test_older_api_servers_refuse_some_pod_level_resources(resources, first_accepted):
    roomy, gates = node("a", extra={"hugepages-2Mi": "2Mi"}), {"PodLevelResources": True}
    ask = partial(answer, [roomy], [pod("p", resources=resources)], feature_gates=gates)
    assert ask(kubernetes_version=f"1.{first_accepted}")["verdict"] == "yes"
    (unknown,) = ask(kubernetes_version=f"1.{first_accepted - 1}")["unknowns"]
    assert "refuse spec.resources" in unknown["message"]


def test_only_1_32_scores_by_pod_level_requests():
    manifest = pod("p", resources={"requests": {"cpu": "3", "memory": "6Gi"}})
    ask = partial(on, cluster=[node("a"), node("b")], manifest=manifest, gates={"PodLevelResources": True})
    assert [scores(ask(each), FIT)["a"] for each in ("1.32", "1.33")] == [25, 81]


def held(cpu):
    return {"requests": {"cpu": cpu}}


RESIZE = {"InPlacePodVerticalScaling": True}
SHRINKING = {"containerStatuses": [{"name": "main", "resources": held("4")}]}
ALLOCATED = {
    "containerStatuses": [{"name": "main", "resources": held("1"), "allocatedResources": {"cpu": "4"}}]
}
REFUSED = {"resize": "Infeasible", "containerStatuses": [{"name": "main", "resources": held("1")}]}
WHOLE_POD = running("r", resources=held("1"), status={"resources": held("4")})


@pytest.mark.parametrize(
    ("resized", "version", "gates", "fits"),
    [
        (running("r", status=SHRINKING), "1.32", {"InPlacePodVerticalScaling": False}, True),
        (running("r", status=SHRINKING), "1.32", RESIZE, False),
        (running("r", status=ALLOCATED), "1.32", RESIZE, True),
        (running("r", status=ALLOCATED), "1.33", {}, False),
        (running("r", cpu="4", status=REFUSED), "1.32", RESIZE, True),
        (running("r", cpu="4", status=REFUSED), "1.33", {}, False),
        (WHOLE_POD, "1.35", {"InPlacePodLevelResourcesVerticalScaling": False}, True),
        (WHOLE_POD, "1.36", {}, False),
    ],
)
def test_what_a_pod_holds_while_it_is_resized(resized, version, gates, fits):
    assert bool(feasible(on(version, [node("a"), resized], pod("p"), gates))) == fits


@pytest.mark.parametrize(
    ("operator", "bound", "value", "covers"),
    [
        ("Gt", "900", "950", True),
        ("Gt", "900", "900", False),
        ("Gt", "-5", "0", True),
        ("Lt", "900", "1000", False),
        ("Lt", "900", "99", True),
        ("Gt", "900", "0950", False),
        ("Gt", "900", "high", False),
        ("Gt", "900", "9" * 19, False),
    ],
)
def test_a_numeric_toleration_compares_the_taint_with_its_own_value(operator, bound, value, covers):
    assert Toleration("sla", operator, bound).covers(Taint("sla", "NoSchedule", value)) == covers


SLA = [node("a", taints=[taint("sla", "950")]), node("b", taints=[taint("sla", "800")])]
ABOVE_900 = [{"key": "sla", "operator": "Gt", "value": "900"}]


def test_a_numeric_toleration_needs_its_gate():
    assert feasible(on("1.35", SLA, pod("p", tolerations=ABOVE_900), NUMERIC)) == ["a"]
    for manifest in (pod("p", tolerations=ABOVE_900), deployment("d", 1, tolerations=ABOVE_900)):
        with pytest.raises(InputError, match="Gt needs the feature gate TaintTolerationComparisonOperators"):
            answer(SLA, [manifest], kubernetes_version="1.36", feature_gates=dict.fromkeys(NUMERIC, False))
    with pytest.raises(InputError, match=r"Gt needs Kubernetes 1\.35"):
        on("1.34", SLA, pod("p", tolerations=ABOVE_900))
    with pytest.raises(InputError, match="must be a whole number"):
        on("1.35", SLA, pod("p", tolerations=[ABOVE_900[0] | {"value": "09"}]), NUMERIC)


def test_a_stored_numeric_toleration_shows_its_gate_to_be_on():
    waiting = pod("p", tolerations=ABOVE_900, priority=0, status={"phase": "Pending"})
    waiting["metadata"]["uid"] = "p"
    assert answer([*SLA, waiting], None)["placements"][0]["node"] == "a"
    off = {"kubernetes_version": "1.35", "feature_gates": dict.fromkeys(NUMERIC, False)}
    assert answer([*SLA, waiting], None, **off)["verdict"] == "no"


RESTART_ALL = "RestartAllContainersOnContainerExits"
RULES = [{"action": "RestartAllContainers", "exitCodes": {"operator": "In", "values": [1]}}]
RESTARTING = pod("p", initContainers=[{"name": "i", "restartPolicy": "Never", "restartPolicyRules": RULES}])


def test_a_pod_goes_only_to_nodes_that_declare_the_features_it_uses():
    both = [RESTART_ALL, "UserNamespacesHostNetworkSupport"]
    nodes = [
        node("a"),
        with_status(node("b"), declaredFeatures=both[:1]),
        with_status(node("c"), declaredFeatures=both),
    ]
    assert feasible(on("1.36", nodes, pod("p"))) == ["a", "b", "c"]
    assert feasible(on("1.36", nodes, RESTARTING)) == ["b", "c"]
    assert feasible(on("1.34", nodes, RESTARTING)) == ["a", "b", "c"]
    isolated = pod("p", hostNetwork=True, hostUsers=False)
    assert feasible(on("1.36", nodes, isolated, {both[1]: True})) == ["c"]
    assert feasible(on("1.35", nodes, isolated, {both[1]: True})) == ["a", "b", "c"]
    for version, manifest, gate in (("1.36", isolated, both[1]), ("1.35", RESTARTING, RESTART_ALL)):
        with pytest.raises(InputError, match=f"needs the feature gate {gate}"):
            answer(nodes[:1], [manifest], kubernetes_version=version, feature_gates={gate: False})
        (unknown,) = answer(nodes[:1], [manifest], kubernetes_version=version)["unknowns"]
        assert gate in unknown["message"]


def test_the_message_about_declared_features():
    gates = {"NodeDeclaredFeatures": True, RESTART_ALL: True}
    assert reasons(on("1.35", [node("a")], RESTARTING, gates)) == (
        f"1 node declared features check failed - unsatisfied requirements: {RESTART_ALL}"
    )
    assert reasons(on("1.36", [node("a")], RESTARTING)) == "1 node(s) didn't match Pod's required features"


def test_an_image_volume_counts_for_locality_from_1_36():
    cached = with_status(node("a"), images=[{"names": ["model:1"], "sizeBytes": 1023 * 2**20}])
    manifest = pod("p", volumes=[{"name": "model", "image": {"reference": "model:1"}}])
    found = [
        scores(on(each, [cached, node("b")], manifest), "ImageLocality")["a"] for each in ("1.35", "1.36")
    ]
    assert found == [0, 50]


def test_the_api_server_merges_a_spreads_label_keys_from_1_34():
    manifest = pod("p", labels={"v": "1"}, topologySpreadConstraints=[spread(ZONE, {}, matchLabelKeys=["v"])])
    for version, merged in (("1.33", 0), ("1.34", 1)):
        state = state_of([])
        state.put(version_record(SETTING, version))
        [constraint] = admitted(state, manifest).spec.topology_spread_constraints
        assert len(constraint.label_selector.match_expressions) == merged


def test_a_spread_ignores_its_label_keys_without_their_gate():
    cluster = [node("a", zone="1"), node("b", zone="2"), running("old", labels={"app": "x", "v": "1"})]
    rule = spread(ZONE, {"app": "x"}, matchLabelKeys=["v"])
    manifest = pod("p", labels={"app": "x", "v": "2"}, topologySpreadConstraints=[rule])
    assert feasible(on("1.33", cluster, manifest)) == ["a", "b"]
    assert feasible(on("1.33", cluster, manifest, {"MatchLabelKeysInPodTopologySpread": False})) == ["b"]


def test_resource_claims_are_dropped_where_their_gate_is_off():
    result = answer([node("a")], [claiming_pod("p", "gpu")], kubernetes_version="1.33")
    assert result["placements"][0]["node"] == "a"
    assert any("drops spec.resourceClaims" in each for each in result["warnings"])


def storage(**driver):
    claim = {
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": "fast",
        "resources": {"requests": {"storage": "10Gi"}},
    }
    return [
        node("a", zone="a"),
        node("b", zone="b"),
        resource(STORAGE, "CSIDriver", "disk.csi", spec=driver),
        resource(
            STORAGE, "StorageClass", "fast", provisioner="disk.csi", volumeBindingMode="WaitForFirstConsumer"
        ),
        resource("v1", "PersistentVolumeClaim", "data", "default", spec=claim),
    ]


def local_volume(zone, size, **spec):
    term = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]}
    spec |= {"accessModes": ["ReadWriteOnce"], "storageClassName": "fast", "capacity": {"storage": size}}
    return resource(
        "v1",
        "PersistentVolume",
        zone,
        spec=spec | {"nodeAffinity": {"required": {"nodeSelectorTerms": [term]}}},
    )


MOUNTING = pod("p", volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}])


def test_two_messages_about_volumes_were_reworded():
    *others, claim = storage()
    claim["spec"] |= {"accessModes": ["ReadWriteOncePod"], "volumeName": "c"}
    claim["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
    bound = [*others, claim, local_volume("c", "10Gi", claimRef={"namespace": "default", "name": "data"})]
    assert reasons(on("1.32", bound, MOUNTING)) == "2 node(s) had volume node affinity conflict"
    assert reasons(on("1.33", bound, MOUNTING)) == "2 node(s) didn't match PersistentVolume's node affinity"
    bound.append(running("user", volumes=MOUNTING["spec"]["volumes"]))
    assert reasons(on("1.33", bound, MOUNTING)).startswith("2 node has pod using PersistentVolumeClaim with")
    assert reasons(on("1.34", bound, MOUNTING)).startswith(
        "2 node(s) unavailable due to PersistentVolumeClaim"
    )


def test_volumes_are_scored_only_behind_a_gate():
    cluster = [*storage(), local_volume("a", "20Gi"), local_volume("b", "100Gi")]
    ask = partial(on, cluster=cluster, manifest=MOUNTING)
    assert scores(ask("1.33"), "VolumeBinding") == {"a": None, "b": None}
    assert scores(ask("1.33", gates={"StorageCapacityScoring": True}), "VolumeBinding") == {"a": 50, "b": 90}
    assert scores(ask("1.32", gates={"VolumeCapacityPriority": True}), "VolumeBinding") == {"a": 50, "b": 10}


def test_new_volumes_are_scored_by_the_capacity_that_their_driver_reports():
    reports = [
        resource(STORAGE, "CSIStorageCapacity", zone, "default", storageClassName="fast", capacity=size)
        | {"nodeTopology": {"matchLabels": {ZONE: zone}}}
        for zone, size in (("a", "40Gi"), ("b", "100Gi"))
    ]
    config = profile({"VolumeBinding": {"shape": [{"utilization": 0}, {"utilization": 50, "score": 10}]}})
    cluster = [*storage(storageCapacity=True), *reports]
    result = on("1.36", cluster, MOUNTING, {"StorageCapacityScoring": True}, config=config)
    assert scores(result, "VolumeBinding") == {"a": 50, "b": 20}


@pytest.mark.parametrize(
    ("version", "gate", "opted_in", "nodes"),
    [
        ("1.35", False, False, "ab"),
        ("1.35", True, False, "b"),
        ("1.36", True, False, "ab"),
        ("1.36", True, True, "b"),
    ],
)
def test_a_node_without_the_csi_driver_is_rejected_behind_a_gate(version, gate, opted_in, nodes):
    installed = resource(STORAGE, "CSINode", "b", spec={"drivers": [{"name": "disk.csi"}]})
    cluster = [*storage(preventPodSchedulingIfMissing=opted_in), installed]
    result = on(version, cluster, MOUNTING, {"VolumeLimitScaling": gate})
    assert feasible(result) == list(nodes)
    assert ("disk.csi CSI driver is not installed on the node" in str(result)) == (nodes == "b")


def test_a_volume_attributes_class_is_dropped_without_its_gate():
    for version, kept in (("1.33", ""), ("1.34", "gold")):
        state = state_of([])
        state.put(version_record(SETTING, version))
        volume = admitted(state, local_volume("a", "1Gi", volumeAttributesClassName="gold"))
        assert volume.spec.volume_attributes_class_name == kept


BACKED = {"DRAExtendedResource": True}
GPU_NODES = [
    device_class(extendedResourceName=GPU),
    node("devices"),
    gpu_slice("devices", 4),
    *holder("busy", "devices", "gpu-0", "gpu-1"),
    node("emptied", extra={GPU: "0"}),
    gpu_slice("emptied", 4),
    node("plugin", extra={GPU: "2"}),
    node("none"),
]


@pytest.mark.parametrize(
    ("version", "gate", "nodes"),
    [
        ("1.34", False, ["plugin"]),
        ("1.34", True, ["devices", "plugin"]),
        ("1.35", True, ["devices", "emptied", "plugin"]),
    ],
)
def test_an_extended_resource_is_left_to_devices_where_a_node_reports_none(version, gate, nodes):
    assert feasible(on(version, GPU_NODES, pod("p", extra={GPU: "1"}), dict.fromkeys(BACKED, gate))) == nodes


PACK_GPUS = profile(
    {FIT: {"scoringStrategy": {"type": "MostAllocated", "resources": [{"name": GPU}]}}},
    score=disabled("*") | enabled(FIT),
)


def test_devices_are_counted_in_scores_from_1_35():
    ask = partial(on, cluster=GPU_NODES, manifest=pod("p", extra={GPU: "1"}), gates=BACKED, config=PACK_GPUS)
    assert scores(ask("1.34"), FIT) == {"devices": 0, "plugin": 50}
    assert scores(ask("1.35"), FIT) == {"devices": 75, "emptied": 25, "plugin": 50}
    balancing = profile({BALANCE: {"resources": [{"name": "cpu"}, {"name": GPU}]}})
    assert scores(ask("1.36", config=balancing), BALANCE) == {"devices": 75, "emptied": 75, "plugin": 68}


def test_replicas_see_the_devices_that_those_before_them_took():
    manifest = deployment("d", 9, cpu="100m", extra={GPU: "1"})
    result = answer(GPU_NODES, [manifest], PACK_GPUS, kubernetes_version="1.36")
    assert [each["node"] or "" for each in result["placements"]] == [
        *["devices"] * 2, *["plugin"] * 2, *["emptied"] * 4, ""
    ]  # fmt: skip


def starts(config, minor, **gates):
    try:
        make_scheduler(config, release=Release(minor, tuple(gates.items()))).close()
    except InputError:
        return False
    return True


@pytest.mark.parametrize(
    ("config", "minors"),
    [
        (profile(score=enabled("DynamicResources")), [35, 36]),
        (profile(filter=enabled("NodeDeclaredFeatures"), permit=enabled("GangScheduling")), [35, 36]),
        (profile(placementScore=enabled(FIT, "PodGroupPodsCount")), [36]),
        (profile(placementGenerate=enabled(FIT)), []),
        (profile(multiPoint=enabled("TopologyPlacementGenerator")), [36]),
        (profile({"VolumeBinding": {"shape": [{"utilization": 0}]}}), []),
    ],
)
def test_the_versions_that_accept_a_configuration(config, minors):
    assert [minor for minor in range(32, 37) if starts(config, minor)] == minors


def test_the_default_plugins_follow_the_gates():
    def default(minor):
        with make_scheduler(release=Release(minor)) as scheduler:
            return scheduler.first_profile

    assert "DynamicResources" not in default(33).plugins
    assert "DynamicResources" not in [each.name for each in default(34).score]
    assert default(35).weights["DynamicResources"] == 2
    assert ["NodeDeclaredFeatures" in default(each).plugins for each in (35, 36)] == [False, True]


@pytest.mark.parametrize("minor", [32, 36])
def test_plain_replicas_are_still_decided_together(minor):
    state = state_of([node("a"), node("b")])
    replica = admitted(state, pod("p"))
    with make_scheduler(release=Release(minor)) as scheduler:
        scheduler.decide(state, replica)
        scheduler.decide(state, replica)
        assert scheduler.streak(state, replica, scheduler.first_profile) is not None


@pytest.mark.parametrize(
    ("minor", "gates", "problem"),
    [
        (34, {"DRADeviceTaint": True}, "did you mean DRADeviceTaints?"),
        (33, {"DRAExtendedResource": True}, "it came in 1.34"),
        (33, {"VolumeCapacityPriority": True}, "it was removed in 1.33"),
        (35, {"DynamicResourceAllocation": False}, "cannot be turned off from Kubernetes 1.35 on"),
        (35, {"GangScheduling": True}, "needs GenericWorkload to be on as well"),
        (34, {"AllAlpha": True}, "set each feature gate by its name"),
        (35, {"DynamicResourceAllocation": True, "NodeSwap": True, "ContextualLogging": False}, None),
        (33, {"DRADeviceTaints": True}, None),
    ],
)
def test_a_users_gates_are_checked_against_the_version(minor, gates, problem):
    assert [each.endswith(problem) for each in gate_problems(minor, gates)] == ([True] if problem else [])


def test_a_gate_that_is_not_modelled_is_unknown_only_for_the_pods_it_bears_on():
    state, release = state_of([]), Release(36, (("DRAListTypeAttributes", True),))
    plain, claiming = admitted(state, pod("p")), admitted(state, claiming_pod("p", "gpu"))
    assert list(unmodelled_gates(release, [plain])) == []
    assert [each.subject for each in unmodelled_gates(release, [claiming])] == [
        "FeatureGate DRAListTypeAttributes"
    ]


def test_the_code_asks_for_every_change_and_for_no_name_that_is_not_a_row():
    files = (
        file for package in ("scheduler_core", "tasks", "api") for file in (ROOT / package).rglob("*.py")
    )
    source = "".join(file.read_text() for file in files if file.name != "releases.py")
    assert set(re.findall(r'\._?has\("(\w+)"\)', source)) <= {*GATES, *CHANGES}
    assert [name for name in CHANGES if f'"{name}"' not in source] == []
