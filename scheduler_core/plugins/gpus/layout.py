"""Which pod holds how much of which device on one node.

A layout follows from the node and its pods alone, so every process finds the same one.
"""

from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from typing import NamedTuple, Self

from scheduler_core.objects.gpus import (
    GPU,
    MAX_DEVICES,
    WHOLE,
    GpuRequest,
    device_memory,
    recorded_devices,
    share_of,
)
from scheduler_core.state import ClusterState
from scheduler_core.state.node_pods import NodePods
from scheduler_core.state.nodes import NodeInfo
from scheduler_core.state.pod_info import PodInfo

Devices = tuple[int, ...]

_SEARCH_STEPS = 400
# KAI keeps a pod in this namespace on each shared device. Counting it would count the device twice.
_PLACEHOLDERS = "kai-resource-reservation"


class DeviceHolding(NamedTuple):
    """The devices that one pod holds, and how much of each."""

    info: PodInfo
    request: GpuRequest
    amount: int
    """Of each of its devices, in the layout's units."""
    devices: Devices = ()


def request_of(info: PodInfo) -> GpuRequest | None:
    if whole := info.shape.usage.get(GPU):
        return None if info.identity.namespace == _PLACEHOLDERS else GpuRequest(whole)
    return share_of(info.pod.metadata.annotations)


def device_count(node: NodeInfo) -> int:
    count = node.allocatable.get(GPU, 0)
    return count if count <= MAX_DEVICES else 0


def capacity_of(mebibytes: int) -> int:
    """One device, in units in which both fractions and MiB are whole numbers."""
    return (mebibytes or 1) * WHOLE


def amount_of(request: GpuRequest, mebibytes: int) -> int:
    """What a request takes of a device with this memory. Where that is unknown, MiB never fit."""
    if not request.mebibytes:
        return request.millionths * (mebibytes or 1)
    return request.mebibytes * WHOLE if mebibytes else capacity_of(0) + 1


def _tightest(free: Sequence[int], amount: int, count: int) -> Devices:
    """The fullest devices that have room, or none when too few do."""
    roomy = sorted((room, index) for index, room in enumerate(free) if room >= amount)
    return tuple(sorted(index for _, index in roomy[:count])) if len(roomy) >= count else ()


class DeviceLayout:
    """Which pods hold which of one node's GPUs. It is never changed in place.

    Pods with a record hold those devices, and the others are fitted around them.
    """

    def __init__(self, node: NodeInfo, pods: Iterable[PodInfo]) -> None:
        self.mebibytes = device_memory(node.node)
        self.capacity = capacity_of(self.mebibytes)
        self.free = [self.capacity] * device_count(node)
        """Per device. Negative only where pods that were put on the node by others do not fit."""
        self.holdings: list[DeviceHolding] = []
        self.guessed: list[DeviceHolding] = []
        """The holdings that no record backs."""
        unrecorded = [each for each in self._wants(pods) if not self._hold_as_recorded(each)]
        if unrecorded:
            self._guess(unrecorded)

    @property
    def shared(self) -> bool:
        return any(each.request.shared for each in self.holdings)

    def amount(self, request: GpuRequest) -> int:
        return amount_of(request, self.mebibytes)

    def room(self, count: int) -> int:
        """The most that can be taken of each of this many devices."""
        return sorted(self.free)[-count] if count <= len(self.free) else 0

    def keeping(self, pods: Iterable[PodInfo]) -> Self:
        """A copy with only these pods, each on the devices that it has now."""
        kept, layout = {info.key for info in pods}, copy(self)
        layout.free, layout.holdings = [self.capacity] * len(self.free), []
        layout.guessed = [each for each in self.guessed if each.info.key in kept]
        for holding in self.holdings:
            if holding.info.key in kept:
                layout._hold(holding)
        return layout

    def expecting(self, nominees: Sequence[PodInfo]) -> Self:
        """The layout with room set aside for nominated pods: free room, or else that of their victims."""
        if not nominees:
            return self
        layout = copy(self)
        layout.free, layout.holdings = list(self.free), list(self.holdings)
        for want in self._wants(nominees):
            devices = _tightest(layout.free, want.amount, want.request.devices)
            if not devices:
                later = layout.keeping(each.info for each in layout.holdings if not each.info.pod.terminating)
                devices = later._least_bad(want)
            layout._hold(want._replace(devices=devices))
        return layout

    def _wants(self, pods: Iterable[PodInfo]) -> list[DeviceHolding]:
        """The pods' requests, largest first. A share that is too large, or unknown, fills a device."""
        wants = [
            DeviceHolding(info, request, min(self.amount(request), self.capacity))
            for info in (pods if self.free else ())
            if (request := request_of(info))
        ]
        return sorted(wants, key=lambda each: (-each.amount, -each.request.devices, each.info.key))

    def _hold(self, holding: DeviceHolding) -> None:
        self.holdings.append(holding)
        for index in holding.devices:
            self.free[index] -= holding.amount

    def _hold_as_recorded(self, want: DeviceHolding) -> bool:
        devices = recorded_devices(want.info.pod)
        if len(devices) != want.request.devices or any(
            index >= len(self.free) or self.free[index] < want.amount for index in devices
        ):
            return False
        self._hold(want._replace(devices=devices))
        return True

    def _guess(self, wants: list[DeviceHolding]) -> None:
        shared = any(each.request.shared for each in wants)
        found = _search(wants, self.free, iter(range(_SEARCH_STEPS))) if shared else None
        for position, want in enumerate(wants):
            self.guessed.append(want._replace(devices=found[position] if found else self._least_bad(want)))
            self._hold(self.guessed[-1])

    def _least_bad(self, want: DeviceHolding) -> Devices:
        if devices := _tightest(self.free, want.amount, want.request.devices):
            return devices
        emptiest = sorted(range(len(self.free)), key=lambda index: -self.free[index])
        return tuple(sorted(emptiest[: want.request.devices]))


def _search(wants: Sequence[DeviceHolding], free: list[int], steps: Iterator[int]) -> list[Devices] | None:
    """Best fit with backtracking, for running pods whose devices are not recorded. Each try uses a step."""
    if not wants:
        return []
    want = wants[0]
    for devices, _ in zip(choices(free, want.amount, want.request.devices), steps, strict=False):
        left = list(free)
        for index in devices:
            left[index] -= want.amount
        if (rest := _search(wants[1:], left, steps)) is not None:
            return [devices, *rest]
    return None


def choices(free: Sequence[int], amount: int, count: int) -> list[Devices]:
    """The different ways to place a request, tightest first. For several devices there is only that one."""
    if count > 1:
        return [devices] if (devices := _tightest(free, amount, count)) else []
    return [(free.index(room),) for room in sorted(set(free)) if room >= amount]


def layout_at(state: ClusterState, row: int) -> DeviceLayout:
    """One node's layout. Forks share it for as long as they have not changed the node's pods."""
    table = state.nodes
    node_pods = state.node_pods(table.names[row])
    known: dict[int, tuple[NodePods, DeviceLayout]] = table.stable_memo.get("gpu layouts", dict)
    entry = known.get(row)
    if entry is None or entry[0] is not node_pods:
        entry = known[row] = node_pods, DeviceLayout(table.infos[row], node_pods.pods)
    return entry[1]
