"""What the API server, the kubelet and the controllers make of a pod that kube-scheduler would place."""

import pytest

from scheduler_core.engine import make_scheduler
from scheduler_core.objects.errors import InputError
from scheduler_core.planning import registry
from scheduler_core.planning.context import open_context
from scheduler_core.planning.question import read_request
from tests.support.asking import NOW, answer, state_of
from tests.support.builders import ZONE, deployment, node, pod, pod_affinity, resource
from tests.support.device_manifests import at_version, flat
from tests.support.devices import (
    DRIVER,
    allocated,
    claim,
    claim_template,
    claiming_deployment,
    claiming_pod,
    device_class,
    gpu,
    gpu_slice,
)
from tests.support.versions import setting

GPUS = [node("a"), device_class(), gpu_slice("a", 2)]
BROKEN = [node("a"), device_class(), gpu_slice("a", [gpu(0, taints=[{"key": "k", "effect": "NoExecute"}])])]
RESTART_ALL = "RestartAllContainersOnContainerExits"


def capacity(cluster, *manifests):
    question = registry.get("capacity")
    request = read_request(question.request, {"manifests": list(manifests)})
    with open_context(state_of(cluster), None, request, make_scheduler, now=NOW) as context:
        return question.ask(context, request).count


def doubts(result):
    return result["verdict"], " ".join(f"{each['subject']}: {each['message']}" for each in result["unknowns"])


@pytest.mark.parametrize(
    ("version", "toleration", "stays"),
    [
        ("1.36", {"effect": "NoExecute"}, True),
        ("1.36", {}, False),
        ("1.36", {"effect": "NoExecute", "tolerationSeconds": 60}, False),
        ("1.34", {"effect": "NoExecute"}, False),
    ],
)
def test_a_pod_does_not_stay_on_a_device_whose_taint_evicts_it(version, toleration, stays):
    template = claim_template(tolerations=[{"key": "k", "operator": "Exists"} | toleration])
    cluster = [setting(version), *BROKEN, template]
    result = answer(cluster, [claiming_pod("p")])
    assert [each["outcome"] for each in result["placements"]] == ["scheduled"]
    assert result["verdict"] == ("yes" if stays else "no")
    assert ["has the taint k:NoExecute" in each["reason"] for each in result["stuck"]] == [True] * (not stays)
    assert capacity(cluster, claiming_deployment("d", 1)) == stays


def test_a_quota_refuses_the_claim_for_extended_resources():
    hard = {f"{DRIVER}.deviceclass.resource.k8s.io/devices": "1"}
    cluster = [
        setting("1.36"),
        node("a"),
        device_class(extendedResourceName="example.com/gpu"),
        gpu_slice("a", 4),
        resource("v1", "ResourceQuota", "gpus", "default", spec={"hard": hard}),
    ]
    workload = deployment("d", 2, extra={"example.com/gpu": "1"})
    placed, refused = answer(cluster, [workload])["placements"]
    assert (placed["outcome"], refused["outcome"]) == ("scheduled", "unschedulable")
    assert "ResourceQuota gpus is exceeded" in refused["message"]
    assert capacity(cluster, workload) == 1


def test_an_unused_claim_gives_up_its_devices_where_nothing_is_preempted():
    cluster = [
        *GPUS[1:],
        node("a", unschedulable=True),
        node("b"),
        gpu_slice("b"),
        allocated(claim("c"), "a"),
    ]
    assert capacity(cluster, claiming_deployment("d", 1, "c")) == 4


@pytest.mark.parametrize(
    ("version", "written", "verdict"),
    [
        ("1.33", "v1", "unknown"),
        ("1.33", "v1beta1", "yes"),
        ("1.33", "v1beta2", "yes"),
        ("1.32", "v1beta2", "unknown"),
        ("1.34", "v1beta1", "yes"),
        ("1.34", "v1alpha3", "unknown"),
    ],
)
def test_a_manifest_needs_a_version_that_the_cluster_can_serve(version, written, verdict):
    manifest = claim("c", flat()) if written in ("v1beta1", "v1alpha3") else claim("c")
    result = answer([setting(version), *GPUS], [at_version(written, manifest), claiming_pod("p", "c")])
    assert result["verdict"] == verdict
    assert (f"does not serve it as resource.k8s.io/{written};" in doubts(result)[1]) == (verdict != "yes")


def test_a_selector_that_the_api_server_would_refuse_is_no_yes():
    where = f"device.attributes['{DRIVER}'].?productName.orValue('').contains('A100')"
    verdict, why = doubts(answer(GPUS, [claim("c", where=where), claiming_pod("p", "c")]))
    assert (verdict, "contains is given a value whose size" in why) == ("unknown", True)
    assert answer([*GPUS, claim("c", where=where)], [claiming_pod("p", "c")])["verdict"] == "yes"


def test_a_gate_that_a_manifest_needs_is_in_doubt_until_it_is_set():
    gate = "TaintTolerationComparisonOperators"
    cluster = [setting("1.36"), node("a", taints=[{"key": "sla", "value": "950", "effect": "NoSchedule"}])]

    def ask(bound, **gates):
        manifest = pod("p", tolerations=[{"key": "sla", "operator": "Gt", "value": bound}])
        return doubts(answer(cluster, [manifest], feature_gates=gates))

    verdict, why = ask("900")
    assert (verdict, why.partition(":")[0]) == ("unknown", f"FeatureGate {gate}")
    assert ask("990")[0] == "no"
    assert ask("900", **{gate: True}) == ("yes", "")
    with pytest.raises(InputError, match=gate):
        ask("900", **{gate: False})


def restarting(**spec):
    manifest = pod("p", **spec)
    rule = {"action": "RestartAllContainers", "exitCodes": {"operator": "In", "values": [1]}}
    manifest["spec"]["containers"][0] |= {"restartPolicy": "Never", "restartPolicyRules": [rule]}
    return manifest


def test_a_declared_feature_shows_its_gate_and_the_kubelet_checks_it_too():
    declaring = node("b")
    declaring["status"]["declaredFeatures"] = [RESTART_ALL]
    cluster = [setting("1.35"), node("a"), declaring]
    result = answer(cluster, [restarting()])
    assert (result["verdict"], result["placements"][0]["node"]) == ("yes", "b")
    [stuck] = answer(cluster, [restarting(nodeName="a")])["stuck"]
    assert stuck["reason"].endswith(f"does not declare the feature {RESTART_ALL}")


@pytest.mark.parametrize(("version", "verdict"), [("1.33", "yes"), ("1.34", "no")])
def test_the_kubelet_counts_the_host_ports_of_sidecars_as_the_scheduler_does(version, verdict):
    ports = [{"containerPort": 80, "hostPort": 80}]
    sidecars = [{"name": "proxy", "image": "proxy", "restartPolicy": "Always", "ports": ports}]
    old, new = (pod(name, nodeName="a", initContainers=sidecars) for name in ("old", "new"))
    assert answer([setting(version), node("a"), old], [new])["verdict"] == verdict


@pytest.mark.parametrize(("version", "verdict"), [("1.34", "yes"), ("1.35", "unknown")])
def test_a_rule_about_the_labels_that_binding_adds_is_in_doubt(version, verdict):
    workload = deployment("d", 2, affinity=pod_affinity("podAntiAffinity", ZONE, {ZONE: "z"}))
    assert answer([setting(version), node("a", zone="z")], [workload])["verdict"] == verdict


@pytest.mark.parametrize(("version", "warns"), [("1.34", True), ("1.35", False)])
def test_a_pod_that_would_get_no_device_for_its_class_is_pointed_out(version, warns):
    asking = pod("p", extra={f"deviceclass.resource.kubernetes.io/{DRIVER}": "1"})
    result = answer([setting(version, DRAExtendedResource=True), *GPUS], [asking])
    assert any("default/p would run without one" in each for each in result["warnings"]) == warns
