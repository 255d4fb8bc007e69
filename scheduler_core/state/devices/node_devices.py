"""The devices that one node reaches. A set of them is an int, with a bit for each in the order of search."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple
from weakref import WeakValueDictionary

from msgspec import json

from scheduler_core.cel import SelectorError, compile_selector
from scheduler_core.objects.devices import DeviceAttribute, ResourceSlice
from scheduler_core.objects.node import Node
from scheduler_core.objects.quantity import milli
from scheduler_core.objects.releases import Release
from scheduler_core.state.arrays import Memo, numbered
from scheduler_core.state.devices.allocated import AllocatedDevices, PoolId
from scheduler_core.state.devices.inventory import DevicePool, OfferedDevice, offered_by, reaches

Draws = tuple[tuple[int, int], ...]
"""What a partition takes: for each counter, its number and the amount in thousandths."""
Consumed = tuple[tuple[str, int], ...]
"""For each capacity, its name and the amount in thousandths."""

_MAX_SELECTIONS = 512


class DeviceUsage(NamedTuple):
    """What claims already hold of a node's devices."""

    taken: int
    """The devices that a claim has to itself."""
    counters: tuple[int, ...] = ()
    """What is left of each counter."""
    shares: tuple[tuple[int, Consumed], ...] = ()
    """For each shared device that is in use, its position and what has been given out."""

    @property
    def in_use(self) -> int:
        """The devices that are taken, or of which a share is."""
        return self.taken | sum(1 << position for position, _ in self.shares)


class Selected(NamedTuple):
    """The result of some selectors."""

    matching: int
    failing: int
    """The devices for which a selector ends in an error."""


def positions(devices: int) -> Iterator[int]:
    while devices:
        lowest = devices & -devices
        yield lowest.bit_length() - 1
        devices ^= lowest


def as_set(flags: Iterable[object]) -> int:
    return sum(1 << position for position, flag in enumerate(flags) if flag)


class NodeDevices:
    """A node's pools, with their devices in one list. It never changes, so states and nodes can share one."""

    def __init__(self, pools: Sequence[DevicePool], release: Release, node: Node) -> None:
        self.release, self.pools = release, pools
        self.flaws = {
            pool: flaw for pool in pools if (pool.complete or not self._whole) and (flaw := pool.flaw())
        }
        """The invalid pools, each with the reason."""
        self.searched = [
            pool for pool in pools if not self._whole or (pool.complete and pool not in self.flaws)
        ]
        self.devices = [device for pool in self.searched for device in pool.devices]
        self.everything = (1 << len(self.devices)) - 1
        self.in_reach = as_set(
            each.reach is each.slice.spec or reaches(each.reach, node) for each in self.devices
        )
        self.shareable = release.has("DRAConsumableCapacity") and as_set(
            each.device.allow_multiple_allocations for each in self.devices
        )
        self.checks_wrong_device = release.has("DRAConsumableCapacity") and not release.has(
            "DRAChecksChosenDevice"
        )
        self.tainted = as_set(each.device.taints for each in self.devices)
        self.partitions = as_set(each.device.consumes_counters for each in self.devices)
        self.conditional = as_set(each.device.binding_conditions for each in self.devices)
        invalid = {pool.id for pool in self.flaws}
        self.in_invalid_pool = as_set(each.id[:2] in invalid for each in self.devices)
        self._positions: dict[PoolId, dict[str, int]] = {pool.id: {} for pool in self.searched}
        for position, (name, _, _) in enumerate(self.devices):
            own = self._positions[name.driver, name.pool]
            own[name.name] = own.get(name.name, 0) | 1 << position
        self.counter_names: list[str] = []
        self._counters: list[int] = []
        self._draws: dict[PoolId, dict[str, Draws]] = {}
        for pool in self.searched:
            self._read_counters(pool)
        self.draws = tuple(self._draws.get(each.id[:2], {}).get(each.id.name, ()) for each in self.devices)
        self.memo = Memo(_MAX_SELECTIONS)

    @property
    def _whole(self) -> bool:
        return self.release.has("DRAWholePools")

    def _read_counters(self, pool: DevicePool) -> None:
        # Only 1.35 and later store counters in a slice of their own, and then they are the pool's.
        apart = any(each.spec.shared_counters and not each.spec.devices for each in pool.slices)

        def scope(one: ResourceSlice) -> str:
            return "" if self._whole or apart else one.name

        slices, numbers = (*pool.slices, *pool.others), dict[tuple[str, str, str], int]()
        for each in slices:
            for counters in each.spec.shared_counters:
                for name, counter in counters.counters.items():
                    numbers[scope(each), counters.name, name] = len(self._counters)
                    self._counters.append(milli(counter.value))
                    self.counter_names.append(f"{name} of {counters.name}")
        if numbers:
            self._draws[pool.id] = {
                device.name: tuple(
                    (numbers[key], milli(counter.value))
                    for use in device.consumes_counters
                    for name, counter in use.counters.items()
                    if (key := (scope(one), use.counter_set, name)) in numbers
                )
                for _, device, one in offered_by(slices)
            }

    def structure(self) -> object:
        """Equal for nodes that a search treats alike, given the same selections, attributes and usage."""
        shared = [self.devices[position].device.capacity for position in positions(self.shareable)]
        if self.checks_wrong_device:
            shared = [each.device.capacity for each in self.devices]
        slices = tuple(len(each.spec.devices) for pool in self.searched for each in pool.slices)
        troubles = tuple((pool.complete, pool in self.flaws) for pool in self.pools)
        return (
            slices,
            self.draws,
            self.shareable,
            json.encode(shared),
            self.in_invalid_pool,
            troubles,
        )

    def in_same_slice(self, position: int, index: int) -> int | None:
        """The position of the device with this index in another device's slice, if there is one."""
        home = self.devices[position].slice
        first = next(place for place, each in enumerate(self.devices) if each.slice is home)
        return first + index if index < len(home.spec.devices) else None

    def usage(self, allocated: AllocatedDevices) -> DeviceUsage:
        taken, counters, shares = 0, list(self._counters), []
        may_share = self.release.has("DRAConsumableCapacity")
        for pool, bits in self._positions.items():
            draws = self._draws.get(pool)
            for name, holders in allocated.in_pool(pool).items():
                results = [each.result for each in holders if not each.result.admin_access]
                whole = any(not (may_share and each.share_id) for each in results)
                if whole:
                    taken |= bits.get(name, 0)
                elif results and name in bits:
                    shares.append(
                        (bits[name].bit_length() - 1, _total(each.consumed_capacity for each in results))
                    )
                if draws and (whole or (results and self.release.has("DRASharesDrawOnCounters"))):
                    for counter, amount in draws.get(name, ()):
                        counters[counter] -= amount
        return DeviceUsage(taken, tuple(counters), tuple(sorted(shares)))

    def selected(self, expressions: Sequence[str]) -> Selected:
        """Each expression is evaluated only for the devices that those before it have matched."""
        matching, failing = self.everything, 0
        for expression in expressions:
            if matching:
                matching, errors = self._matching(expression, matching)
                failing |= errors
        return Selected(matching, failing)

    def _matching(self, expression: str, among: int) -> Selected:
        def evaluate() -> Selected:
            try:
                matches = compile_selector(expression, self.release).matches
            except SelectorError:
                return Selected(0, among)
            matching = failing = 0
            for position in positions(among):
                name, device, _ = self.devices[position]
                try:
                    matching |= matches(name.driver, device) << position
                except SelectorError:
                    failing |= 1 << position
            return Selected(matching, failing)

        return self.memo.get((expression, among), evaluate)

    def attribute(self, name: str) -> tuple[int, ...]:
        """Per device, a number that is equal for equal values of an attribute, and 0 where it has none."""

        def number() -> tuple[int, ...]:
            return tuple(
                numbered([None, *(attribute_of(each, name) for each in self.devices)])[1][1:].tolist()
            )

        return self.memo.get(("attribute", name), number)


def attribute_of(offered: OfferedDevice, name: str) -> DeviceAttribute | None:
    """`name` has its domain. A driver may leave out its own."""
    attributes = offered.device.attributes
    return attributes.get(name) or attributes.get(name.removeprefix(f"{offered.id.driver}/"))


def _total(amounts: Iterable[Mapping[str, str]]) -> Consumed:
    total: dict[str, int] = {}
    for each in amounts:
        for name, quantity in each.items():
            total[name] = total.get(name, 0) + milli(quantity)
    return tuple(sorted(total.items()))


_known: WeakValueDictionary[Hashable, NodeDevices] = WeakValueDictionary()


def node_devices(pools: Sequence[DevicePool], release: Release, node: Node) -> NodeDevices:
    """The same object for the same slices, so that a change to one node's costs the others nothing."""
    slices = [each for pool in pools for each in pool.slices]
    by_device = [each for each in slices if each.spec.per_device_node_selection]
    reach = as_set(reaches(device, node) for each in by_device for device in each.spec.devices)
    others = tuple(id(each) for pool in pools for each in pool.others)
    # The value keeps the slices alive, so no other object can get their ids.
    key = release, tuple(map(id, slices)), others, reach
    if (known := _known.get(key)) is None:
        known = _known[key] = NodeDevices(pools, release, node)
    return known
