"""What DynamicResources allocates. The recordings in tests/corpus hold it against kube-scheduler."""

import pytest

from scheduler_core.engine import make_scheduler
from scheduler_core.framework.recording import RecordingCluster
from scheduler_core.objects.devices import ResourceClaim
from scheduler_core.objects.pod import Pod
from tests.support.asking import answer, feasible, placement, profile, scores, state_of
from tests.support.builders import node, pod, priority_class, resource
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

ROOT = "resource.kubernetes.io/pcieRoot"
ATTRIBUTES = f'device.attributes["{DRIVER}"]'
NO_DEVICES = "cannot allocate all claims"


def cluster(*more, **gpus):
    """Each keyword is a node, with a number of GPUs or a list of them."""
    nodes = [node(name, cpu="64", memory="256Gi") for name in gpus]
    return [device_class(), *nodes, *(gpu_slice(name, each) for name, each in gpus.items() if each), *more]


def tried(objects, *requests, version="1.34", gates=None, **options):
    """The placement of one pod with one claim."""
    objects = [*objects, claim("c", *requests, **options)]
    return placement(objects, claiming_pod("p", "c"), kubernetes_version=version, feature_gates=gates or {})


def placed(objects, *requests, replicas=20, version="1.34", **options):
    """How many pods with a claim each find devices."""
    manifests = [claim_template("gpu", *requests, **options), claiming_deployment("d", replicas)]
    results = answer(objects, manifests, kubernetes_version=version)["placements"]
    return sum(each["outcome"] == "scheduled" for each in results)


def on_version(version, objects):
    stated = resource("stowage.dev/v1alpha1", "KubernetesVersion", "cluster", spec={"version": version})
    return [stated, *objects]


def partitioned(name):
    """One GPU, which is offered whole and as two halves."""

    def part(index, amount):
        draws = [{"counterSet": "gpu", "counters": {"memory": {"value": amount}}}]
        return gpu(index, memory=amount, consumesCounters=draws)

    counters = [{"name": "gpu", "counters": {"memory": {"value": "40Gi"}}}]
    return [
        gpu_slice(name, [part(0, "40Gi"), part(1, "20Gi"), part(2, "20Gi")], slices=2),
        gpu_slice(name, [], name=f"{name}-counters", slices=2, sharedCounters=counters),
    ]


def test_a_pod_that_claims_a_gpu_fits_only_where_one_is_free():
    objects = cluster(*holder("h", "taken"), bare=0, taken=1, free=1)
    assert feasible(tried(objects)) == ["free"]


def test_replicas_never_share_a_device():
    assert placed(cluster(a=3, b=5), count=2) == 3


def test_a_selector_and_a_constraint_narrow_the_choice():
    objects = cluster(*holder("h", "split", "gpu-1", "gpu-2"), split=4, paired=2)
    assert feasible(tried(objects, count=2)) == ["paired", "split"]
    assert feasible(tried(objects, count=2, constraints=[{"matchAttribute": ROOT}])) == ["paired"]
    assert feasible(tried(objects, where=f"{ATTRIBUTES}.index == 3")) == ["split"]


def test_an_earlier_request_gives_up_the_device_that_a_later_one_needs():
    assert feasible(
        tried(cluster(a=2), request("any"), request("first", where=f"{ATTRIBUTES}.index == 0"))
    ) == ["a"]


@pytest.mark.parametrize(("version", "nodes"), [("1.32", ["bare", "idle"]), ("1.33", ["idle"])])
def test_all_devices_must_be_free_and_from_1_33_there_must_be_one(version, nodes):
    objects = on_version(version, cluster(*holder("h", "busy"), bare=0, busy=2, idle=2))
    assert feasible(tried(objects, count="All", version=version)) == nodes


def test_only_the_newest_generation_of_a_pool_counts():
    newer = gpu_slice("a", 1, name="newer", generation=2)
    assert placed(cluster(newer, a=4)) == 1


@pytest.mark.parametrize(("version", "count"), [("1.34", 2), ("1.35", 0)])
def test_from_1_35_an_incomplete_pool_is_passed_over(version, count):
    assert placed(cluster(gpu_slice("a", 2, slices=2), a=0), version=version) == count


def test_an_invalid_pool_fails_the_attempt_and_from_1_35_only_its_node():
    objects = cluster(*(gpu_slice("a", 1, name=each, slices=2) for each in "xy"), a=0, b=1)
    assert "pool a is invalid: duplicate device name gpu-0" in tried(objects)["message"]
    assert feasible(tried(objects, version="1.35")) == ["b"]


def test_a_device_on_the_network_is_given_once_to_any_node_that_reaches_it():
    assert placed(cluster(gpu_slice(None, 3, pool="fabric", allNodes=True), a=0, b=0, c=0, d=0)) == 3


def test_a_shared_claim_keeps_its_pods_on_one_node():
    results = answer(cluster(claim("c"), a=1, b=1), [claiming_deployment("d", 4, "c")])["placements"]
    assert [each["outcome"] for each in results] == ["scheduled"] * 4
    assert len({each["node"] for each in results}) == 1


def test_admin_access_reaches_a_device_in_use_and_takes_none():
    namespace = resource("v1", "Namespace", "default", labels={"resource.kubernetes.io/admin-access": "true"})
    assert placed(cluster(namespace, *holder("h", "a"), a=1), replicas=3, adminAccess=True) == 3


@pytest.mark.parametrize(("version", "expected"), [("1.34", None), ("1.35", 174)])
def test_from_1_35_a_node_with_an_earlier_alternative_scores_higher(version, expected):
    either = first_available("gpu", request("two", 2), request("one", 1))
    result = tried(cluster(large=2, small=1), either, version=version)
    assert scores(result, "DynamicResources") == {"large": expected and 200, "small": expected}


def test_a_selector_that_fails_is_an_error_only_on_a_node_that_the_pod_could_use():
    tagged = [gpu(0, attributes={"tag": {"bool": True}})]
    objects = cluster(claim("c", where=f"{ATTRIBUTES}.tag"), plain=1, tagged=tagged)
    failed = placement(objects, claiming_pod("p", "c"))
    assert "claim default/c: selector #0: CEL runtime error: no such key: tag" in failed["message"]
    confined = claiming_pod("p", "c", nodeSelector={"kubernetes.io/hostname": "tagged"})
    assert placement(objects, confined)["node"] == "tagged"


def test_no_pod_is_preempted_for_its_device():
    objects = cluster(priority_class("high", 10), *holder("h", "a"), claim("c"), a=1)
    result = placement(objects, claiming_pod("p", "c", priorityClassName="high"))
    assert result["outcome"] == "unschedulable"
    assert result["message"].endswith("1 Preemption is not helpful for scheduling.")


def test_an_unused_claim_gives_up_devices_on_a_node_that_the_pod_cannot_use():
    objects = cluster(allocated(claim("c"), "a"), a=1, b=1)
    [result] = answer(objects, [claiming_pod("p", "c", nodeSelector={"kubernetes.io/hostname": "b"})])[
        "placements"
    ]
    assert result["node"] == "b"


@pytest.mark.parametrize("version", ["1.34", "1.36"])
def test_partitions_share_their_counters(version):
    objects = on_version(version, cluster(*partitioned("a"), a=0))
    assert placed(objects, version=version) == 1
    assert placed(objects, version=version, where=f"{ATTRIBUTES}.index > 0") == 2


@pytest.mark.parametrize(("asked", "count"), [("10Gi", 4), ("11Gi", 2), ("21Gi", 0)])
def test_a_share_is_rounded_up_to_what_the_device_allows(asked, count):
    policy = {"default": "10Gi", "validRange": {"min": "10Gi", "max": "20Gi", "step": "10Gi"}}
    shared = gpu(
        0, allowMultipleAllocations=True, capacity={"memory": {"value": "40Gi", "requestPolicy": policy}}
    )
    objects = on_version("1.36", cluster(a=[shared]))
    assert placed(objects, version="1.36", capacity={"requests": {"memory": asked}}) == count


def test_a_tainted_device_needs_a_toleration():
    objects = on_version("1.36", cluster(a=[gpu(0, taints=[{"key": "hot", "effect": "NoSchedule"}])]))
    assert placed(objects, version="1.36") == 0
    assert placed(objects, version="1.36", tolerations=[{"key": "hot", "operator": "Exists"}]) == 1


def test_a_class_provides_an_extended_resource_where_no_device_plugin_does():
    objects = [
        device_class(extendedResourceName="nvidia.com/gpu"),
        *(node("bare"), node("plugin", extra={"nvidia.com/gpu": "1"}), node("dra"), gpu_slice("dra", 2)),
    ]
    pods = [pod(f"p{index}", extra={"nvidia.com/gpu": "1"}) for index in range(4)]
    results = answer(on_version("1.36", objects), pods)["placements"]
    assert sorted(each["node"] or "" for each in results) == ["", "dra", "dra", "plugin"]


def test_a_pod_whose_devices_are_an_extended_resource_needs_its_ignored_resources_listed_too():
    nodes = [node("a"), node("b", extra={"example.com/licence": "1"}), gpu_slice("a"), gpu_slice("b")]
    objects = on_version("1.36", [device_class(extendedResourceName="nvidia.com/gpu"), *nodes])
    ignoring = profile({"NodeResourcesFit": {"ignoredResources": ["example.com/licence"]}})
    result = placement(
        objects, pod("p", extra={"nvidia.com/gpu": "1", "example.com/licence": "1"}), config=ignoring
    )
    assert feasible(result) == ["b"]
    assert result["nodes"]["a"]["reasons"] == ["cannot fit resource"]


def test_a_late_unreserve_leaves_the_claim_of_a_pod_that_was_placed_again():
    state = state_of(cluster(claim("c"), claiming_pod("p", "c"), a=1, b=1))
    writes, waiting = RecordingCluster(state), state.get(Pod, "default/p")
    with make_scheduler() as scheduler:
        first = scheduler.reserve(writes, scheduler.decide(state, waiting, within=state.nodes.named("a")))
        scheduler.unreserve(writes, first)
        scheduler.reserve(writes, scheduler.decide(state, waiting, within=state.nodes.named("b")))
        scheduler.unreserve(writes, first)
    assert [each.pool for each in state.get(ResourceClaim, "default/c").devices] == ["b"]


def test_a_search_that_kube_scheduler_could_not_finish_is_no_yes():
    either = first_available("gpu", request("many", 13), request("one", 1))
    assert "timed out trying to allocate devices" in tried(cluster(a=12), either)["message"]
    assert feasible(tried(cluster(a=12), either, version="1.36")) == ["a"]


@pytest.mark.parametrize("order", [(0, 1), (1, 0)])
def test_unreserving_the_last_pod_of_a_shared_claim_frees_its_devices(order):
    state = state_of(cluster(claim("c"), claiming_pod("p", "c"), claiming_pod("q", "c"), a=1))
    writes = RecordingCluster(state)
    with make_scheduler() as scheduler:
        pods = state.catalog.all(Pod)
        held = [scheduler.reserve(writes, scheduler.decide(state, each)) for each in pods]
        scheduler.unreserve(writes, held[order[0]])
        status = state.get(ResourceClaim, "default/c").status
        assert status.allocation
        assert [each.name for each in status.reserved_for] == [pods[order[1]].name]
        scheduler.unreserve(writes, held[order[1]])
    assert state.get(ResourceClaim, "default/c").status.allocation is None
    assert state.allocated.in_pool((DRIVER, "a")) == {}


@pytest.mark.parametrize(
    ("requests", "constraints", "expected"),
    [
        ([request(count=5)], [], "request gpu needs 5 devices of class gpu.nvidia.com: the node has 4"),
        ([request(count=2, where=f"{ATTRIBUTES}.index > 2")], [], ".index > 2 matches 1 of 4"),
        ([request(count=3)], [], "2 of the 4 that match are free; held by pod default/h"),
        (
            [request(count=2)],
            [{"matchAttribute": ROOT}],
            f"2 are free, but no choice meets matchAttribute {ROOT}",
        ),
        (
            [request(count=2), request("more")],
            [],
            "request more needs 1 device of class gpu.nvidia.com: 2 are free, but not",
        ),
    ],
)
def test_the_details_name_what_fails(requests, constraints, expected):
    own = [claim("c", *requests, constraints=constraints), claiming_pod("p", "c")]
    state = state_of(cluster(*holder("h", "a", "gpu-1", "gpu-2"), *own, a=4))
    with make_scheduler() as scheduler:
        decision = scheduler.decide(state, state.get(Pod, "default/p"))
        assert NO_DEVICES in decision.message
        [details] = decision.cycle.profile.plugins["DynamicResources"].details(decision.cycle, 0, 1)
    assert expected in details
