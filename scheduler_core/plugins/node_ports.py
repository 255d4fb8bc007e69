from collections.abc import Hashable

from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.events import Event, pods_in
from scheduler_core.framework.plugin import SKIP, Plugin, Reads, Rejection, Skip
from scheduler_core.objects.catalog import Change
from scheduler_core.objects.pod import Pod
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Mask
from scheduler_core.state.index_entries import ConflictsWith, Exactly
from scheduler_core.state.pod_info import PodInfo
from scheduler_core.state.view import NodeView


class NodePorts(Plugin):
    """Keeps two pods on a node from using the same host port."""

    name = "NodePorts"
    reads = Reads.OWN_NODE
    treats_replicas_alike = True
    rejections = (
        Rejection.of(
            "PortInUse", "node(s) didn't have free ports for the requested pod ports", unresolvable=False
        ),
    )
    needs = {"preFilter": 'reading "PreFilterNodePorts" from cycleState: not found'}
    wakes_on = Event.NODE_ADDED | Event.POD_LEFT
    awaits = "a pod with the same host port leaves, or a node is added"

    def signature(self, pod: PodInfo) -> Hashable:
        return pod.shape.host_ports

    def is_settled(self, cycle: Cycle) -> bool:
        return not cycle.info.shape.host_ports

    def pre_filter(self, cycle: Cycle) -> Skip | None:
        return None if cycle.info.shape.host_ports else SKIP

    def filter(self, cycle: Cycle, nodes: NodeView) -> Mask:
        clashing = ConflictsWith(cycle.info.shape.host_ports)
        clashes = nodes.count(clashing)
        for port in map(Exactly, nodes.state.pod_index.matching(clashing)) if nodes.has_overlay else ():
            # Upstream keeps ports in a set, so evicting one holder frees a port that another still holds.
            evictable = nodes.evictable(port)
            staying = nodes.take(nodes.state.columns.count(port)) - evictable
            clashes = clashes - staying * (evictable > 0)
        return clashes > 0

    def details(self, cycle: Cycle, row: int, code: int) -> list[str]:
        return [
            f"host port {port} is taken by {other.key}"
            for port in cycle.info.shape.host_ports
            for other in NodeView(cycle.state).pods_on(row)
            if any(map(port.clashes, other.shape.host_ports))
        ]

    def could_help(self, state: ClusterState, pod: Pod, change: Change) -> bool:
        others = pods_in(change)
        clashes = ConflictsWith(PodInfo(pod).shape.host_ports).accepts
        return not others or any(map(clashes, PodInfo(others[0]).shape.host_ports))
