"""Fixes for pods that claim devices. Each is applied as its user would, and seen to hold."""

import json
import shlex
from itertools import chain

import jsonpatch
import pytest

from scheduler_core.objects.kinds import to_manifest
from scheduler_core.planning.question import to_json
from tests.planning.clusters import running
from tests.support.builders import node, pod, resource
from tests.support.devices import (
    DRIVER,
    allocated,
    claim,
    claim_template,
    claiming_deployment,
    claiming_pod,
    device_class,
    first_available,
    gpu,
    gpu_slice,
    holder,
    request,
)
from tests.support.fix_checks import asked, with_fix

H100 = f'device.attributes["{DRIVER}"].productName.contains("H100")'
ONE_ROOT = [{"matchAttribute": "resource.kubernetes.io/pcieRoot"}]
NEWEST = resource("stowage.dev/v1alpha1", "KubernetesVersion", "cluster", spec={"version": "1.36"})


def cluster(*more, devices=4, **gpu_node):
    return [node("cpu", "2"), node("gpu", "16", **gpu_node), device_class(), gpu_slice("gpu", devices), *more]


def fixes_of(objects, *manifests):
    """By kinds, for the last manifest."""
    placements = asked(objects, manifests, fixes=True)["placements"]
    fixes = next(each for each in placements if each["outcome"] != "scheduled")["fixes"]
    for fix in fixes:
        after = with_fix(objects, manifests, fix, len(manifests) - 1)
        assert after["verdict"] == "yes" or fix["outcome"] == "preempts", fix["summary"]
    return {"+".join(each["kinds"]): each for each in fixes}


def test_a_lower_count_is_the_most_that_any_node_has_free():
    objects = cluster(node("big"), gpu_slice("big", 8), *holder("h", "big", "gpu-0", "gpu-1"))
    fixes = fixes_of(objects, claim_template(count=8), claiming_pod("p"))
    assert list(fixes) == ["device_count", "nodes", "holders"]
    assert fixes["device_count"]["summary"].startswith("Ask for 6 devices instead of 8 in request gpu, using")
    assert fixes["nodes"]["summary"].startswith("Add 1 node like big")
    assert fixes["holders"]["commands"] == ["kubectl delete pod h -n default"]


def test_replicas_get_the_count_at_which_all_fit():
    fixes = fixes_of(cluster(), claim_template(count=3), claiming_deployment("web", 4))
    assert fixes["device_count"]["summary"].startswith("Ask for 1 device instead of 3")
    assert fixes["nodes"]["summary"].startswith("Add 3 nodes like gpu")


@pytest.mark.parametrize(
    ("wanted", "kinds"),
    [
        (claim("c", where=["device.driver != ''", H100]), "device_selector"),
        (claim("c", where=f'device.attributes["{DRIVER}"].absent'), "device_selector"),
        (claim("c", count=3, constraints=ONE_ROOT), "device_constraint"),
        (claim("c", count=3, constraints=ONE_ROOT), "device_count"),
        (claim("c", count=6, where=H100), "device_count+device_selector"),
        (claim("c", first_available("gpu", request("a", 9), request("b", where=H100))), "device_selector"),
        (claim("c", request("a", 3), request("b", 3)), "device_count"),
        (claim("c", device_class="gpu.nvidia.co"), "claim"),
    ],
)
def test_the_patch_of_a_claim_works_on_its_own_manifest_too(wanted, kinds):
    [change] = fixes_of(cluster(), wanted, claiming_pod("p", "c"))[kinds]["claims"]
    edited = jsonpatch.apply_patch(wanted, change["patch"])
    assert asked(cluster(), [edited, claiming_pod("p", "c")])["verdict"] == "yes"


@pytest.mark.parametrize(("version", "path"), [("1.34", "/0/exactly/count"), ("1.33", "/0/count")])
def test_the_command_copies_the_real_object_in_the_version_that_is_served(version, path):
    setting = NEWEST | {"spec": {"version": version, "featureGates": {"DynamicResourceAllocation": True}}}
    fix = fixes_of(cluster(setting, claim_template(count=8)), claiming_pod("p"))["device_count"]
    [words] = map(shlex.split, fix["commands"])
    renaming, change = json.loads(words[words.index("-p") + 1])
    assert renaming["value"]["name"] == fix["patch"][0]["value"] == fix["claims"][0]["copy"]
    assert change["path"].endswith(path)


def test_what_a_fix_creates_is_not_doubted_in_a_cluster_that_does_not_serve_v1():
    setting = NEWEST | {"spec": {"version": "1.33", "featureGates": {"DynamicResourceAllocation": True}}}
    assert fixes_of(cluster(setting), claiming_pod("p"))["claim"]["summary"].startswith(
        "Create ResourceClaim"
    )


def test_a_class_that_no_node_has_gives_way_to_a_wider_one():
    narrow = device_class("h100", f"device.driver == '{DRIVER}'", H100)
    fixes = fixes_of(cluster(narrow), claim_template(device_class="h100"), claiming_pod("p"))
    assert fixes["device_selector"]["summary"].startswith(f"Ask for class {DRIVER} instead of h100")


def test_a_device_taint_is_tolerated_and_a_share_is_lowered():
    tainted = [gpu(0, taints=[{"key": "xid", "value": "79", "effect": "NoSchedule"}])]
    assert "device_toleration" in fixes_of(
        cluster(NEWEST, devices=tainted), claim_template(), claiming_pod("p")
    )
    shared = cluster(NEWEST, devices=[gpu(0, allowMultipleAllocations=True)])
    shared += [claim("first", capacity={"requests": {"memory": "30Gi"}})]
    wanted = claim_template(capacity={"requests": {"memory": "20Gi"}})
    fixes = fixes_of(shared, claiming_pod("a", "first"), wanted, claiming_pod("p"))
    assert fixes["device_capacity"]["summary"].startswith("Ask for 10Gi memory instead of 20Gi")


@pytest.mark.parametrize(
    ("present", "asking", "summary"),
    [
        ([claim_template("one-gpu")], {"template": "one-gup"}, "Name ResourceClaimTemplate one-gpu instead"),
        ([claim("shared")], {"template": "shared"}, "Name ResourceClaim shared instead"),
        (
            [claim_template(namespace="ml")],
            {},
            "Create ResourceClaimTemplate gpu like the one in namespace ml",
        ),
        ([], {}, f"Create ResourceClaimTemplate gpu for 1 device of class {DRIVER}"),
        (
            [claim_template(device_class="nic.example.com"), gpu_slice("gpu", driver="nic.example.com")],
            {},
            "Create DeviceClass nic.example.com for the devices of driver nic.example.com",
        ),
    ],
)
def test_what_is_missing_is_named_rightly_or_made(present, asking, summary):
    assert fixes_of(cluster(*present), claiming_pod("p", **asking))["claim"]["summary"].startswith(summary)


def test_only_as_many_holders_go_as_must_and_a_claim_without_pods_goes_first():
    stale = allocated(claim("left-over"), "gpu", "gpu-3")
    state = running(*cluster(stale, claim_template("one"), claiming_deployment("web", 3, template="one")))
    fixes = fixes_of(state, claim_template(), claiming_pod("p"))
    assert fixes["stale_claim"]["commands"] == ["kubectl delete resourceclaim left-over -n default"]
    freeing = fixes_of(state, claim_template(count=2), claiming_pod("p"))["holders"]
    assert freeing["commands"][-1] == "kubectl scale deployment web -n default --replicas 1"


def test_holders_make_room_for_every_replica():
    held = (holder(f"{name}{at}", name, f"gpu-{at}") for name in ("gpu", "other") for at in range(2))
    objects = cluster(node("other"), gpu_slice("other", 2), *chain(*held), devices=2)
    assert len(fixes_of(objects, claim_template(), claiming_deployment("web", 3))["holders"]["commands"]) == 3


def test_a_holder_of_higher_priority_is_not_removed():
    vip = resource("scheduling.k8s.io/v1", "PriorityClass", "vip", value=5)
    objects = cluster(vip, *holder("h", "gpu", priorityClassName="vip"), devices=1)
    assert list(fixes_of(objects, claim_template(), claiming_pod("p"))) == ["nodes"]


def test_a_claim_that_is_allocated_elsewhere_is_left_for_a_copy():
    objects = cluster(node("far"), gpu_slice("far"), *holder("shared", "far", cpu="4"))
    assert fixes_of(objects, claiming_pod("p", "shared"))["claim"]["node"] == "gpu"


def test_other_fixes_go_to_the_nodes_that_have_the_devices():
    objects = cluster(taints=[{"key": "nvidia.com/gpu", "effect": "NoSchedule"}])
    assert list(fixes_of(objects, claim_template(), claiming_pod("p"))) == ["toleration"]
    assert fixes_of(cluster(), claim_template(), claiming_pod("p", cpu="20"))["requests"]["node"] == "gpu"


def test_an_extended_resource_from_devices_is_lowered_like_any_other():
    objects = [NEWEST, node("gpu"), device_class(extendedResourceName="nvidia.com/gpu"), gpu_slice("gpu", 4)]
    wanting = pod("p", cpu="9")
    wanting["spec"]["containers"][0]["resources"]["limits"] = {"nvidia.com/gpu": "6"}
    assert "4 nvidia.com/gpu instead of 6" in fixes_of(objects, wanting)["requests"]["summary"]


@pytest.mark.parametrize("waiting", [claiming_deployment("big", 1), claiming_pod("big")])
def test_a_pod_that_is_pending_in_the_cluster_gets_fixes(waiting):
    busy = [claim_template("one"), claiming_deployment("web", 2, template="one")]
    state = running(*cluster(*busy))
    state = running(*(to_json(to_manifest(each)) for each in state.catalog), claim_template(count=3), waiting)
    [placement] = asked(state, None, fixes=True)["placements"]
    fixes = {"+".join(each["kinds"]): each for each in placement["fixes"]}
    assert list(fixes) == ["device_count", "nodes", "holders"]
    assert ("template" in fixes["device_count"]) == (waiting["kind"] == "Deployment")
    assert with_fix(state, None, fixes["holders"])["verdict"] == "yes"
