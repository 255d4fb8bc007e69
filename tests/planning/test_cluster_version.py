"""Which version and feature gates an answer follows, and comparing versions."""

import json

import pytest

from scheduler_core.engine import make_scheduler
from scheduler_core.manifests import read_paths
from scheduler_core.objects.cluster_version import parse_gates, parse_version, release_of
from scheduler_core.objects.errors import InputError
from scheduler_core.planning import registry
from scheduler_core.planning.compare.question import QUESTION as COMPARE
from scheduler_core.planning.context import open_context
from scheduler_core.planning.question import read_request
from scheduler_core.planning.what_if.question import QUESTION as WHAT_IF
from tests.planning.clusters import running
from tests.planning.test_comparison import PACKING
from tests.support import devices
from tests.support.asking import NOW, state_of
from tests.support.builders import deployment, listing, node, pod
from tests.support.dumps import dumped
from tests.support.versions import NAMED_TAINT, kubectl_version, node_at, setting, tainted_node

DRA = "DynamicResourceAllocation"
GPUS = [devices.device_class(), devices.claim_template()]
TAINTED_GPU = devices.gpu(0, taints=[{"key": "broken", "effect": "NoSchedule"}])
BALLAST = [
    pod("e", cpu="5", memory="5Gi", nodeName="even"),
    pod("s", cpu="9", memory="1Gi", nodeName="skewed"),
]
TRAINER = devices.claiming_pod("trainer", template="gpu")


def asked(question, state, **fields):
    request = read_request(question.request, fields)
    with open_context(state, None, request, make_scheduler, now=NOW) as context:
        return question.ask(context, request)


def what_if(cluster, *manifests, **request):
    return asked(WHAT_IF, state_of(cluster), manifests=list(manifests or [pod("p")]), **request)


@pytest.mark.parametrize(
    ("given", "version"),
    [
        ("1.36", "1.36"),
        (" v1.36.3", "1.36"),
        ("v1.33.4-eks-abc", "1.33"),
        ("1.33.5-gke.1080000", "1.33"),
        ("v1.32.3+k3s1", "1.32"),
        ("1.33+", "1.33"),
        (1.36, "1.36"),
        (1.3, "1.30"),
    ],
)
def test_a_version_is_read_as_providers_and_yaml_write_it(given, version):
    assert parse_version(given) == version


@pytest.mark.parametrize("given", ["latest", "36", "2.1", "1.", "1.34,1.36", 1, True, ["1.36"]])
def test_what_is_no_version_is_refused(given):
    with pytest.raises(InputError, match="kubernetesVersion: expected a version of Kubernetes"):
        what_if([node("a")], kubernetesVersion=given)


def test_gates_are_read_as_kubernetes_writes_them():
    assert parse_gates("A=true, B=False,") == {"A": True, "B": False}
    with pytest.raises(ValueError, match="NAME=true or NAME=false, not B"):
        parse_gates("A=true,B")


def test_each_source_of_the_version_gives_way_to_the_one_before_it():
    cluster, seen = [tainted_node()], []
    kubelets = [tainted_node("v1.33.4-eks-abc", "new"), tainted_node("v1.9.1", "old")]
    for more in ([], kubelets, [kubectl_version("v1.35.1")], [setting("1.32")]):
        result = what_if(cluster := cluster + more)
        seen.append((result.kubernetes_version, NAMED_TAINT in result.placements[0].message))
    assert seen == [("1.34", False), ("1.33", True), ("1.35", False), ("1.32", True)]
    assert what_if(cluster, kubernetesVersion="1.36").kubernetes_version == "1.36"
    assert what_if(cluster, pod("p"), setting("1.35")).kubernetes_version == "1.35"


@pytest.mark.parametrize("name", registry.names())
def test_every_question_takes_a_version_and_says_which_it_followed(name):
    own = {
        "drain": {"nodes": ["a"]},
        "compare": {"kubernetesVersions": ["1.33"]},
        "node-plan": {"manifests": [pod("p")], "nodeTypes": [{"like": "a"}]},
        "capacity": {"manifests": [pod("p")]},
    }
    result = asked(
        registry.get(name), state_of([node("a")]), kubernetesVersion="v1.36.3", **own.get(name, {})
    )
    assert result.kubernetes_version == "1.36"


@pytest.mark.parametrize(
    ("kubelet", "followed", "word"), [("v1.38.0", "1.36", "newer"), ("v1.29.9", "1.32", "older")]
)
def test_a_cluster_outside_the_known_versions_gets_the_nearest_rules_and_a_warning(kubelet, followed, word):
    result = what_if([node_at("a", kubelet)])
    assert (result.kubernetes_version, result.verdict) == (followed, "yes")
    assert f"Kubernetes {kubelet[1:5]} is {word} than" in result.warnings[0]


def test_a_scenario_that_deletes_the_newest_node_does_not_change_the_version():
    scenario = {"changes": [{"delete": {"kind": "Node", "name": "new"}}]}
    state = state_of([node_at("new", "v1.34.1"), node_at("old", "v1.33.1")])
    # Before 1.34 the API server drops a pod's own resources.
    large = pod("large", resources={"requests": {"cpu": "9"}})
    result = asked(WHAT_IF, state, manifests=[large], scenario=scenario)
    assert (result.kubernetes_version, result.verdict) == ("1.34", "no")


def test_one_state_answers_as_each_version_in_turn():
    state, large = state_of([node("a")]), pod("large", resources={"requests": {"cpu": "9"}})
    answers = (
        asked(WHAT_IF, state, manifests=[large], kubernetesVersion=each) for each in ("1.33", "1.34") * 2
    )
    assert [each.placements[0].outcome for each in answers] == ["scheduled", "unschedulable"] * 2


def test_devices_in_an_older_cluster_show_that_their_gates_are_on_unless_the_user_says_otherwise():
    cluster = [node_at("a", "v1.33.4"), *GPUS, devices.gpu_slice("a", [TAINTED_GPU])]
    result = what_if(cluster, TRAINER)
    assert (result.kubernetes_version, result.verdict) == ("1.33", "no")
    assert any("DRADeviceTaints" in each and "ResourceSlice" in each for each in result.warnings)
    overruled = what_if(cluster, TRAINER, featureGates="DRADeviceTaints=false")
    assert overruled.verdict == "yes"
    assert not any("DRADeviceTaints" in each and "taken to be on" in each for each in overruled.warnings)


def test_a_manifest_with_claims_proves_nothing_of_a_cluster_and_gets_no_yes():
    result = what_if([node_at("a", "v1.32.3")], *GPUS, TRAINER)
    assert result.verdict == "unknown"
    assert any(f"{DRA}=true" in each.message for each in result.unknowns)


def test_a_manifest_beside_a_dump_proves_nothing_either():
    state = state_of([dumped(node_at("a", "v1.32.3")), *GPUS, TRAINER])
    assert not release_of(state.catalog).has(DRA)


def test_objects_can_show_that_the_control_plane_is_newer_than_its_kubelets():
    numeric = pod("old", nodeName="a", tolerations=[{"key": "sla", "operator": "Gt", "value": "9"}])
    result = what_if(cluster := [node_at("a", "v1.34.1"), numeric])
    assert result.kubernetes_version == "1.35"
    assert "taken to run Kubernetes 1.35, as Pod default/old uses" in result.warnings[0]
    stated = what_if(cluster, kubernetesVersion="1.34")
    assert stated.kubernetes_version == "1.34"
    assert "which Kubernetes 1.34 does not have" in stated.warnings[0]


def test_a_bad_gate_is_refused_and_a_setting_that_another_version_locks_is_passed_over():
    with pytest.raises(InputError, match=r"featureGates: .*did you mean DRADeviceTaints"):
        what_if([node("a")], featureGates={"DRADeviceTaint": True})
    with pytest.raises(InputError, match=r"spec.featureGates: .* came in 1.34"):
        state_of([node("a"), setting("1.33", DRAConsumableCapacity=True)])
    result = what_if([node("a"), setting("1.34", **{DRA: False})], kubernetesVersion="1.36")
    assert f"{DRA}=false is ignored" in result.warnings[0]


def test_a_support_bundle_and_an_emulating_server_tell_the_version(tmp_path):
    files = {
        "cluster-resources/groups.json": [],
        "cluster-resources/nodes.json": listing(node_at("a", "v1.32.1")),
        "cluster-info/cluster_version.json": {"info": {"gitVersion": "v1.33.2"}, "string": "v1.33.2"},
    }
    for name, document in files.items():
        (path := tmp_path / "bundle" / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(document))
    assert [
        each.spec.version for each in read_paths([str(tmp_path)]).objects if each.name == "api-server"
    ] == ["v1.33.2"]
    emulating = kubectl_version("v1.36.0", emulationMajor="1", emulationMinor="35")
    assert str(release_of(state_of([node("a"), emulating]).catalog)) == "1.35"


def test_comparing_versions_shows_the_pods_that_an_upgrade_would_leave_out_and_why():
    large = pod("large", resources={"requests": {"cpu": "9"}})
    result = asked(COMPARE, state_of([node_at("a", "v1.33.1")]), kubernetesVersions="1.34", manifests=[large])
    assert [(each.name, each.kubernetes_version, each.placed) for each in result.configs] == [
        ("current", "1.33", 1),
        ("1.34", "1.34", 0),
    ]
    assert result.verdict == "no"
    assert "Insufficient cpu" in result.differences[0].messages[1]


def test_comparing_versions_lists_the_pods_that_the_new_balance_score_moves():
    # 1.34 prefers the node that is balanced afterwards, and 1.36 the one whose balance improves most.
    state = state_of([node("even", "16", "16Gi"), node("skewed", "16", "16Gi"), *BALLAST])
    new = pod("new", cpu="100m", memory="2Gi")
    result = asked(COMPARE, state, kubernetesVersions=[1.34, "v1.36.3"], manifests=[new])
    assert [(each.pod, each.nodes) for each in result.moves] == [("default/new", ["even", "skewed"])]


def test_a_gate_needs_only_one_of_the_compared_versions():
    request = {"featureGates": {"NodeDeclaredFeatures": True}, "manifests": [pod("p")]}
    result = asked(COMPARE, state_of([node("a")]), kubernetesVersions=["1.34", "1.35"], **request)
    assert [each for each in result.warnings if "is ignored" in each and "1.34" in each]
    with pytest.raises(InputError, match=r"came in 1\.35"):
        asked(COMPARE, state_of([node("a")]), kubernetesVersions=["1.33", "1.34"], **request)


def test_pods_that_are_placed_from_scratch_give_their_devices_back_first():
    slices = [devices.gpu_slice(name, 2) for name in "ab"]
    state = running(
        node("a"),
        node("b"),
        *GPUS,
        *slices,
        devices.claiming_deployment("train", 2, template="gpu"),
        deployment("web", 1),
    )
    configs = [{"name": "now"}, {"name": "packing", "config": PACKING}]
    result = asked(COMPARE, state, configs=configs, fromScratch=True)
    assert [(each.placed, each.nodes_used) for each in result.configs] == [(3, 2), (3, 1)]
