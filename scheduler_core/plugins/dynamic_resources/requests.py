"""The requests of the claims that a pod needs allocated, ready to be tried on any node."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import json

from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.devices import (
    DeviceClass,
    DeviceConstraint,
    ExactRequest,
    ResourceClaim,
    expressions_of,
)
from scheduler_core.objects.releases import Release
from scheduler_core.plugins.dynamic_resources.capacity import consumption
from scheduler_core.state.devices.node_devices import NodeDevices, as_set


class Eligibility(NamedTuple):
    """Which of a node's devices could serve a request, whoever holds them."""

    selected: int
    """Those that the selectors match, that the node reaches, and that have the capacity."""
    failing: int
    """Those for which a selector ends in an error."""
    tainted: int
    """Those with a taint that the request does not tolerate, and partitions where their gate is off."""


class Alternative:
    """One way to meet a request: its `exactly`, or an entry of its `firstAvailable`."""

    def __init__(
        self, claim: int, name: str, spec: ExactRequest, class_selectors: list[str], constraints: list[int]
    ) -> None:
        self.claim, self.name, self.spec = claim, name, spec
        self.class_selectors = class_selectors
        self.selectors = [*class_selectors, *expressions_of(spec.selectors)]
        self.constraints = constraints
        """The numbers of the constraints that bind its devices."""
        self.takes_all = spec.takes_all
        self.request = name.partition("/")[0]
        self.key = json.encode((self.selectors, spec.tolerations, spec.capacity))
        """Equal for alternatives with the same eligibility."""

    def eligibility(self, node: NodeDevices) -> Eligibility:
        known = node.memo.find(self.key)
        return node.memo.get(self.key, lambda: self._eligibility(node)) if known is None else known

    def _eligibility(self, node: NodeDevices) -> Eligibility:
        selected, failing = node.selected(self.selectors)
        has, tainted = node.release.has, 0
        if node.conditional and not has("DRADeviceBindingConditions"):
            selected, failing = selected & ~node.conditional, failing & ~node.conditional
        if self.spec.capacity.requests and has("DRAConsumableCapacity"):
            selected &= as_set(
                consumption(self.spec.capacity, each.device) is not None for each in node.devices
            )
        if node.tainted and has("DRADeviceTaints"):
            tainted = as_set(each.device.untolerated(self.spec.tolerations) for each in node.devices)
        if not has("DRAPartitionableDevices"):
            tainted |= node.partitions
        return Eligibility(selected & node.in_reach, failing, tainted & selected)


class DeviceRequests:
    """All requests and constraints of some claims, in order. Every class that they name must exist."""

    def __init__(self, claims: Sequence[ResourceClaim], catalog: Catalog, release: Release) -> None:
        self.claims, self.release = claims, release
        self.signature = json.encode([claim.spec for claim in claims])
        """Equal for claims that get the same devices, as long as no class changes."""
        self.constraints: list[DeviceConstraint] = []
        self.requests: list[list[Alternative]] = []
        for number, claim in enumerate(claims):
            own = list(enumerate(claim.spec.devices.constraints, len(self.constraints)))
            self.constraints += claim.spec.devices.constraints
            for request in claim.spec.devices.requests:
                self.requests.append([])
                for name, spec in request.alternatives:
                    device_class = catalog.get(DeviceClass, spec.device_class_name) or DeviceClass()
                    binding = [
                        index
                        for index, each in own
                        if not each.requests or {name, request.name} & {*each.requests}
                    ]
                    selectors = expressions_of(device_class.spec.selectors)
                    self.requests[-1].append(Alternative(number, name, spec, selectors, binding))
        self.alternatives = [each for request in self.requests for each in request]
