"""The devices of Dynamic Resource Allocation, each in the state in which the scheduler finds it."""

from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from operator import attrgetter
from typing import NamedTuple

from msgspec.structs import replace

from scheduler_core.cel import SelectorError, compile_selector
from scheduler_core.inspection.device_entries import CapacityUse, DeviceEntry, DeviceState, HoldingClaim
from scheduler_core.inspection.given_devices import model_of
from scheduler_core.objects.bulk import collector_paused
from scheduler_core.objects.caching import cached_property
from scheduler_core.objects.cluster_version import release_of
from scheduler_core.objects.devices import (
    Device,
    DeviceAttribute,
    DeviceClass,
    ResourceClaim,
    ResourceSlice,
    expressions_of,
)
from scheduler_core.objects.grouping import grouped
from scheduler_core.objects.meta import ObjectMeta
from scheduler_core.objects.node import Node
from scheduler_core.objects.quantity import exact_quantity, milli
from scheduler_core.objects.releases import Release
from scheduler_core.state import ClusterState
from scheduler_core.state.devices import DeviceHolder, DevicePool, NodeDevices, OfferedDevice, inventory
from scheduler_core.state.devices.inventory import reaches
from scheduler_core.state.devices.node_devices import node_devices, positions

ClassSelectors = tuple[tuple[str, tuple[str, ...]], ...]
"""Each class's name, with its expressions."""

_ANY_NODE = Node(metadata=ObjectMeta(name=""))
"""A whole pool is looked at, so it does not matter which node sees it."""
_BLOCKERS_NAMED = 3


class IdlePool(NamedTuple):
    """A pool's devices as they are while nothing is allocated."""

    entries: list[DeviceEntry]
    on_network: dict[str, OfferedDevice]
    class_problems: dict[str, str]


class DeviceIndex:
    """A cluster's devices. Lists are in order of driver, pool and name."""

    def __init__(self, state: ClusterState) -> None:
        catalog, release = state.catalog, release_of(state.catalog)
        classes = tuple(
            (each.name, tuple(expressions_of(each.spec.selectors))) for each in catalog.all(DeviceClass)
        )
        self.all: list[DeviceEntry] = []
        self.class_problems: dict[str, str] = {}
        self._on_network: dict[str, OfferedDevice] = {}
        for pool in inventory(catalog, release).pools:
            offer = node_devices([pool], release, _ANY_NODE)
            idle = offer.memo.get(("entries", classes), partial(_idle_pool, pool, classes, release))
            self.all += _with_usage(state, offer, idle.entries)
            self._on_network |= idle.on_network
            self.class_problems = idle.class_problems | self.class_problems

    @cached_property
    def by_id(self) -> dict[str, DeviceEntry]:
        return {each.id: each for each in self.all}

    @cached_property
    def by_node(self) -> dict[str | None, list[DeviceEntry]]:
        """Those on the network are under None."""
        return grouped((each.node, each) for each in self.all)

    @cached_property
    def by_class(self) -> dict[str, list[DeviceEntry]]:
        return _by_class(self.all)

    def classes_on(self, node: str) -> dict[str, list[DeviceEntry]]:
        return _by_class(self.by_node.get(node, ()))

    def reachable_from(self, node: Node) -> list[DeviceEntry]:
        """The devices on the network that a node can use."""
        return [each for each in self.by_node.get(None, ()) if reaches(self._on_network[each.id].reach, node)]

    def usable_on(self, node: Node) -> list[DeviceEntry]:
        """The node's own devices, and then those that it reaches."""
        return [*self.by_node.get(node.name, ()), *self.reachable_from(node)]


def device_index(state: ClusterState) -> DeviceIndex:
    catalog = state.catalog
    # One entry holds the index, whatever else it depends on, so that old ones are let go.
    kept: dict[object, DeviceIndex] = catalog.derived("device index", (ResourceSlice, ResourceClaim), dict)
    key = inventory(catalog), tuple(state.nodes.names) if catalog.has(ResourceSlice) else ()
    if (index := kept.get(key)) is None:
        kept.clear()
        with collector_paused():
            index = kept[key] = DeviceIndex(state)
    return index


def _by_class(devices: Iterable[DeviceEntry]) -> dict[str, list[DeviceEntry]]:
    return dict(sorted(grouped((name, each) for each in devices for name in each.classes).items()))


def _idle_pool(pool: DevicePool, classes: ClassSelectors, release: Release) -> IdlePool:
    # An invalid pool may have one name twice.
    offered = {str(each.id): each for each in pool.devices}
    problems: dict[str, str] = {}
    is_usable, trouble = _pool_trouble(pool, release)
    entries = []
    for name, each in offered.items():
        device, reach = each.device, each.reach
        obstacle = _gate_needed(device, release) if is_usable else trouble
        entries.append(
            DeviceEntry(
                name,
                *each.id,
                node=reach.node_name or None,
                reach="" if reach.node_name else str(reach.node_selector or "all nodes"),
                model=model_of(each.id.driver, device),
                classes=list(_classes_of(each, classes, release, problems)),
                attributes={key: _value(value) for key, value in device.attributes.items()},
                capacity=[CapacityUse(key, value.value, "0") for key, value in device.capacity.items()],
                taints=list(map(str, device.taints)),
                state="unavailable" if obstacle else "tainted" if _is_tainted(device, release) else "free",
                reason=obstacle or trouble,
                holders=[],
            )
        )
    on_network = {name: each for name, each in offered.items() if not each.reach.node_name}
    return IdlePool(sorted(entries, key=attrgetter("sort_key")), on_network, problems)


def _pool_trouble(pool: DevicePool, release: Release) -> tuple[bool, str]:
    """Whether the scheduler gives out its devices, and what is wrong with it."""
    if not pool.complete:
        expected = pool.slices[0].spec.pool.resource_slice_count
        trouble = f"its pool is incomplete, with {len(pool.slices)} of {expected} slices"
        if release.has("DRAWholePools"):
            return False, trouble
        return True, f"{trouble}, so a request for all devices fails"
    if flaw := pool.flaw():
        return False, f"its pool is invalid: {flaw}"
    return True, ""


def _gate_needed(device: Device, release: Release) -> str:
    needs = {
        "DynamicResourceAllocation": True,
        "DRAPartitionableDevices": bool(device.consumes_counters),
        "DRADeviceBindingConditions": bool(device.binding_conditions),
    }
    gate = next((name for name, is_needed in needs.items() if is_needed and not release.has(name)), "")
    return gate and f"the feature gate {gate} is off"


def _is_tainted(device: Device, release: Release) -> bool:
    return release.has("DRADeviceTaints") and bool(device.untolerated())


def _classes_of(
    offered: OfferedDevice, classes: ClassSelectors, release: Release, problems: dict[str, str]
) -> Iterator[str]:
    """Notes in `problems` the first error of each class."""
    for name, expressions in classes:
        try:
            if all(
                compile_selector(each, release).matches(offered.id.driver, offered.device)
                for each in expressions
            ):
                yield name
        except SelectorError as error:
            problems.setdefault(name, f"a selector cannot be evaluated for {offered.id}: {error}")


def _value(attribute: DeviceAttribute) -> str | int | bool:
    values = (attribute.string, attribute.version, attribute.number, attribute.flag)
    return next((each for each in values if each is not None), "")


def _with_usage(state: ClusterState, offer: NodeDevices, idle: list[DeviceEntry]) -> Iterator[DeviceEntry]:
    held = state.allocated.in_pool(offer.pools[0].id)
    blocked = _blocked(state, offer) if offer.counter_names else {}
    for entry in idle:
        if entry.node and entry.node not in state.nodes.row_of:
            entry = replace(entry, state="unavailable", reason=f"its node {entry.node} is not in the cluster")
        elif entry.name in blocked and entry.state != "unavailable":
            entry = replace(entry, state="blocked", reason=blocked[entry.name])
        yield _held(state, entry, held[entry.name], offer.release) if entry.name in held else entry


def _blocked(state: ClusterState, offer: NodeDevices) -> dict[str, str]:
    """The partitions that need more of a counter than is left, each with the reason."""
    usage, names = offer.usage(state.allocated), [each.id.name for each in offer.devices]
    used = set(positions(usage.in_use))
    users = grouped(
        (counter, names[at]) for at in sorted(used) for counter, amount in offer.draws[at] if amount
    )
    found = {}
    for position, draws in enumerate(offer.draws):
        short = [counter for counter, amount in draws if amount > usage.counters[counter]]
        if short and position not in used:
            others = list(dict.fromkeys(name for counter in short for name in users.get(counter, ())))
            beside = f" beside {', '.join(others[:_BLOCKERS_NAMED])}" if others else ""
            more = " and others" * (len(others) > _BLOCKERS_NAMED)
            found[names[position]] = f"too little {offer.counter_names[short[0]]} is left{beside}{more}"
    return found


def _held(
    state: ClusterState, entry: DeviceEntry, holders: Sequence[DeviceHolder], release: Release
) -> DeviceEntry:
    claims = [_holding(state, each) for each in sorted(holders, key=attrgetter("claim"))]
    results = [each.result for each in holders if not each.result.admin_access]
    if not results:
        return replace(entry, holders=claims)
    is_shared = all(each.share_id for each in results) and release.has("DRAConsumableCapacity")

    def consumed(use: CapacityUse) -> str:
        if not is_shared:
            return use.total
        return exact_quantity(sum(milli(each.consumed_capacity.get(use.name, "0")) for each in results))

    capacity = [CapacityUse(each.name, each.total, consumed(each)) for each in entry.capacity]
    taken: DeviceState = "shared" if is_shared else "allocated"
    return replace(entry, state=taken, capacity=capacity, holders=claims)


def _holding(state: ClusterState, holder: DeviceHolder) -> HoldingClaim:
    claim, result = state.get(ResourceClaim, holder.claim), holder.result
    pods = sorted(claim.pod_keys) if claim else []
    return HoldingClaim(
        holder.claim, result.request, pods, result.admin_access, dict(result.consumed_capacity)
    )
