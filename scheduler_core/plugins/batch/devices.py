"""How Kueue's and Volcano's queues count the devices that pods claim."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from scheduler_core.framework.plugin import Args
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.device_claims import (
    counts_by_class,
    device_requests,
    requests_by_claim,
)
from scheduler_core.objects.devices import (
    DeviceRequest,
    ResourceClaimTemplate,
)
from scheduler_core.objects.pod import Pod
from scheduler_core.plugins.dynamic_resources.extended import backed_by_devices
from scheduler_core.state.jobs import Demand, demand_of
from scheduler_core.state.pod_info import PodInfo

VOLCANO_DEVICES = "deviceclass/"
"""With a DeviceClass's name, the key under which a Volcano queue limits its devices."""


def volcano_demand(catalog: Catalog, pods: Iterable[Pod]) -> dict[str, Demand]:
    """By claim, its devices under Volcano's names. Volcano counts a shared claim once."""
    return {
        key: Counter({VOLCANO_DEVICES + name: count for name, count in counts_by_class(requests).items()})
        for pod in pods
        for key, requests in requests_by_claim(catalog, pod).items()
    }


class DeviceClassMapping(Args):
    """An entry of `resources.deviceClassMappings` in Kueue's configuration."""

    name: str
    """The resource that ClusterQueues give quota for."""
    device_class_names: tuple[str, ...]
    sources: tuple[dict[str, Any], ...] = ()
    """With any, Kueue charges counters or capacity instead of a number of devices."""


class KueueDevices:
    """Turns claims into Kueue's resources. Without mappings it counts no claim, and refuses none."""

    def __init__(self, catalog: Catalog, mappings: Sequence[DeviceClassMapping]) -> None:
        self._catalog = catalog
        self.by_class = {name: each for each in mappings for name in each.device_class_names}

    def demand_of(self, pods: Sequence[Pod]) -> Demand:
        demand = demand_of(pods)
        for pod in pods if self.by_class else ():
            charged = (each for each in device_requests(self._catalog, pod) if not _is_admin(each))
            for name, count in counts_by_class(charged).items():
                if (mapping := self.by_class.get(name)) and not mapping.sources:
                    demand[mapping.name] += count
            for resource, name in backed_by_devices(self._catalog, pod).items():
                if mapping := self.by_class.get(name):
                    amount = PodInfo(pod).shape.requests[resource]
                    demand[resource] -= amount
                    demand[mapping.name] += amount
        return +demand

    def objection(self, pods: Sequence[Pod]) -> str:
        """Why Kueue would never admit these pods."""
        found = (each for pod in pods for each in self._objections(pod)) if self.by_class else iter(())
        return next(found, "")

    def _objections(self, pod: Pod) -> Iterator[str]:
        for entry in pod.spec.resource_claims:
            template = f"{pod.namespace}/{entry.resource_claim_template_name}"
            if entry.resource_claim_name:
                yield f"Kueue admits no pod that names a ResourceClaim, as {pod.key} does; use a template"
            elif entry.resource_claim_template_name and not self._catalog.get(
                ResourceClaimTemplate, template
            ):
                yield f"ResourceClaimTemplate {template} does not exist"
        for request in (each for each in device_requests(self._catalog, pod) if not _is_admin(each)):
            if request.exactly is None:
                yield f"Kueue does not admit firstAvailable, which the device request {request.name} has"
            elif request.exactly.takes_all:
                yield f"Kueue does not admit allocationMode All, which the device request {request.name} has"
            elif (name := request.exactly.device_class_name) not in self.by_class:
                yield f"DeviceClass {name} is not in Kueue's deviceClassMappings"
        for resource, name in backed_by_devices(self._catalog, pod).items():
            if (mapping := self.by_class.get(name)) and mapping.sources:
                yield f"Kueue does not admit {resource}, as the mapping of its DeviceClass {name} has sources"


def _is_admin(request: DeviceRequest) -> bool:
    return request.exactly is not None and request.exactly.admin_access
