"""Reserving volumes. The recorded corpus holds the filter to kube-scheduler's."""

from scheduler_core.engine import make_scheduler
from scheduler_core.framework.recording import RecordingCluster
from scheduler_core.objects.storage import PersistentVolume, PersistentVolumeClaim
from tests.support.asking import admitted, answer, state_of
from tests.support.builders import ZONE, node, pod, resource


def storage_class(provisioner):
    return resource(
        "storage.k8s.io/v1",
        "StorageClass",
        "late",
        provisioner=provisioner,
        volumeBindingMode="WaitForFirstConsumer",
    )


def volume(name, size):
    spec = {"capacity": {"storage": size}, "accessModes": ["ReadWriteOnce"], "storageClassName": "late"}
    return resource("v1", "PersistentVolume", name, spec=spec | {"hostPath": {"path": "/data"}})


def claim(name):
    spec = {
        "resources": {"requests": {"storage": "1Gi"}},
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": "late",
    }
    return resource("v1", "PersistentVolumeClaim", name, "default", spec=spec)


def user(name, *claims, **spec):
    return pod(
        name,
        volumes=[{"name": each, "persistentVolumeClaim": {"claimName": each}} for each in claims],
        **spec,
    )


STATIC = [node("a"), node("b"), storage_class("kubernetes.io/no-provisioner"), claim("one"), claim("two")]


def test_two_pods_never_get_one_volume():
    result = answer([*STATIC, volume("only", "1Gi")], [user("first", "one"), user("second", "two")])
    assert [each["outcome"] for each in result["placements"]] == ["scheduled", "unschedulable"]
    assert "claim two finds no free 1Gi volume here" in result["placements"][1]["diagnosis"]["cause"]


def test_reserve_claims_the_smallest_volume_and_unreserve_gives_it_back():
    state, scheduler = state_of([*STATIC, volume("large", "9Gi"), volume("small", "2Gi")]), make_scheduler()
    before, cluster = state.catalog.all(PersistentVolume), RecordingCluster(state)
    reservation = scheduler.reserve(cluster, scheduler.decide(state, admitted(state, user("p", "one"))))
    assert [
        each.spec.claim_ref and each.spec.claim_ref.name for each in state.catalog.all(PersistentVolume)
    ] == [None, "one"]
    assert scheduler.pre_bind(cluster, reservation) == (600, "VolumeBinding")
    scheduler.unreserve(cluster, reservation)
    assert state.catalog.all(PersistentVolume) == before


def test_a_provisioned_volume_pins_the_next_pod_that_uses_its_claim():
    cluster = [node("a", zone="a"), node("b", zone="b"), storage_class("disk.example.com"), claim("one")]
    state = state_of(cluster)
    result = answer(state, [user("first", "one", nodeSelector={ZONE: "b"}), user("second", "one")])
    assert [each["node"] for each in result["placements"]] == ["b", "b"]
    assert not state.get(PersistentVolumeClaim, "default/one").bound
