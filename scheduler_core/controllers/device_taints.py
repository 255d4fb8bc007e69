"""Stands in for the device taint eviction controller."""

from collections.abc import Iterator

from scheduler_core.cel.taint_rules import with_taint_rules
from scheduler_core.controllers import evictions, lifecycle, resource_claims
from scheduler_core.controllers.transaction import CatalogTransaction
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.cluster_version import release_of
from scheduler_core.objects.devices import (
    AllocatedDevice,
    DeviceClass,
    DeviceId,
    DeviceTaint,
    DeviceTaintRule,
    ResourceClaim,
    ResourceSlice,
)
from scheduler_core.objects.grouping import grouped
from scheduler_core.objects.pod import Pod
from scheduler_core.objects.releases import Release

_NO_EXECUTE = "NoExecute"


def evict(txn: CatalogTransaction) -> None:
    """Evicts the pods whose devices have gained a NoExecute taint. `tolerationSeconds` pass at once."""
    release = release_of(txn)
    if not (txn.base.has(ResourceClaim) and release.has("DRADeviceTaints")):
        return
    added = set(_taints(txn, release))
    added -= set(_taints(txn.base, release) if added else ())
    by_device = grouped(sorted(added, key=str))
    for claim in txn.all(ResourceClaim) if added else ():
        for result in claim.devices:
            if taint := next(
                (each for each in by_device.get(result.id, ()) if not _outlasts(result, each)), None
            ):
                _expel(txn, claim, f"its device {result.id} has the taint {taint}")


def _taints(source: Catalog | CatalogTransaction, release: Release) -> Iterator[tuple[DeviceId, DeviceTaint]]:
    rules = Catalog([*source.all(DeviceTaintRule), *source.all(DeviceClass)])
    slices = sorted(source.all(ResourceSlice), key=lambda each: each.spec.pool.generation)
    newest = {(each.spec.driver, each.spec.pool.name): each.spec.pool.generation for each in slices}
    for spec in (each.spec for each in with_taint_rules(slices, rules, release)):
        if spec.pool.generation == newest[spec.driver, spec.pool.name]:
            for device in spec.devices:
                for taint in (each for each in device.taints if each.effect == _NO_EXECUTE):
                    yield DeviceId(spec.driver, spec.pool.name, device.name), taint


def _outlasts(result: AllocatedDevice, taint: DeviceTaint) -> bool:
    """Unlike the scheduler, this controller passes over a toleration that names no effect."""
    return any(
        each.effect == _NO_EXECUTE and each.covers(taint) and each.toleration_seconds is None
        for each in result.tolerations
    )


def _expel(txn: CatalogTransaction, claim: ResourceClaim, reason: str) -> None:
    for pod in resource_claims.consumers_of(txn, claim):
        # A Job that fails takes its other pods with it.
        if txn.get(Pod, pod.key) is pod and not pod.terminating and pod.key not in txn.given_pods:
            txn.expelled.append(pod.key)
            txn.findings.warn(f"{pod.ref}: is evicted, as {reason}", "device taint")
            lifecycle.remove(txn, pod, evictions.TAINT)
