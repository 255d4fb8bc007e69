"""Stands in for the drivers that prepare a device, such as by attaching it, before its pod is bound."""

from msgspec.structs import replace

from scheduler_core.objects.devices import DeviceStatus, ResourceClaim
from scheduler_core.objects.meta import Condition


def prepared(claim: ResourceClaim) -> ResourceClaim:
    """The claim with every binding condition met, unless its manifest reports a failure."""
    if not claim.awaits_binding() or claim.binding_failure():
        return claim
    wanted = {each.id: each.binding_conditions for each in claim.devices if each.binding_conditions}
    reports = (
        DeviceStatus(*device, tuple(Condition(each, "True") for each in conditions))
        for device, conditions in wanted.items()
    )
    return replace(claim, status=replace(claim.status, devices=tuple(reports)))
