"""The devices of a node and the claims of a pod, as text."""

from collections.abc import Iterator, Sequence

from api.cli.describe.common import field_lines
from api.cli.text import columns, left_out
from scheduler_core.inspection.claims import PodClaim, RequestSummary
from scheduler_core.inspection.device_entries import DeviceEntry, HoldingClaim
from scheduler_core.planning.question import some

_DEVICES_SHOWN = 64


def device_lines(devices: Sequence[DeviceEntry]) -> Iterator[str]:
    if devices:
        yield from columns(
            ("DEVICE", "MODEL", "STATE", "HELD BY, OR WHY"), map(_row, devices[:_DEVICES_SHOWN])
        )
        yield from left_out(len(devices) - _DEVICES_SHOWN, "device")


def _row(device: DeviceEntry) -> tuple[str, ...]:
    notes = (some(list(map(_holder, device.holders))), device.reason, *device.taints)
    name = device.name if device.pool == device.node else f"{device.pool}/{device.name}"
    return name, device.model or device.driver, device.state, "; ".join(filter(None, notes)) or "-"


def _holder(holder: HoldingClaim) -> str:
    notes = [f"{name}={amount}" for name, amount in holder.consumed.items()]
    note = ", ".join(notes + ["admin access"] * holder.admin_access)
    return (some(holder.pods) or f"claim {holder.claim}") + f" ({note})" * bool(note)


def claim_lines(pod: str, entries: Sequence[PodClaim]) -> Iterator[str]:
    for entry in entries:
        name = entry.name or "Extended resources"
        if (claim := entry.claim) is None:
            yield f"{name}: {entry.absence}"
            continue
        source = f", from the template {entry.template}," if entry.template else ""
        yield f"{name}: {claim.key}{source} is {claim.state}{' and terminating' * claim.terminating}."
        fields = {
            "Requests": [line for each in claim.requests for line in _request_lines(each)],
            "Constraints": claim.constraints,
            "Devices": list(map(str, claim.devices)),
            "Shared With": [some([each for each in claim.pods if each != pod])],
        }
        yield from (f"  {line}" for line in field_lines(fields))


def _request_lines(request: RequestSummary) -> list[str]:
    return [str(request), *(f"  {line}" for each in request.selectors for line in each.splitlines())]
