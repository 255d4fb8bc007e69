import numpy as np

from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.events import Event
from scheduler_core.framework.plugin import Plugin, Reads, Rejection
from scheduler_core.objects.catalog import Change
from scheduler_core.objects.node import CORDON as CORDON
from scheduler_core.objects.node import Node
from scheduler_core.objects.pod import Pod
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Mask
from scheduler_core.state.pod_info import PodInfo
from scheduler_core.state.view import NodeView


class NodeUnschedulable(Plugin):
    """Keeps pods off cordoned nodes."""

    name = "NodeUnschedulable"
    reads = Reads.NODES
    rejections = (Rejection.of("NodeUnschedulable", "node(s) were unschedulable", unresolvable=True),)
    wakes_on = Event.NODE_PUT
    awaits = "a node is uncordoned or added"

    def signature(self, pod: PodInfo) -> bytes:
        return pod.shape.toleration_key

    def is_settled(self, cycle: Cycle) -> bool:
        return True

    def filter(self, cycle: Cycle, nodes: NodeView) -> Mask | None:
        if any(each.covers(CORDON) for each in cycle.pod.spec.tolerations):
            return None
        return np.array([node.spec.unschedulable for node in nodes.nodes()])

    def details(self, cycle: Cycle, row: int, code: int) -> list[str]:
        return ["the node is cordoned"]

    def could_help(self, state: ClusterState, pod: Pod, change: Change) -> bool:
        was_open, is_open = (isinstance(node, Node) and not node.spec.unschedulable for node in change)
        return is_open and not was_open
