"""What kube-scheduler 1.32 to 1.36 writes on pending pods is read as Stowage's own codes."""

import pytest

from scheduler_core.inspection.causes import without_preemption
from scheduler_core.inspection.pending import code_in, foreign_cause, title_of
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.scheduler_messages import kind_of_reason
from scheduler_core.plugins.dynamic_resources import DynamicResources
from tests.support.asking import state_of
from tests.support.devices import claiming_pod, device_class

NO_HELP = "preemption: 0/3 nodes are available: 3 Preemption is not helpful for scheduling."


@pytest.mark.parametrize(
    ("reasons", "code"),
    [
        ("1 Insufficient cpu, 2 cannot allocate all claims.", "NoDevices"),
        ("1 cannot allocate all claims, 2 resourceclaim not available on the node.", "DevicesElsewhere"),
        ("3 timed out trying to allocate devices.", "DeviceSearchTimedOut"),
        ("3 invalid resource pools were encountered.", "InvalidDevicePool"),
        ("request gpu/try-0: device class gpu.nvidia.com does not exist.", "DeviceClassNotFound"),
        ('could not find ResourceClaim "ml/gpu".', "DeviceClaimNotFound"),
        ('resourceclaim.resource.k8s.io "gpu" not found.', "DeviceClaimNotFound"),
        ('pod "ml/p": ResourceClaim not created yet.', "DeviceClaimNotCreated"),
        ('resourceclaim "gpu" is being deleted.', "DeviceClaimTerminating"),
        ("ResourceClaim ml/c was not created for Pod ml/p (Pod is not owner).", "DeviceClaimNotOwned"),
        ("resource claim ml/c is in the process of being allocated.", "DeviceClaimInUse"),
        ("3 node(s) had untolerated taint {nvidia.com/gpu: present}.", "UntoleratedTaint"),
        ("3 node(s) had untolerated taint(s).", "UntoleratedTaint"),
        ("3 node(s) didn't match Pod's required features.", "FeatureNotDeclared"),
        ("3 node declared features check failed - unsatisfied requirements: A.", "FeatureNotDeclared"),
    ],
)
def test_a_reason_is_known_whatever_post_filter_adds(reasons, code):
    first = f"0/3 nodes are available: {reasons}"
    for rest in ("", "still not schedulable, ", "no new claims to deallocate, "):
        assert without_preemption(f"{first} {rest}{NO_HELP}") == first
        assert code_in(f"{first} {rest}{NO_HELP}") == code
    assert title_of(code) != code


def test_each_of_the_plugins_own_messages_is_read_back_as_its_code():
    for [(code, message)], _ in DynamicResources.rejections:
        assert code_in(f"0/3 nodes are available: 3 {message}.") == code


def test_that_a_claim_was_released_is_kept():
    released = (
        "0/3 nodes are available: 3 cannot allocate all claims. deallocation of ResourceClaim completed"
    )
    assert without_preemption(f"{released}, {NO_HELP}") == released


def test_releases_that_word_one_obstacle_differently_do_not_disagree():
    assert kind_of_reason('could not find ResourceClaim "a/taint"') == kind_of_reason(
        'resourceclaim.resource.k8s.io "taint" not found'
    )
    assert kind_of_reason("request a: device class taint does not exist") != kind_of_reason("had taint")


def test_a_pod_that_kube_scheduler_holds_back_for_its_claim_has_that_cause():
    def cause(*manifests):
        state = state_of(manifests)
        return foreign_cause(state, state.get(Pod, "default/p"), "")

    assert cause(device_class(), claiming_pod("p", "absent")) == "DeviceClaimNotFound"
    assert cause(device_class(), claiming_pod("p")) == "DeviceClaimNotCreated"
    assert cause(claiming_pod("p", "absent")) == "NotTried"
