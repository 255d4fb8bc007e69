"""The devices with a NoExecute taint, and the claims whose pods that evicts."""

from collections.abc import Iterator, Mapping, Sequence

from scheduler_core.cel.taint_rules import with_taint_rules
from scheduler_core.controllers.transaction import CatalogTransaction
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.cluster_version import release_of
from scheduler_core.objects.device_pools import devices_in, newest_pools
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

_NO_EXECUTE = "NoExecute"

TaintsByDevice = Mapping[DeviceId, Sequence[DeviceTaint]]


def no_execute_taints(source: Catalog | CatalogTransaction) -> Iterator[tuple[DeviceId, DeviceTaint]]:
    rules = Catalog([*source.all(DeviceTaintRule), *source.all(DeviceClass)])
    slices = [each for pool in newest_pools(source.all(ResourceSlice)) for each in pool]
    for name, device in devices_in(with_taint_rules(slices, rules, release_of(source))):
        yield from ((name, each) for each in device.taints if each.effect == _NO_EXECUTE)


def evicting_devices(catalog: Catalog) -> TaintsByDevice:
    """It is cheap to call."""
    if not (catalog.has(ResourceSlice) and (release := release_of(catalog)).has("DRADeviceTaints")):
        return {}
    kinds = (ResourceSlice, DeviceClass, DeviceTaintRule)
    return catalog.derived(("evicting devices", release), kinds, lambda: grouped(no_execute_taints(catalog)))


def eviction_reason(claim: ResourceClaim, taints: TaintsByDevice) -> str:
    """Why the claim's pods are evicted, as a clause. `tolerationSeconds` pass at once."""
    for result in claim.devices:
        for taint in (each for each in taints.get(result.id, ()) if not _tolerates_for_ever(result, each)):
            return f"its device {result.id} has the taint {taint}"
    return ""


def _tolerates_for_ever(result: AllocatedDevice, taint: DeviceTaint) -> bool:
    """Unlike the scheduler, the eviction controller passes over a toleration that names no effect."""
    return any(
        each.effect == _NO_EXECUTE and each.covers(taint) and each.toleration_seconds is None
        for each in result.tolerations
    )
