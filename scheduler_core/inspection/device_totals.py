"""How many devices are in each state, by class and by model."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Annotated

import numpy as np
from msgspec import Meta, Struct

from scheduler_core.inspection.claims import all_claims
from scheduler_core.inspection.device_entries import DEVICE_STATES, DeviceEntry
from scheduler_core.inspection.devices import device_index
from scheduler_core.inspection.load import ResourceLoad, loads, node_loads, offered_resources
from scheduler_core.objects.device_claims import CLASS_RESOURCE_PREFIX
from scheduler_core.objects.devices import DeviceClass, expressions_of
from scheduler_core.objects.grouping import grouped
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Column


class DeviceCounts(Struct):
    """A number of devices, and how many of them are in each state. A partition counts as a device."""

    total: int
    allocated: int
    shared: int
    blocked: int
    tainted: int
    unavailable: int
    free: int

    @classmethod
    def of(cls, devices: Sequence[DeviceEntry]) -> "DeviceCounts":
        counts = Counter(each.state for each in devices)
        return cls(len(devices), **{state: counts[state] for state in DEVICE_STATES})

    @property
    def in_use(self) -> int:
        return self.allocated + self.shared

    @property
    def closed(self) -> int:
        """Neither in use nor free."""
        return self.total - self.in_use - self.free


class ClassTotals(Struct):
    """A DeviceClass, and the devices that it selects. A device may be in several classes."""

    name: str
    selectors: list[str]
    extended_resource: str
    counts: DeviceCounts
    waiting_claims: int
    problem: Annotated[str, Meta(description="Empty, or how one of its selectors fails.")]


class ModelTotals(Struct):
    """The devices of one model."""

    driver: str
    model: Annotated[str, Meta(description="Empty if the driver does not say.")]
    nodes: Annotated[int, Meta(description="How many nodes have one.")]
    counts: DeviceCounts


def class_totals(state: ClusterState) -> list[ClassTotals]:
    """By name."""
    index, claims = device_index(state), all_claims(state.catalog).values()
    waiting = Counter(name for each in claims if each.state == "waiting" for name in each.classes)
    return [
        ClassTotals(
            each.name,
            expressions_of(each.spec.selectors),
            each.spec.extended_resource_name,
            DeviceCounts.of(index.by_class.get(each.name, [])),
            waiting[each.name],
            index.class_problems.get(each.name, ""),
        )
        for each in state.catalog.all(DeviceClass)
    ]


def model_totals(devices: Iterable[DeviceEntry]) -> list[ModelTotals]:
    """By driver and model."""
    groups = grouped(((each.driver, each.model), each) for each in devices)
    return [
        ModelTotals(*key, len({each.node for each in group if each.node}), DeviceCounts.of(group))
        for key, group in sorted(groups.items())
    ]


class DeviceColumn:
    """One of `device_resources`, by node and by pod. Devices on the network are left out."""

    def __init__(self, state: ClusterState, resource: str) -> None:
        devices = device_index(state).by_class[resource.removeprefix(CLASS_RESOURCE_PREFIX)]
        used = [each for each in devices if each.node and each.in_use]
        totals, taken = (Counter(each.node for each in group) for group in (devices, used))
        self.allocatable = [totals[name] for name in state.nodes.names]
        self.requested = [taken[name] for name in state.nodes.names]
        self.by_pod: dict[str, float] = {}
        """Pods that use one device have equal parts of it."""
        for device in used:
            pods = {pod for each in device.holders if not each.admin_access for pod in each.pods}
            for pod in pods:
                self.by_pod[pod] = self.by_pod.get(pod, 0) + 1 / len(pods)

    @property
    def shares(self) -> Column:
        return np.divide(self.requested, np.maximum(self.allocatable, 1))


def device_resources(state: ClusterState) -> list[str]:
    """The classes that some node has devices of, by the names under which a container can request them."""
    classes = device_index(state).by_class.items()
    return [CLASS_RESOURCE_PREFIX + name for name, devices in classes if any(each.node for each in devices)]


def device_loads(state: ClusterState) -> list[ResourceLoad]:
    """Each class that has devices, as a resource of the whole cluster."""
    return list(_class_loads(device_index(state).by_class))


def cluster_loads_with_devices(state: ClusterState) -> list[ResourceLoad]:
    """Of every resource, and then of every class that has devices."""
    return [*loads(state, offered_resources(state)), *device_loads(state)]


def node_loads_with_devices(state: ClusterState, node: str) -> list[ResourceLoad]:
    return [*node_loads(state, node), *_class_loads(device_index(state).classes_on(node))]


def _class_loads(by_class: Mapping[str, list[DeviceEntry]]) -> Iterator[ResourceLoad]:
    """A device that is in use counts as requested."""
    for name, devices in by_class.items():
        counts, free = (
            DeviceCounts.of(devices),
            Counter(each.node for each in devices if each.state == "free"),
        )
        largest = max(free.values(), default=0)
        yield ResourceLoad(CLASS_RESOURCE_PREFIX + name, counts.total, counts.in_use, counts.free, largest)
