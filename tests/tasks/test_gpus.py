import random

from scheduler_core.objects.gpus import recorded_devices
from scheduler_core.objects.pod import Pod
from scheduler_core.store import warm
from tasks import clusters
from tasks.scheduling import driver
from tests.plugins.gpus.builders import gpu_node, gpu_pod, holders, only
from tests.support.asking import answer
from tests.support.builders import priority_class


def state(box):
    return warm.snapshot(box.cluster).state


def test_packing_gives_pods_the_devices_that_whatif_does(box, drain, monkeypatch):
    monkeypatch.setattr(driver, "BATCH_PODS", 7)
    dice = random.Random(1)
    cluster = [*(gpu_node(f"n{n}", 4, mib=16000, cpu="24") for n in range(5)), gpu_pod("old", 0.4, "n1")]
    sizes = [0, 0.2, 0.3, 0.45, 0.6, "4000", 1]
    pods = [gpu_pod(f"p{n}", dice.choice(sizes), cpu=str(dice.randint(1, 4))) for n in range(30)]
    clusters.set_config(box.cluster, only("GPUPacking"))
    box.apply(*cluster)
    expected = answer(state(box), pods, only("GPUPacking"), seed=box.cluster.seed)["placements"]
    box.apply(*pods)
    drain()
    placed = [state(box).get(Pod, each["pod"]) for each in expected]
    assert [(pod.spec.node_name, list(recorded_devices(pod))) for pod in placed] == [
        (each["node"], each.get("devices", [])) for each in expected
    ]
    assert set(box.states().values()) == {"bound"}


def test_a_share_waits_until_a_device_has_room(box, later):
    box.apply(gpu_node("n", 1), gpu_pod("a", 0.6), gpu_pod("b", 0.6))
    later(0)
    assert box.states() == {"a": "bound", "b": "unschedulable"}
    box.delete("Pod", "default/a")
    later(40)
    assert holders(state(box)) == [["b"]]


def test_a_preemptor_gets_the_device_of_its_victim(box, later):
    box.apply(priority_class("high", 9), gpu_node("n"), gpu_pod("top", 0.6, "n", priorityClassName="high"))
    box.apply(gpu_pod("low", 0.5, "n"), gpu_pod("p", 1, priorityClassName="high"))
    later(0)
    box.apply(gpu_pod("small", 0.45))
    later(0)
    later(40)
    assert (holders(state(box)), box.states()["small"]) == ([["top"], ["p"]], "unschedulable")


def test_applying_a_manifest_again_leaves_the_pod_on_its_device(box, drain):
    box.apply(gpu_node("n"), gpu_pod("a", 0.6), gpu_pod("b", 0.7))
    drain()
    box.apply(gpu_pod("a", 0.6), gpu_pod("b", 0.7))
    assert holders(state(box)) == [["a"], ["b"]]


def test_a_placed_pod_whose_share_grows_is_scheduled_anew(box, drain):
    box.apply(gpu_node("n"), gpu_pod("a", 0.5), gpu_pod("b", 0.5))
    drain()
    box.apply(gpu_pod("a", 0.9))
    assert box.states()["a"] == "active"
    drain()
    assert holders(state(box)) == [["b"], ["a"]]
