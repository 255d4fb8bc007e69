"""A stored sandbox makes, allocates and releases claims."""

from scheduler_core.objects.devices import ResourceClaim
from scheduler_core.store import warm
from tests.support.builders import node
from tests.support.devices import claim_template, claiming_pod, device_class, gpu_slice


def test_a_pod_gets_its_device_once_its_template_has_come_and_the_holder_has_finished(box, drain, later):
    box.apply(node("a"), device_class(), gpu_slice("a"), claiming_pod("first"), claiming_pod("second"))
    drain()
    assert box.nodes() == {"first": "", "second": ""}
    box.apply(claim_template())
    later(15)
    assert box.nodes() == {"first": "a", "second": ""}
    box.finish("default/first")
    later(30)
    [claim] = warm.catalog(box.cluster).all(ResourceClaim)
    assert [each.name for each in claim.status.reserved_for] == ["second"]
    box.check()
