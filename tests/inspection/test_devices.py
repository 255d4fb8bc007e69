"""The read model of devices and claims."""

import pytest

from scheduler_core.inspection.claims import all_claims, pod_claims
from scheduler_core.inspection.device_totals import class_totals, model_totals, node_loads_with_devices
from scheduler_core.inspection.devices import device_index
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.devices import ResourceClaim
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod, PodResourceClaim, PodSpec
from tests.support.asking import answer, state_of
from tests.support.builders import node, pod
from tests.support.device_lab import H100, LARGE, MIG, NIC, device_lab, kubernetes
from tests.support.devices import (
    A100,
    DRIVER,
    allocated,
    claim,
    claim_template,
    claiming_deployment,
    claiming_pod,
    device_class,
    gpu_slice,
)


@pytest.fixture(scope="module")
def lab():
    return state_of(device_lab())


def states(state):
    return {f"{each.pool}/{each.name}": each.state for each in device_index(state).all}


def test_each_device_has_its_state_and_the_reason(lab):
    assert states(lab) == {
        "big/gpu-0": "allocated",
        "big/gpu-1": "allocated",
        "big/gpu-2": "free",
        "big/gpu-3": "tainted",
        "mig/gpu-0": "blocked",
        "mig/gpu-0-mig-0": "allocated",
        "mig/gpu-0-mig-1": "free",
        "new/gpu-0": "unavailable",
        "fabric/link-0": "shared",
    }
    assert [each.reason for each in device_index(lab).all if each.reason] == [
        "too little memory of gpu-0 is left beside gpu-0-mig-0",
        "its pool is incomplete, with 1 of 2 slices",
    ]


def test_a_shared_device_on_the_network_adds_up_its_shares(lab):
    index = device_index(lab)
    link = index.by_id[f"{NIC}/fabric/link-0"]
    assert (link.node, link.reach) == (None, "topology.kubernetes.io/zone=a")
    assert [(each.total, each.consumed) for each in link.capacity] == [("100G", "25G")]
    assert [(each.pods, each.consumed["bandwidth"]) for each in link.holders] == [
        (["shop/backup"], "15G"),
        (["shop/stream"], "10G"),
    ]
    assert [index.reachable_from(lab.get(Node, name)) for name in ("big", "mig")] == [[link], []]


@pytest.mark.parametrize("version", ["1.34", "1.36"])
@pytest.mark.parametrize("name", [DRIVER, MIG])
def test_the_free_devices_of_a_class_are_those_that_the_scheduler_gives_out(version, name):
    cluster = [kubernetes(version), *device_lab()[1:]]
    (totals,) = (each for each in class_totals(state_of(cluster)) if each.name == name)
    asked = answer(cluster, [claim_template(device_class=name), claiming_deployment("all", 6)])
    assert sum(each["outcome"] == "scheduled" for each in asked["placements"]) == totals.counts.free > 0


def test_totals_are_by_class_and_by_model(lab):
    assert [
        (each.name, each.counts.total, each.counts.in_use, each.waiting_claims) for each in class_totals(lab)
    ] == [
        (DRIVER, 6, 2, 1),
        (MIG, 2, 1, 0),
        (NIC, 1, 1, 0),
    ]
    assert [(each.model, each.nodes, each.counts.total) for each in model_totals(device_index(lab).all)] == [
        (A100, 2, 2),
        (f"{A100} 3g.20gb", 1, 2),
        (H100, 1, 4),
        ("", 0, 1),
    ]


def test_only_the_newest_generation_counts_and_names_sort_by_number():
    state = state_of([node("n"), gpu_slice("n", 12, name="old"), gpu_slice("n", 11, generation=2)])
    assert list(states(state)) == [f"n/gpu-{index}" for index in range(11)]


def test_admin_access_leaves_a_device_free():
    watch = allocated(claim("watch", adminAccess=True), "n")
    watch["status"]["allocation"]["devices"]["results"][0]["adminAccess"] = True
    (device,) = device_index(state_of([node("n"), gpu_slice("n"), watch])).all
    assert (device.state, [each.admin_access for each in device.holders]) == ("free", [True])


def test_a_class_whose_selector_fails_says_how():
    cluster = [node("n"), gpu_slice("n"), device_class("odd", f"device.attributes['{DRIVER}'].nope == 1")]
    (totals,) = class_totals(state_of(cluster))
    assert totals.counts.total == 0
    assert f"{DRIVER}/n/gpu-0: no such key: nope" in totals.problem


def test_the_index_follows_claims_and_nodes(lab):
    fork = lab.fork()
    fork.delete(lab.get(ResourceClaim, "ml/half").ref)
    assert states(fork)["mig/gpu-0"] == "free"
    fork.delete(lab.get(Node, "mig").ref)
    assert states(fork)["mig/gpu-0"] == "unavailable"
    assert states(lab)["mig/gpu-0"] == "blocked"


def test_claims_have_their_state_requests_devices_and_pods(lab):
    claims = all_claims(lab.catalog)
    pair, train = claims["ml/pair"], claims["ml/train"]
    assert (pair.state, pair.waiting_pods, pair.requests[0].selectors) == (
        "waiting",
        ["ml/pretrain"],
        [LARGE],
    )
    assert (train.state, train.pods, str(train.requests[0])) == (
        "reserved",
        ["ml/train"],
        f"gpu: 2 of {DRIVER}",
    )
    assert str(train.devices[1]) == f"{DRIVER}/big/gpu-1 ({H100})"
    assert claims["shop/spare"].state == "unallocated"


def test_a_pod_says_why_it_has_no_claim():
    state = state_of([claiming_pod("lost", "gone", template="typo")])
    assert [each.absence for each in pod_claims(state.catalog, state.get(Pod, "default/lost"))] == [
        "There is no ResourceClaim default/gone.",
        "No claim has been made from the template typo.",
    ]


def test_a_pod_whose_entry_has_only_a_name_is_not_said_to_need_no_claim():
    stored = Pod(spec=PodSpec(resource_claims=(PodResourceClaim("gpu"),)))
    assert [each.absence for each in pod_claims(Catalog(), stored)] == ["Which claim it names is not known."]


def test_an_extended_resource_that_devices_provide_does_not_overfill_the_node():
    cluster = [
        kubernetes("1.36"),
        node("n"),
        gpu_slice("n"),
        device_class(extendedResourceName="nvidia.com/gpu"),
    ]
    state = state_of([*cluster, pod("old", nodeName="n", extra={"nvidia.com/gpu": "1"})])
    assert [each.resource for each in node_loads_with_devices(state, "n")[3:]] == [
        f"deviceclass.resource.kubernetes.io/{DRIVER}"
    ]
