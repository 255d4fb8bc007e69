"""Claims are made from templates, hold their devices while pods use them, and are then released."""

import pytest
from msgspec.structs import replace

from scheduler_core import controllers
from scheduler_core.engine import make_scheduler
from scheduler_core.manifests import read_manifests
from scheduler_core.objects.cluster_version import release_of
from scheduler_core.objects.device_claims import claims_of
from scheduler_core.objects.devices import ResourceClaim, ResourceClaimTemplate, ResourceSlice
from scheduler_core.objects.errors import InputError
from scheduler_core.objects.kinds import to_manifest
from scheduler_core.objects.meta import Ref, with_annotation
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.workloads import TEMPLATE_HASH
from scheduler_core.planning.context import QuestionContext
from scheduler_core.planning.question import Manifests
from scheduler_core.planning.scenarios.model import Scenario, Step
from scheduler_core.planning.simulation import Simulation
from tests.support.asking import NOW, answer, state_of
from tests.support.builders import node, resource
from tests.support.device_manifests import taint_rule
from tests.support.devices import (
    DRIVER,
    allocated,
    claim,
    claim_template,
    claiming_deployment,
    claiming_pod,
    claims,
    device_class,
    first_available,
    gpu,
    gpu_slice,
    holder,
    request,
)

CLUSTER = [node("a", cpu="32"), node("b", cpu="32"), device_class(), gpu_slice("a", 2), claim_template()]
DEVICES = f"{DRIVER}.deviceclass.resource.k8s.io/devices"


def version(name, **gates):
    spec = {"version": name, "featureGates": gates}
    return resource("stowage.dev/v1alpha1", "KubernetesVersion", "cluster", spec=spec)


def quota(hard):
    return resource("v1", "ResourceQuota", "gpus", "default", spec={"hard": hard})


def dumped(*manifests):
    return [each | {"metadata": each["metadata"] | {"uid": each["metadata"]["name"]}} for each in manifests]


class Sandbox:
    """A state that is scheduled to rest after each edit."""

    def __init__(self, *objects):
        self.state = state_of(objects)
        self.carry_out(controllers.Plan())

    def carry_out(self, plan):
        self.state.apply(plan.changes)
        with make_scheduler(None, release=release_of(self.catalog)) as scheduler:
            simulation = Simulation(QuestionContext(self.state, scheduler, NOW))
            simulation.run(self.catalog.pending_pods())
            self.state = simulation.state
        return plan

    @property
    def catalog(self):
        return self.state.catalog

    def apply(self, *manifests, prune=False):
        bundle = read_manifests(list(manifests), "test")
        return self.carry_out(controllers.plan_apply(self.catalog, bundle, now=NOW, prune=prune))

    def refresh(self, *objects):
        bundle = read_manifests(list(objects), "test")
        refresh = controllers.Refresh(self.catalog, bundle.objects)
        return self.carry_out(controllers.plan_refresh(self.catalog, bundle, refresh, now=NOW))

    def delete(self, kind, name):
        key = name if kind in ("Node", "Namespace") else f"default/{name}"
        return self.carry_out(controllers.plan_delete(self.catalog, [Ref(kind, key)], now=NOW))

    def pod(self, name):
        return self.catalog.get(Pod, f"default/{name}")

    def claim(self, name):
        return self.catalog.get(ResourceClaim, f"default/{name}")

    def phases(self):
        return sorted(each.status.phase for each in self.catalog.all(Pod))

    def held(self):
        """By device, the pods that hold it."""
        claims = self.catalog.all(ResourceClaim)
        pairs = [
            (one.device, [pod.name for pod in each.status.reserved_for])
            for each in claims
            for one in each.devices
        ]
        assert len(dict(pairs)) == len(pairs)
        return dict(pairs)


def test_each_replica_gets_a_claim_that_goes_with_it():
    box = Sandbox(*CLUSTER, claiming_deployment("train", 2))
    first, _ = pods = box.catalog.all(Pod)
    [gone], [kept] = (claims_of(box.catalog, each) for each in pods)
    box.delete("Pod", first.name)
    assert (box.claim(gone.name), box.claim(kept.name)) == (None, kept)
    assert box.phases() == ["Running", "Running"]
    box.delete("Deployment", "train")
    assert box.catalog.all(ResourceClaim) == []


def test_a_shared_claim_is_deallocated_when_its_last_pod_leaves():
    box = Sandbox(*CLUSTER, claim("shared"), claiming_pod("one", "shared"), claiming_pod("two", "shared"))
    box.delete("Pod", "one")
    assert box.held() == {"gpu-0": ["two"]}
    box.carry_out(controllers.plan_finish(box.catalog, "default/two", now=NOW))
    assert box.claim("shared").status.allocation is None


def test_a_terminating_pod_holds_its_devices_until_it_is_gone():
    box = Sandbox(*CLUSTER, claiming_pod("p"))
    box.carry_out(controllers.plan_evict(box.catalog, [box.pod("p")], now=NOW, grace_seconds=30))
    assert box.held() == {"gpu-0": ["p"]}
    box.carry_out(controllers.plan_due(box.catalog, ["default/p"], now=controllers.due_at(box.pod("p"))))
    assert box.catalog.all(ResourceClaim) == []


def test_a_claim_that_is_deleted_in_use_stays_until_it_is_released():
    box = Sandbox(*CLUSTER, *holder("old", "a"))
    box.delete("ResourceClaim", "old")
    box.apply(claiming_pod("late", "old"))
    assert (box.held(), box.pod("late").pending) == ({"gpu-0": ["old"]}, True)
    box.delete("Pod", "old")
    assert box.claim("old") is None


def test_a_pod_waits_for_its_template_and_gets_another_claim_if_one_is_deleted():
    box = Sandbox(*CLUSTER, claiming_pod("p", template="big"))
    assert box.catalog.all(ResourceClaim) == []
    box.apply(claim_template("big", count=3))
    [first] = box.catalog.all(ResourceClaim)
    box.delete("ResourceClaim", first.name)
    [second] = claims_of(box.catalog, box.pod("p"))
    assert second.name != first.name


def test_a_pending_pod_that_is_given_another_template_gets_a_claim_from_that():
    box = Sandbox(*CLUSTER, claim_template("big", count=3), claiming_pod("p", template="big"))
    box.apply(
        claiming_pod("p")
        | {
            "spec": claiming_pod("p")["spec"]
            | {"resourceClaims": [{"name": "big", "resourceClaimTemplateName": "gpu"}]}
        }
    )
    assert box.held() == {"gpu-0": ["p"]}


def test_a_pod_that_names_its_node_starts_only_once_its_claim_is_allocated():
    pinned = [claiming_pod(name, "shared", nodeName=name[0]) for name in ("a-pod", "b-pod")]
    box = Sandbox(*CLUSTER, claim("shared"), *pinned, claiming_deployment("pinned", 1, nodeName="a"))
    assert box.phases() == ["Pending"] * 3
    box.apply(claiming_pod("scheduled", "shared"))
    assert box.phases() == ["Pending", "Pending", "Running", "Running"]
    assert box.pod("a-pod").status.phase == "Running"
    result = answer(CLUSTER, [claiming_pod("p", nodeName="a")])
    assert result["verdict"] == "no"
    assert "no scheduler sees a pod that has a nodeName" in str(result)


def test_a_deleted_node_takes_its_slices_and_its_pods_claims():
    box = Sandbox(*CLUSTER, claiming_pod("p"), *holder("old", "a", "gpu-1"))
    box.delete("Node", "a")
    assert (box.catalog.all(ResourceSlice), box.held()) == ([], {})


def test_a_new_no_execute_taint_evicts_all_but_those_that_name_the_effect():
    tolerant = {"operator": "Exists", "effect": "NoExecute"}
    templates = [
        claim_template("stays", tolerations=[tolerant]),
        claim_template("briefly", tolerations=[tolerant | {"tolerationSeconds": 5}]),
        claim_template("vague", tolerations=[{"operator": "Exists"}]),
    ]
    pods = [claiming_pod(each, template=each) for each in ("stays", "briefly", "vague", "gpu")]
    box = Sandbox(
        version("1.36", DRADeviceTaintRules=True), *CLUSTER, gpu_slice("b", 2, name="b"), *templates, *pods
    )
    assert box.apply(taint_rule("NoSchedule", driver=DRIVER)).expelled == []
    assert len(box.apply(taint_rule(driver=DRIVER)).expelled) == 3
    assert [each.name for each in box.catalog.all(Pod)] == ["stays"]


def test_an_edited_slice_evicts_by_its_own_taints():
    box = Sandbox(version("1.36"), *dumped(*CLUSTER), claiming_pod("one"), claiming_pod("two"))
    box.apply(*dumped(gpu_slice("a", [gpu(0), gpu(1, taints=[{"key": "xid", "effect": "NoExecute"}])])))
    assert (list(box.held()), box.phases()) == (["gpu-0"], ["Running"])


@pytest.mark.parametrize("hard", [{DEVICES: "1"}, {"count/resourceclaims.resource.k8s.io": "1"}])
def test_a_quota_holds_back_a_pods_claim_until_there_is_room(hard):
    box = Sandbox(*CLUSTER, quota(hard), claiming_pod("one"))
    [warning] = box.apply(claiming_pod("two")).warnings
    assert "gets no claim from ResourceClaimTemplate default/gpu: ResourceQuota gpus is exceeded" in warning
    with pytest.raises(InputError, match="ResourceQuota gpus is exceeded"):
        box.apply(claim("typed"))
    box.delete("Pod", "one")
    assert box.held() == {"gpu-0": ["two"]}
    box.apply(claiming_pod("three"))
    box.delete("ResourceQuota", "gpus")
    assert box.phases() == ["Running", "Running"]


@pytest.mark.parametrize(
    ("asked", "charge"),
    [(request(count="All"), 32), (first_available("gpu", request("two", 2), request("three", 3)), 3)],
)
def test_a_quota_charges_the_most_that_a_request_could_get(asked, charge):
    state_of([quota({DEVICES: str(charge)}), claim("c", asked)])
    with pytest.raises(InputError, match=f"needs {charge} of"):
        state_of([quota({DEVICES: str(charge - 1)}), claim("c", asked)])


def test_a_quota_on_an_extended_resource_counts_the_claims_of_its_class():
    cluster = [device_class(extendedResourceName="nvidia.com/gpu"), quota({"requests.nvidia.com/gpu": "1"})]
    state_of([version("1.34", DRAExtendedResource=True), *cluster, claim("c", count=2)])
    with pytest.raises(InputError, match=r"needs 2 of requests\.nvidia\.com/gpu"):
        state_of([version("1.36"), *cluster, claim("c", count=2)])


def test_a_rollout_that_surges_is_stuck_without_a_free_device():
    box = Sandbox(*CLUSTER, claiming_deployment("train", 2))
    changed = claiming_deployment("train", 2, cpu="2")
    assert answer(box.state, [changed])["verdict"] == "no"
    changed["spec"]["strategy"] = {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}
    assert answer(box.state, [changed])["verdict"] == "yes"


@pytest.mark.parametrize("kind", ["StatefulSet", "DaemonSet", "Job"])
def test_each_workload_replaces_a_pod_together_with_its_claim(kind):
    workload = claiming_deployment("w", 1, nodeSelector={"kubernetes.io/hostname": "a"}) | {"kind": kind}
    if kind != "StatefulSet":
        del workload["spec"]["replicas"]
    box = Sandbox(*CLUSTER, workload | ({"apiVersion": "batch/v1"} if kind == "Job" else {}))
    [old] = box.catalog.all(Pod)
    box.delete("Pod", old.name)
    [new], [only] = box.catalog.all(Pod), box.catalog.all(ResourceClaim)
    assert (new.status.phase, only.metadata.controller.uid) == ("Running", new.metadata.uid)


def test_the_pods_of_declared_kinds_get_claims():
    rollout = claiming_deployment("train", 3) | {"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout"}
    rollout["spec"]["strategy"] = {"canary": {}}
    outcomes = [each["outcome"] for each in answer(CLUSTER, [rollout])["placements"]]
    assert sorted(outcomes) == ["scheduled", "scheduled", "unschedulable"]
    guest = {"domain": {"memory": {"guest": "1Gi"}}, **claims(template="big")}
    machine = resource("kubevirt.io/v1", "VirtualMachineInstance", "vm", spec=guest)
    assert answer([*CLUSTER, claim_template("big", count=3)], [machine])["verdict"] == "no"


def test_a_pod_that_a_device_taint_evicts_for_good_makes_the_answer_no():
    box = Sandbox(version("1.34", DRADeviceTaints=True), *CLUSTER, claiming_pod("bare"))
    scenario = Scenario((Step(apply=Manifests(read_manifests([taint_rule(driver=DRIVER)], "rule"))),))
    assert [each["pod"] for each in answer(box.state, None, scenario=scenario)["lost"]] == ["default/bare"]


def test_applying_the_same_manifests_again_changes_nothing_even_with_pruning():
    manifests = [*CLUSTER, claim("shared"), claiming_deployment("train", 1, "shared", template="gpu")]
    box = Sandbox(*manifests)
    assert len(box.held()) == 2
    assert box.apply(*manifests, prune=True).changes == []


def test_the_spec_of_a_claim_or_a_template_is_immutable():
    def configured(mode):
        template = claim_template("configured")
        template["spec"]["spec"]["devices"]["config"] = [{"opaque": {"driver": DRIVER, "parameters": mode}}]
        return template

    box = Sandbox(*CLUSTER, claim("c"), configured({"sharing": "MPS"}))
    moved = gpu_slice("b", name=CLUSTER[3]["metadata"]["name"])
    for manifest in (claim("c", count=2), claim_template(count=2), configured({"sharing": "None"}), moved):
        with pytest.raises(InputError, match="is immutable"):
            box.apply(manifest)


def test_the_fields_of_a_gate_that_is_off_are_dropped_or_refused():
    box = Sandbox(version("1.33"), *CLUSTER)
    [warning] = box.apply(claim_template("admin", adminAccess=True)).warnings
    assert "adminAccess: is dropped, as it needs the feature gate DRAAdminAccess" in warning
    assert (
        box.catalog.get(ResourceClaimTemplate, "default/admin").spec
        == box.catalog.get(ResourceClaimTemplate, "default/gpu").spec
    )
    box.apply(version("1.33", DRAPrioritizedList=False))
    with pytest.raises(InputError, match="firstAvailable: needs the feature gate DRAPrioritizedList"):
        box.apply(claim("c", first_available("gpu", request())))


@pytest.mark.parametrize(
    "manifest", [claim("c", first_available("gpu", request())), claim("c", where="isSemver('v1', true)")]
)
def test_what_only_an_older_version_refuses_is_no_error_and_no_yes(manifest):
    cluster = [version("1.33", DynamicResourceAllocation=True), *CLUSTER]
    assert answer(cluster, [manifest])["verdict"] == "unknown"
    assert answer(cluster, [manifest, claiming_pod("p", "c")])["verdict"] == "no"


@pytest.mark.parametrize("manifests", [[claim_template()], [claiming_pod("p")]])
def test_claims_are_no_yes_where_they_are_not_known_to_be_served(manifests):
    result = answer([version("1.33"), node("a")], manifests)
    assert result["verdict"] == "unknown"
    assert "DynamicResourceAllocation" in result["unknowns"][0]["message"]


@pytest.mark.parametrize(("release", "domain"), [("1.33", "k8s.io"), ("1.34", "kubernetes.io")])
def test_admin_access_needs_the_releases_own_label(release, domain):
    def load(label):
        namespace = resource("v1", "Namespace", "default", labels={label: "true"})
        return state_of(
            [version(release, DRAAdminAccess=True), namespace, *CLUSTER, claim("c", adminAccess=True)]
        )

    load(f"resource.{domain}/admin-access")
    with pytest.raises(InputError, match=f"resource.{domain}/admin-access=true"):
        load("admin-access")


def test_a_workload_from_an_earlier_release_learns_its_templates_without_a_rollout():
    manifest = claiming_deployment("train", 0)
    box = Sandbox(*CLUSTER, manifest)
    stored = box.catalog.find(Ref("Deployment", "default/train"))
    [entry] = (spec := stored.template.spec).resource_claims
    nameless = replace(spec, resource_claims=(type(entry)(entry.name),))
    old = stored.with_template(replace(stored.template, spec=nameless))
    box.state.put(with_annotation(old, TEMPLATE_HASH, f"{stored.template_hash[:24]}-00000000"))
    box.apply(claiming_deployment("train", 1))
    assert list(box.held()) == ["gpu-0"]


def test_importing_a_dump_makes_only_the_claims_that_pending_pods_lack():
    stale = allocated(claim("stale"), "a", "gpu-1", pods=["gone"])
    running = claiming_pod("running", nodeName="a", priority=0, status={"phase": "Running"})
    dump = dumped(*CLUSTER, *holder("old", "a"), stale, running, claiming_pod("pending", priority=0))
    given = {each.ref: each for each in read_manifests(dump, "dump").objects if each.namespaced}
    stored = {each.ref: each for each in state_of(dump).catalog if each.namespaced}
    [made] = (each for ref, each in stored.items() if given.get(ref) != each)
    assert made.metadata.controller.name == "pending"


def test_an_export_without_uids_keeps_each_claim_with_its_pod():
    exported = [to_manifest(each) for each in Sandbox(*CLUSTER, claiming_pod("p")).catalog]
    for each in exported:
        each["metadata"].pop("uid", None)
        for owner in each["metadata"].get("ownerReferences", ()):
            owner["uid"] = "another"
    box = Sandbox(*exported)
    assert box.held() == {"gpu-0": ["p"]}
    box.delete("Pod", "p")
    assert box.catalog.all(ResourceClaim) == []


def test_a_refresh_moves_a_pod_off_a_device_that_the_cluster_has_given_out():
    box = Sandbox(*dumped(*CLUSTER), claiming_pod("mine"))
    box.refresh(*dumped(*CLUSTER))
    assert box.held() == {"gpu-0": ["mine"]}
    box.refresh(*dumped(*CLUSTER, *holder("real", "a")))
    assert box.held() == {"gpu-0": ["real"], "gpu-1": ["mine"]}
    box.refresh(*dumped(*CLUSTER, gpu_slice("a", 1), *holder("real", "a")))
    assert box.pod("mine").pending


def test_a_refresh_keeps_a_pod_in_a_claim_of_the_dump_while_it_can_reach_it():
    cluster = [*CLUSTER, gpu_slice("b", 1)]
    box = Sandbox(
        *dumped(*cluster, claim("real")),
        claiming_pod("mine", "real", nodeSelector={"kubernetes.io/hostname": "a"}),
    )
    box.refresh(*dumped(*cluster, claim("real")))
    assert box.held() == {"gpu-0": ["mine"]}
    box.refresh(*dumped(*cluster, *holder("real", "a", "gpu-1")))
    assert box.held() == {"gpu-1": ["real", "mine"]}
    box.refresh(*dumped(*cluster, *holder("real", "b")))
    assert (box.held(), box.pod("mine").pending) == ({"gpu-0": ["real"]}, True)
