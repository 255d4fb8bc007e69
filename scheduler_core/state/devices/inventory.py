"""The pools of devices that a cluster's ResourceSlices describe."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple

from scheduler_core.cel.taint_rules import with_taint_rules
from scheduler_core.objects.catalog import Catalog
from scheduler_core.objects.cluster_version import release_of
from scheduler_core.objects.device_pools import newest_generation
from scheduler_core.objects.devices import (
    Device,
    DeviceClass,
    DeviceId,
    DeviceTaintRule,
    ResourceSlice,
    ResourceSliceSpec,
)
from scheduler_core.objects.grouping import grouped
from scheduler_core.objects.node import Node
from scheduler_core.objects.releases import Release
from scheduler_core.state.devices.allocated import PoolId


class OfferedDevice(NamedTuple):
    """A device, with the slice that offers it. Its taints include those of DeviceTaintRules."""

    id: DeviceId
    device: Device
    slice: ResourceSlice

    @property
    def reach(self) -> Device | ResourceSliceSpec:
        """Whichever of the two has the `node_name`, `node_selector` or `all_nodes` that holds for it."""
        return self.device if self.slice.spec.per_device_node_selection else self.slice.spec


def reaches(reach: Device | ResourceSliceSpec, node: Node) -> bool:
    if reach.node_name or reach.node_selector is None:
        return reach.all_nodes or reach.node_name == node.name
    return reach.node_selector.matches(node.name, node.metadata.labels)


@dataclass(frozen=True, eq=False)
class DevicePool:
    """The newest generation of a pool, either whole or as one node sees it."""

    id: PoolId
    slices: tuple[ResourceSlice, ...]
    """In order of name."""
    others: tuple[ResourceSlice, ...] = ()
    """Its slices that the node does not reach. They matter for the counters that they hold or draw on."""

    def __str__(self) -> str:
        return "/".join(self.id)

    @property
    def complete(self) -> bool:
        """False while its driver is still publishing it."""
        return len(self.slices) + len(self.others) == self.slices[0].spec.pool.resource_slice_count

    @property
    def devices(self) -> list[OfferedDevice]:
        return offered_by(self.slices)

    def flaw(self) -> str:
        """Why the pool is invalid, if it is."""
        specs = [each.spec for each in (*self.slices, *self.others)]
        names = Counter(device.name for each in self.slices for device in each.spec.devices)
        if repeated := [name for name, count in names.items() if count > 1]:
            return f"duplicate device name {repeated[0]}"
        known = {
            (each.name, name) for spec in specs for each in spec.shared_counters for name in each.counters
        }
        uses = (use for spec in specs for device in spec.devices for use in device.consumes_counters)
        missing = sorted({(use.counter_set, name) for use in uses for name in use.counters} - known)
        return f"counter {missing[0][1]} not found in counter set {missing[0][0]}" if missing else ""


def offered_by(slices: Iterable[ResourceSlice]) -> list[OfferedDevice]:
    return [
        OfferedDevice(DeviceId(each.spec.driver, each.spec.pool.name, device.name), device, each)
        for each in slices
        for device in each.spec.devices
    ]


class DeviceInventory:
    """All of a cluster's slices, arranged to find a node's pools."""

    def __init__(self, slices: Sequence[ResourceSlice], release: Release) -> None:
        self.release = release
        if not release.has("DRAPartitionableDevices"):
            slices = [each for each in slices if not each.spec.per_device_node_selection]
        self._by_pool = grouped((_pool_id(each), each) for each in slices)
        self._by_node = grouped((name, each) for each in slices for name in _named_nodes(each))
        self._on_network = [each for each in slices if not _named_nodes(each)]

    @property
    def pools(self) -> list[DevicePool]:
        return [DevicePool(name, _newest(slices)) for name, slices in sorted(self._by_pool.items())]

    def pools_at(self, node: Node) -> list[DevicePool]:
        """The pools that a node reaches, in the order in which they are searched."""
        remote = (each for each in self._on_network if _slice_reaches(each.spec, node))
        reached = grouped((_pool_id(each), each) for each in chain(self._by_node.get(node.name, ()), remote))
        pools = [pool for name in sorted(reached) if (pool := self._seen_from_node(name, reached[name]))]
        return sorted(pools, key=_needs_binding) if len(pools) > 1 else pools

    def _seen_from_node(self, name: PoolId, reached: list[ResourceSlice]) -> DevicePool | None:
        pool = DevicePool(name, _newest(reached))
        if pool.complete or not self.release.has("DRAWholePools"):
            return pool
        whole = _newest(self._by_pool[name])
        if whole[0].spec.pool.generation > pool.slices[0].spec.pool.generation:
            return None
        own = {each.name for each in pool.slices}
        return DevicePool(name, pool.slices, tuple(each for each in whole if each.name not in own))


def inventory(catalog: Catalog, release: Release | None = None) -> DeviceInventory:
    """The same object for as long as no slice, class or taint rule changes."""
    followed = release or release_of(catalog)

    def build() -> DeviceInventory:
        return DeviceInventory(with_taint_rules(catalog.all(ResourceSlice), catalog, followed), followed)

    return catalog.derived(("devices", followed), (ResourceSlice, DeviceClass, DeviceTaintRule), build)


def _pool_id(one: ResourceSlice) -> PoolId:
    return one.spec.driver, one.spec.pool.name


def _newest(slices: list[ResourceSlice]) -> tuple[ResourceSlice, ...]:
    return tuple(sorted(newest_generation(slices), key=lambda each: each.name) if len(slices) > 1 else slices)


def _named_nodes(one: ResourceSlice) -> Iterable[str]:
    """The nodes of a slice that reaches nodes only by name. Otherwise none."""
    spec = one.spec
    names = {each.node_name for each in spec.devices} if spec.per_device_node_selection else {spec.node_name}
    return () if "" in names else names


def _slice_reaches(spec: ResourceSliceSpec, node: Node) -> bool:
    if spec.per_device_node_selection:
        return any(reaches(each, node) for each in spec.devices)
    return reaches(spec, node)


def _needs_binding(pool: DevicePool) -> bool:
    return any(device.binding_conditions for each in pool.slices for device in each.spec.devices)
