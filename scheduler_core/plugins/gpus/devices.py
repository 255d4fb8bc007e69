from collections.abc import Hashable

import numpy as np

from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.events import Event, classify
from scheduler_core.framework.filtering import nominees_ahead
from scheduler_core.framework.plugin import (
    SKIP,
    Cluster,
    Plugin,
    Reads,
    Refused,
    Rejection,
    Reservation,
    Skip,
)
from scheduler_core.framework.recording import RecordingCluster
from scheduler_core.objects.catalog import Change
from scheduler_core.objects.gpus import (
    DEVICE_MEMORY,
    DEVICES,
    GPU,
    MAX_DEVICES,
    WHOLE,
    GpuRequest,
    device_memory,
    with_devices,
)
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.plugins.gpus.layout import (
    DeviceLayout,
    Devices,
    amount_of,
    capacity_of,
    choices,
    device_count,
    layout_at,
    request_of,
)
from scheduler_core.plugins.gpus.packing import GPUPacking
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Column, Ints, Rows, numbered
from scheduler_core.state.index_entries import SHARES_GPU, Exactly
from scheduler_core.state.node_pods import NodePods
from scheduler_core.state.nodes import NodeInfo, NodeTable
from scheduler_core.state.pod_info import PodInfo
from scheduler_core.state.view import NodeView

_TOO_FEW, _MEMORY_UNKNOWN, _TOO_SMALL, _NO_SHARE, _NOT_WHOLE = range(1, 6)
_SHARERS = Exactly(SHARES_GPU)


class GPUDevices(Plugin):
    """Gives each pod its devices, and keeps any device from being overcommitted.

    Where no pod takes a share, counting whole GPUs is enough, and the filter leaves that to NodeResourcesFit.
    """

    name = "GPUDevices"
    reads = Reads.OWN_NODE
    rejections = (
        Rejection.of("TooFewGPUs", "node(s) had too few GPUs to share", unresolvable=True),
        Rejection.of("GPUMemoryUnknown", f"node(s) had no valid {DEVICE_MEMORY} label", unresolvable=True),
        Rejection.of("GPUTooSmall", "node(s) had GPUs with too little memory", unresolvable=True),
        Rejection.of(
            "NoGPUShare", "node(s) didn't have a GPU with the requested share free", unresolvable=False
        ),
        Rejection.of("NoWholeGPU", "node(s) didn't have enough wholly free GPUs", unresolvable=False),
    )
    treats_replicas_alike = True
    wakes_on = Event.NODE_PUT | Event.POD_LEFT | Event.POD_UPDATED
    awaits = "a pod with a GPU leaves or shrinks, or a node with suitable GPUs is added"

    def signature(self, pod: PodInfo) -> Hashable:
        return request_of(pod)

    def is_settled(self, cycle: Cycle) -> bool:
        return request_of(cycle.info) is None

    def pre_filter(self, cycle: Cycle) -> Skip | None:
        request, state = request_of(cycle.info), cycle.state
        concerned = request is not None and (
            request.shared
            or SHARES_GPU in state.pod_index
            or any(SHARES_GPU in info.index_entries for info in state.nominees.values())
        )
        return None if concerned else SKIP

    def filter(self, cycle: Cycle, nodes: NodeView) -> Column | None:
        request = request_of(cycle.info)
        if request is None:
            return None
        needed, obstacles = _against_nodes(nodes.table, request)
        open_ = nodes.take(obstacles) == 0
        if not request.shared:
            sharing = nodes.count(_SHARERS) > 0
            short = _room(nodes, request.devices, sharing & open_) < nodes.take(needed)
            return (sharing & short) * _NOT_WHOLE
        short = _room(nodes, request.devices, open_) < nodes.take(needed)
        return np.where(open_, short * _NO_SHARE, nodes.take(obstacles))

    def details(self, cycle: Cycle, row: int, code: int) -> list[str]:
        request, node = request_of(cycle.info), cycle.table.infos[row]
        layout = layout_at(cycle.state, row)
        if code == _TOO_FEW:
            count = node.allocatable.get(GPU, 0)
            beyond = f", and only up to {MAX_DEVICES} can be shared" if count > MAX_DEVICES else ""
            return [f"needs {request}, the node has {count or 'none'}{beyond}"]
        if code == _MEMORY_UNKNOWN:
            return [f"needs {request}, and no {DEVICE_MEMORY} label gives the MiB of the node's GPUs"]
        if code == _TOO_SMALL:
            return [f"needs {request}, the node's have {layout.mebibytes} MiB each"]
        return [f"needs {request}, {_free_in_words(layout, request)}"]

    def could_help(self, state: ClusterState, pod: Pod, change: Change) -> bool:
        old, new = change
        request = request_of(PodInfo(pod))
        if isinstance(new, Node):
            hardware = _hardware(NodeInfo(new))
            if isinstance(old, Node) and _hardware(NodeInfo(old)) == hardware:
                return False
            return request is None or not _obstacle(request, *hardware)
        held = request_of(PodInfo(old)) if isinstance(old, Pod) else None
        if held and isinstance(old, Pod) and isinstance(new, Pod) and classify(change) is Event.POD_UPDATED:
            moved = old.metadata.annotations.get(DEVICES) not in (None, new.metadata.annotations.get(DEVICES))
            return moved or held != request_of(PodInfo(new))
        return held is not None

    def reserve(self, cycle: Cycle, reservation: Reservation, cluster: Cluster) -> None:
        request = request_of(cycle.info)
        if request is None:
            return
        # The victims of a preemption may have left only the state that the pod is put in.
        state = cluster.state if isinstance(cluster, RecordingCluster) else cycle.state
        others = [each for each in state.node_pods(reservation.node).pods if each.key != reservation.pod]
        node = state.nodes.infos[state.nodes.row_of[reservation.node]]
        layout = DeviceLayout(node, others)
        rivals = nominees_ahead(state, cycle.info)
        nominees = [each for each in rivals if each.pod.status.nominated_node_name == reservation.node]
        devices = _choose(cycle, request, node, others, layout.expecting(nominees))
        if not devices and (request.shared or layout.shared):
            raise Refused(self.rejections[(_NO_SHARE if request.shared else _NOT_WHOLE) - 1].messages[0])
        # From now on something depends on where the pods without a record were taken to be.
        for holding in layout.guessed if devices else ():
            cluster.put(with_devices(holding.info.pod, holding.devices))
        _record(cluster, reservation, devices)

    def unreserve(self, reservation: Reservation, cluster: Cluster) -> None:
        _record(cluster, reservation, ())


def _record(cluster: Cluster, reservation: Reservation, devices: Devices) -> None:
    pod = cluster.get(Pod, reservation.pod)
    ours = pod and pod.metadata.uid == reservation.uid and pod.spec.node_name in ("", reservation.node)
    if pod and ours and (devices or DEVICES in pod.metadata.annotations):
        cluster.put(with_devices(pod, devices))


def _choose(
    cycle: Cycle, request: GpuRequest, node: NodeInfo, others: list[PodInfo], layout: DeviceLayout
) -> Devices:
    options = choices(layout.free, layout.amount(request), request.devices)
    for plugin in cycle.profile.score if len(options) > 1 else ():
        if isinstance(plugin, GPUPacking):
            return plugin.device(cycle, node, NodePods(tuple(others)).totals, layout)
    return options[0] if options else ()


def _hardware(node: NodeInfo) -> tuple[int, int]:
    """How many devices the node has, and the MiB of each."""
    return device_count(node), device_memory(node.node)


def _obstacle(request: GpuRequest, devices: int, mebibytes: int) -> int:
    """Why a node with this hardware could not take the request even if it were empty, or 0."""
    if devices < request.devices:
        return _TOO_FEW
    if amount_of(request, mebibytes) > capacity_of(mebibytes):
        return _TOO_SMALL if mebibytes else _MEMORY_UNKNOWN
    return 0


def _against_nodes(table: NodeTable, request: GpuRequest) -> tuple[Ints, Ints]:
    """Per node, what the request takes of a device, and its obstacle."""

    def build() -> tuple[Ints, Ints]:
        kinds, kind_of = table.stable_memo.get("gpu kinds", lambda: numbered(map(_hardware, table.infos)))
        needed = np.array([amount_of(request, mebibytes) for _, mebibytes in kinds], np.int64)
        return needed[kind_of], np.array([_obstacle(request, *each) for each in kinds], np.int64)[kind_of]

    return table.stable_memo.get(("gpu request", request), build)


def _room(nodes: NodeView, count: int, wanted: Column) -> Ints:
    """Per node, the most that can be taken of each of `count` devices. Overlays count where `wanted`."""
    state = nodes.state

    def compute(rows: Rows) -> Ints:
        return np.array([layout_at(state, row).room(count) for row in state.nodes.all_rows[rows].tolist()])

    room = nodes.take(state.columns.per_row(("gpu room", count), compute))
    if nodes.has_overlay:
        room, rows = room.copy(), nodes.row_numbers.tolist()
        for position in np.flatnonzero(wanted).tolist():
            room[position] = _room_with_overlay(state, rows[position], nodes.pods_on(rows[position]), count)
    return room


def _room_with_overlay(state: ClusterState, row: int, pods: list[PodInfo], count: int) -> int:
    node_pods = [each for each in pods if each.pod.spec.node_name]
    nominees = [each for each in pods if not each.pod.spec.node_name]
    layouts = [layout_at(state, row).keeping(node_pods)]
    if layouts[0].guessed and layouts[0].shared:
        # Once the victims are gone the guesses are made again, and the pod must fit then too.
        layouts.append(DeviceLayout(state.nodes.infos[row], node_pods))
    return min(each.expecting(nominees).room(count) for each in layouts)


def _free_in_words(layout: DeviceLayout, request: GpuRequest | None) -> str:
    if request is None or not request.shared:
        idle = layout.free.count(layout.capacity)
        total = sum(max(room, 0) for room in layout.free) / layout.capacity
        return f"{idle} of {len(layout.free)} wholly free and {total:g} free in all"
    room = max(layout.room(request.devices), 0)
    amount = f"{room // WHOLE} MiB" if request.mebibytes else f"{room / layout.capacity:g}"
    return (
        f"at most {amount} free on {'any' if request.devices == 1 else request.devices} of {len(layout.free)}"
    )
