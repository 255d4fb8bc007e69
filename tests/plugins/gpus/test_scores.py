import numpy as np
import pytest

from scheduler_core.inspection.gpus import GpuHolder, gpu_usage
from scheduler_core.objects.errors import InputError
from scheduler_core.plugins.gpus.packing import normalize_with_one_winner
from tests.plugins.gpus.builders import gpu_node, gpu_pod, only, places
from tests.support.asking import answer, placement, scores, state_of
from tests.support.builders import node, pod

PACKING = only("GPUPacking")


def waiting(count, size, **spec):
    return [gpu_pod(f"waiting-{size}-{n}", size, **spec) for n in range(count)]


@pytest.mark.parametrize(
    ("size", "args", "small"),
    [(0.5, {}, True), ("500", {}, True), (0.6, {}, False), (1, {}, False), (1, {"threshold": 1}, True)],
)
def test_fragmentation_sends_small_requests_to_full_nodes_and_large_ones_to_free_nodes(size, args, small):
    cluster = [gpu_node(name, 4, mib=1000) for name in ("full", "used", "free")]
    cluster += [gpu_pod("a", 2, "full"), gpu_pod("b", 0.5, "used")]
    result = placement(cluster, gpu_pod("p", size), config=only("GPUFragmentation", **args))
    expected = {"full": 100, "used": 25, "free": 0} if small else {"full": 0, "used": 75, "free": 100}
    assert scores(result, "GPUFragmentation") == expected


def test_a_negative_threshold_is_refused():
    with pytest.raises(InputError, match="threshold"):
        answer([], [], only("GPUFragmentation", threshold=-1))


def test_a_near_miss_does_not_tie_with_the_best():
    assert normalize_with_one_winner(np.array([-(10**12), -1, 0, 0])).tolist() == [0, 99, 100, 100]


@pytest.mark.parametrize(("typical", "device"), [(0.5, 1), (0.35, 0)])
def test_packing_picks_the_device_that_leaves_room_for_the_typical_request(typical, device):
    cluster = [gpu_node("n"), gpu_pod("a", 0.45, "n", 0), gpu_pod("b", 0.25, "n", 1), *waiting(20, typical)]
    assert placement(cluster, gpu_pod("p", 0.2), config=PACKING)["devices"] == [device]


@pytest.mark.parametrize(("typical", "chosen"), [("500", "b"), ("350", "a")])
def test_packing_learns_from_the_queue_of_the_question(typical, chosen):
    cluster = [gpu_node(name, 1, mib=1000) for name in "ab"] + [
        gpu_pod("x", 0.45, "a"),
        gpu_pod("y", 0.25, "b"),
    ]
    assert places(answer(cluster, [gpu_pod("p", 0.2), *waiting(20, typical)], PACKING))[0] == (chosen, [0])


@pytest.mark.parametrize(("resource", "unit"), [("cpu", ""), ("memory", "Gi")])
def test_packing_keeps_a_pod_without_gpus_from_stranding_them(resource, unit):
    cluster = [gpu_node("tight", **{resource: f"16{unit}"}), gpu_node("roomy", **{resource: f"32{unit}"})]
    cluster += waiting(5, 1, **{resource: f"8{unit}"})
    result = placement(cluster, pod("p", **{resource: f"12{unit}"}), config=PACKING)
    assert scores(result, "GPUPacking") == {"tight": 0, "roomy": 100}


def test_packing_keeps_devices_together_for_requests_of_several():
    cluster = [gpu_node("four", 4), gpu_node("five", 5), *waiting(5, 4)]
    assert placement(cluster, gpu_pod("p", 1), config=PACKING)["node"] == "five"


def test_equal_nodes_get_equal_scores_in_a_large_cluster():
    cluster = [*(gpu_node(f"n{n:02}") for n in range(70)), gpu_pod("a", 0.5, "n07"), gpu_pod("b", 0.5, "n66")]
    found = scores(placement(cluster, gpu_pod("p", 0.5), config=PACKING), "GPUPacking")
    assert {name: score for name, score in found.items() if score} == {"n07": 100, "n66": 100}


@pytest.mark.parametrize("plugin", ["GPUPacking", "GPUFragmentation"])
def test_a_cluster_without_gpus_is_scored_evenly(plugin):
    assert scores(placement([node("a"), node("b")], pod("p"), config=only(plugin)), plugin) == {
        "a": 100,
        "b": 100,
    }


def test_usage_lists_devices_with_their_holders():
    usage = gpu_usage(state_of([node("plain"), gpu_node("n", mib=1000), gpu_pod("a", "250", "n", 1)]))
    [found] = usage.nodes
    assert (usage.capacity, usage.allocated, found.memory_mib) == (2, 0.25, 1000)
    assert [device.holders for device in found.devices] == [[], [GpuHolder("default/a", 0.25, True)]]


@pytest.mark.parametrize(("running", "unusable", "fragmentation"), [(0.6, 0.8, 1), (0.5, 0, 0), (1, 0, 0)])
def test_fragmentation_is_the_part_of_the_free_capacity_that_no_request_fits(
    running, unusable, fragmentation
):
    state = state_of([gpu_node("n"), gpu_pod("a", running, "n", 0), gpu_pod("b", running, "n", 1)])
    assert (gpu_usage(state).unusable, gpu_usage(state).fragmentation) == (unusable, fragmentation)


def test_usage_of_a_cluster_without_nodes_is_empty():
    usage = gpu_usage(state_of([]))
    assert (usage.capacity, usage.fragmentation, usage.nodes) == (0, 0, [])
