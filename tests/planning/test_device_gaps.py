"""What a what-if does not know about devices, and that it says nothing where it does know."""

import pytest
from msgspec.structs import replace

from scheduler_core.engine import make_scheduler
from scheduler_core.objects.cluster_version import SETTING, version_record
from scheduler_core.objects.devices import ResourceSlice
from scheduler_core.objects.pod import Pod, PodResourceClaim
from scheduler_core.objects.releases import GATES
from scheduler_core.objects.unmodelled import UnmodelledField, with_unmodelled
from scheduler_core.planning.agreement import DecisionChecker
from scheduler_core.planning.context import QuestionContext
from scheduler_core.planning.diagnosis import diagnose
from scheduler_core.planning.scenarios.model import parse_scenario
from scheduler_core.plugins.dynamic_resources.search import DeviceSearch, SearchTimeoutError
from tests.support.asking import NOW, admitted, answer, state_of
from tests.support.builders import node, pod, resource
from tests.support.devices import (
    claim,
    claim_template,
    claiming_deployment,
    claiming_pod,
    device_class,
    gpu,
    gpu_slice,
    holder,
    selectors,
)

ASKED = [claim_template(), claiming_pod("p")]


def dumped(*manifests):
    def stored(each):
        each = each | {"metadata": each["metadata"] | {"uid": each["metadata"]["name"]}}
        running = {"spec": each.get("spec", {}) | {"priority": 0}, "status": {"phase": "Running"}}
        return each | running if each["kind"] == "Pod" else each

    return list(map(stored, manifests))


def unlisted(kind):
    spec = {"kind": kind, "reason": "could not be listed"}
    return resource("stowage.dev/v1alpha1", "UnlistedKind", kind.lower(), spec=spec)


def release(version, **gates):
    spec = {"version": version, "featureGates": gates}
    return resource("stowage.dev/v1alpha1", "KubernetesVersion", "cluster", spec=spec)


def judged(cluster, manifests=ASKED, **options):
    result = answer(cluster, manifests, **options)
    outcomes = [each["outcome"] for each in result["placements"]]
    return result["verdict"], outcomes, " ".join(each["message"] for each in result["unknowns"])


OLD_DUMP = dumped(node("n"), node("m"), claiming_pod("trainer", nodeName="n"))
DEVICES = dumped(node("n"), node("m"), device_class(), gpu_slice("n", 1))


@pytest.mark.parametrize(
    "cluster", [OLD_DUMP, [node("n"), unlisted("ResourceSlice"), unlisted("DeviceClass")]]
)
def test_where_the_devices_were_not_read_all_else_is_still_checked(cluster):
    verdict, outcomes, why = judged(cluster)
    assert (verdict, outcomes) == ("unknown", ["scheduled"])
    assert why.startswith("no device is checked")
    assert judged(cluster, accept=("ResourceClaim",))[0] == "yes"
    assert judged(cluster, [claiming_pod("p", cpu="9")])[0] == "no"
    assert judged(cluster, [pod("plain")])[0] == "yes"


def test_a_dump_with_no_sign_of_devices_gives_neither_yes_nor_no():
    cluster = dumped(node("n"))
    assert judged(cluster)[:2] == ("unknown", ["unschedulable"])
    assert judged(cluster, accept=("ResourceClaim",))[0] == "no"
    assert judged(cluster, [claim_template(), claiming_pod("p", cpu="9")])[0] == "no"
    assert judged(cluster, [*ASKED, pod("large", cpu="9")])[0] == "no"


def test_a_cluster_that_is_known_to_have_no_devices_gives_no():
    snapshot = resource("stowage.dev/v1alpha1", "KubernetesVersion", "api-server", spec={"version": "1.34"})
    for cluster in ([node("n")], dumped(node("n"), snapshot), dumped(node("n"), device_class())):
        assert judged(cluster) == ("no", ["unschedulable"], "")


def test_a_rollout_that_waits_for_a_pod_in_doubt_is_not_known_to_hang():
    state = state_of([*dumped(node("n")), claiming_deployment("web", 1, "a", nodeName="n")])
    result = answer(state, [claim_template(), claiming_deployment("web", 1)])
    assert (result["verdict"], result["rollouts"][0]["outcome"]) == ("unknown", "hangs")


@pytest.mark.parametrize(("where", "verdict"), [("n", "unknown"), ("m", "yes")])
def test_a_device_is_not_known_to_be_free_beside_a_pod_whose_claim_is_absent(where, verdict):
    found = judged([*DEVICES, *dumped(claiming_pod("other", namespace="ml", nodeName=where))])
    assert (found[0], "lacks the claims of ml/other" in found[2]) == (verdict, verdict == "unknown")


def test_a_dump_of_one_namespace_lacks_the_claims_of_the_others():
    names = ("default", "kube-system", "ml", "search", "shop")
    cluster = [
        *DEVICES,
        *dumped(*(resource("v1", "Namespace", each) for each in names), pod("a", nodeName="m")),
    ]
    assert "namespace default alone" in judged(cluster)[2]
    assert judged([*cluster, *dumped(pod("dns", "kube-system", nodeName="m"))])[0] == "yes"


def test_a_claim_is_not_known_to_be_missing_from_a_dump_without_claims():
    asked = [claiming_pod("p", "mine")]
    assert judged([*DEVICES, *dumped(claiming_pod("other", nodeName="m"))], asked)[0] == "unknown"
    assert judged(DEVICES, asked)[0] == "no"


def test_allocated_claims_show_that_the_slices_were_left_out():
    verdict, _, why = judged(dumped(node("n"), device_class(), *holder("h", "n")))
    assert (verdict, "add resourceslices" in why) == ("unknown", True)


def test_claims_that_could_not_be_listed_may_hold_any_device():
    cluster = [*DEVICES, unlisted("ResourceClaim")]
    assert (judged(cluster)[0], judged(cluster, [pod("plain")])[0]) == ("unknown", "yes")
    assert judged([*DEVICES, unlisted("ResourceClaimTemplate")])[0] == "yes"


def test_a_pod_stored_with_only_its_claims_names_is_unknown():
    state = state_of([*DEVICES, claiming_pod("p")])
    old = state.get(Pod, "default/p")
    state.put(replace(old, spec=replace(old.spec, resource_claims=(PodResourceClaim("gpu"),))))
    verdict, outcomes, why = judged(state, None)
    assert (verdict, outcomes, "kept only the names" in why) == ("unknown", ["scheduled"], True)


def test_a_slice_with_an_unmodelled_field_counts_where_it_could_change_the_answer():
    state = state_of([*DEVICES, gpu_slice("m", 2)])
    marked = state.get(ResourceSlice, "n-gpu.nvidia.com")
    state.put(with_unmodelled(marked, [UnmodelledField("spec.devices[0].attributes.cores.ints")]))

    def verdict(count, host):
        return judged(state, [claim("c", count=count), claiming_pod("p", "c", **host)])[0]

    on_n = {"nodeSelector": {"kubernetes.io/hostname": "n"}}
    assert [verdict(1, on_n), verdict(2, {}), verdict(3, {})] == ["unknown", "yes", "unknown"]


def test_a_drain_of_an_old_dump_is_unknown():
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "rs", "uid": "rs", "controller": True}
    *nodes, trainer = OLD_DUMP
    trainer = trainer | {"metadata": trainer["metadata"] | {"ownerReferences": [owner]}}
    drain = parse_scenario([{"drain": {"node": "n"}}])
    assert judged([*nodes, trainer], None, scenario=drain)[:2] == ("unknown", ["scheduled"])


@pytest.mark.parametrize(
    ("gates", "verdict"), [({}, "unknown"), ({"DynamicResourceAllocation": False}, "yes")]
)
def test_stored_claims_are_unknown_where_the_gate_is_off_only_by_default(gates, verdict):
    state = state_of([node("n")])
    state.put(admitted(state, claiming_pod("p")))
    state.put(version_record(SETTING, "1.33", gates))
    assert judged(state, None)[0] == verdict


def test_a_device_that_its_driver_must_confirm_is_not_a_yes():
    waits = gpu(0, bindingConditions=["attached"], bindingFailureConditions=["failed"])
    verdict, outcomes, why = judged([node("n"), release("1.36"), device_class(), gpu_slice("n", [waits])])
    assert (verdict, outcomes, "must report attached" in why) == ("unknown", ["scheduled"], True)


def test_a_selector_that_cannot_be_evaluated_is_not_a_no():
    asked = [claim_template(where="url('https://a.example').getHost() != ''"), claiming_pod("p")]
    verdict, outcomes, why = judged(DEVICES, asked)
    assert (verdict, outcomes, "cannot evaluate the selector" in why) == ("unknown", ["unschedulable"], True)


@pytest.mark.parametrize(
    ("holder_of_selector", "outcome"), [("class", "unschedulable"), ("rule", "scheduled")]
)
def test_such_a_selector_leaves_an_extended_resource_from_devices_unknown_too(holder_of_selector, outcome):
    odd = "url('https://a.example').getHost() != ''"
    taints = {
        "deviceSelector": {"selectors": selectors(odd)},
        "taint": {"key": "hot", "effect": "NoSchedule"},
    }
    objects = {
        "class": [device_class("gpu", odd, extendedResourceName="nvidia.com/gpu")],
        "rule": [
            device_class(extendedResourceName="nvidia.com/gpu"),
            resource("resource.k8s.io/v1alpha3", "DeviceTaintRule", "hot", spec=taints),
        ],
    }
    cluster = [node("n"), gpu_slice("n"), *objects[holder_of_selector]]
    verdict, outcomes, why = judged(cluster, [pod("p", extra={"nvidia.com/gpu": "1"})])
    assert (verdict, outcomes, "cannot evaluate the selector" in why) == ("unknown", [outcome], True)
    assert judged(cluster, [pod("plain")])[0] == "yes"


@pytest.mark.parametrize("outcome", ["unschedulable", "scheduled"])
def test_a_search_that_runs_out_is_unknown_wherever_the_pod_goes(outcome, monkeypatch):
    search = DeviceSearch.run

    def run(self):
        found = search(self)
        if found and (outcome == "unschedulable" or not tried):
            tried.append(self)
            raise SearchTimeoutError
        return found

    tried = []
    monkeypatch.setattr(DeviceSearch, "run", run)
    assert judged([*DEVICES, gpu_slice("m", 2)])[:2] == ("unknown", [outcome])


def test_a_pods_own_page_has_the_doubt_too():
    state = state_of([*dumped(node("n")), *ASKED])
    found = diagnose(QuestionContext(state, make_scheduler(), NOW), state.get(Pod, "default/p"))
    assert (found.in_doubt, len(found.unknowns)) == (True, 1)


def test_a_passing_reason_of_the_clusters_scheduler_is_no_disagreement():
    state, checker = state_of([*DEVICES, *ASKED]), DecisionChecker(make_scheduler())

    def agrees(reason):
        return checker.failure(
            state, state.get(Pod, "default/p"), f"0/2 nodes are available: {reason}."
        ).agrees

    assert agrees("resource claim default/c is in the process of being allocated")
    assert not agrees("2 cannot allocate all claims")


def test_a_gate_that_is_on_and_not_modelled_reaches_the_answer():
    name = next(name for name, gate in GATES.items() if gate.unmodelled == "claims" and not gate.default(36))
    cluster = [*DEVICES, release("1.36", **{name: True})]
    assert [each["subject"] for each in answer(cluster, ASKED)["unknowns"]] == [f"FeatureGate {name}"]
    assert judged(cluster, [pod("plain")])[0] == "yes"


@pytest.mark.parametrize(("reported", "verdict"), [({}, "unknown"), ({"example.com/gpu": "1"}, "yes")])
def test_a_dump_without_claims_hides_the_devices_of_extended_resources(reported, verdict):
    running = pod("old", nodeName="n")
    running["spec"]["containers"][0]["resources"]["requests"]["example.com/gpu"] = "1"
    provider = device_class(extendedResourceName="example.com/gpu")
    found, _, why = judged(dumped(node("n", extra=reported), provider, gpu_slice("n", 1), running))
    assert (found, "lacks the claims of default/old" in why) == (verdict, verdict == "unknown")
