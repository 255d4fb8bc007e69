"""A sandbox's scheduling and binding workers, for pods that claim devices."""

from scheduler_core.objects.devices import ResourceClaim
from scheduler_core.store import warm
from tests.support.builders import node
from tests.support.devices import claim, claiming_pod, device_class, gpu, gpu_slice, holder

ONE_GPU = (node("n1"), device_class(), gpu_slice("n1"), claim("first"), claim("second"))


def holders(box):
    held = warm.catalog(box.cluster).all(ResourceClaim)
    return {each.name: [one.name for one in each.status.reserved_for] for each in held if each.devices}


def test_a_shared_claim_is_freed_for_a_waiting_pod_when_its_pods_lose_their_reservations(box, moody, later):
    sharing = [claiming_pod(name, "first", labels={"pre-bind": "wait"}) for name in "ab"]
    box.apply(*ONE_GPU, *sharing, claiming_pod("c", "second"))
    later(0)
    assert holders(box) == {"first": ["a", "b"]}
    later(30)
    assert (holders(box), box.states()["c"]) == ({"second": ["c"]}, "bound")


def test_a_cycle_is_planned_again_if_its_device_was_taken_meanwhile(box, moody, drain):
    box.apply(*ONE_GPU, claiming_pod("a", "first"))
    moody.interruptions["pre-filter"] = lambda: box.apply(holder("squatter", "n1")[0])
    drain()
    assert (list(holders(box)), box.states()["a"]) == (["squatter"], "unschedulable")


def test_a_sandbox_stands_in_for_the_driver_that_attaches_a_device(box, drain):
    slow = gpu(0, bindingConditions=["Attached"], bindingFailureConditions=["Broken"])
    box.apply(node("n1"), device_class(), gpu_slice("n1", [slow]), claim("first"), claiming_pod("a", "first"))
    drain()
    assert box.states() == {"a": "bound"}
