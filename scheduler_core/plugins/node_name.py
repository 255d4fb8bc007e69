from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.events import Event
from scheduler_core.framework.plugin import Plugin, Reads, Rejection
from scheduler_core.state.arrays import Mask
from scheduler_core.state.pod_info import PodInfo
from scheduler_core.state.view import NodeView


class NodeName(Plugin):
    """Lets a pod that names its node go only there."""

    name = "NodeName"
    reads = Reads.NODES
    rejections = (
        Rejection.of("NodeName", "node(s) didn't match the requested node name", unresolvable=True),
    )
    wakes_on = Event.NODE_ADDED
    awaits = "a node is added"

    def signature(self, pod: PodInfo) -> str:
        return pod.pod.spec.node_name

    def is_settled(self, cycle: Cycle) -> bool:
        return True

    def filter(self, cycle: Cycle, nodes: NodeView) -> Mask | None:
        wanted = cycle.pod.spec.node_name
        return ~nodes.take(nodes.table.named([wanted])) if wanted else None
