"""A cluster's GPUs as people want to see them. Amounts are in GPUs: 0.5 is half of one device."""

from msgspec import Struct

from scheduler_core.plugins.gpus.layout import DeviceLayout, layout_at
from scheduler_core.plugins.gpus.waste import vacancies, waste_in
from scheduler_core.state import ClusterState

_MODEL = "nvidia.com/gpu.product"
_DIGITS = 6


class GpuHolder(Struct):
    """A pod that has all or part of a GPU."""

    pod: str
    share: float
    recorded: bool
    """False for a pod that came with its node, whose device is our guess."""


class GpuDevice(Struct):
    """One GPU, and the pods that have it."""

    index: int
    allocated: float
    """Above 1 only where pods that came with their node do not fit."""
    holders: list[GpuHolder]


class NodeGpus(Struct):
    """The GPUs of one node."""

    node: str
    model: str
    memory_mib: int | None
    """Of each device."""
    allocated: float
    unusable: float
    """Free, but likely to be left so by the cluster's typical requests."""
    devices: list[GpuDevice]


class GpuUsage(Struct):
    """The GPUs of a whole cluster."""

    capacity: int
    allocated: float
    unusable: float
    fragmentation: float
    """The unusable part of what is free, from 0 to 1."""
    nodes: list[NodeGpus]
    """Those with GPUs, by name."""


def gpu_usage(state: ClusterState) -> GpuUsage:
    rows = [row for row in range(state.nodes.size) if layout_at(state, row).free]
    waste = waste_in(state).of(vacancies(state)[rows]).tolist() if rows else []
    nodes = [_node(state, row, unusable) for row, unusable in zip(rows, waste, strict=True)]
    capacity = sum(len(node.devices) for node in nodes)
    allocated = round(sum(node.allocated for node in nodes), _DIGITS)
    unusable = round(sum(node.unusable for node in nodes), _DIGITS)
    fragmentation = min(unusable / (capacity - allocated), 1.0) if allocated < capacity else 0.0
    return GpuUsage(capacity, allocated, unusable, round(fragmentation, _DIGITS), nodes)


def _node(state: ClusterState, row: int, unusable: float) -> NodeGpus:
    node, layout = state.nodes.node(row), layout_at(state, row)
    free = sum(room for room in layout.free if room > 0) / layout.capacity
    return NodeGpus(
        node.name,
        node.metadata.labels.get(_MODEL, ""),
        layout.mebibytes or None,
        round(len(layout.free) - free, _DIGITS),
        round(min(unusable, free), _DIGITS),
        _devices(layout),
    )


def _devices(layout: DeviceLayout) -> list[GpuDevice]:
    devices = [
        GpuDevice(index, round(1 - room / layout.capacity, _DIGITS), [])
        for index, room in enumerate(layout.free)
    ]
    guessed = {each.info.key for each in layout.guessed}
    for info, _, amount, indexes in sorted(layout.holdings, key=lambda each: each.info.key):
        for index in indexes:
            share = round(amount / layout.capacity, _DIGITS)
            devices[index].holders.append(GpuHolder(info.key, share, info.key not in guessed))
    return devices
