from collections.abc import Hashable

from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.events import Event
from scheduler_core.framework.plugin import Plugin, Reads, Rejection
from scheduler_core.framework.scoring import scale_to_max
from scheduler_core.objects.catalog import Change
from scheduler_core.objects.node import Node, Taint
from scheduler_core.objects.pod import Pod
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Ints, Mask
from scheduler_core.state.nodes import BLOCKING_EFFECTS
from scheduler_core.state.pod_info import PodInfo
from scheduler_core.state.view import NodeView


def blocking_taints(pod: Pod, node: Node) -> list[Taint]:
    return [
        taint
        for taint in node.spec.taints
        if taint.effect in BLOCKING_EFFECTS and not any(each.covers(taint) for each in pod.spec.tolerations)
    ]


class TaintToleration(Plugin):
    """Rejects nodes with a hard taint that the pod does not tolerate, and avoids PreferNoSchedule ones."""

    name = "TaintToleration"
    reads = Reads.NODES
    rejections = (Rejection.of("UntoleratedTaint", "node(s) had untolerated taint(s)", unresolvable=True),)
    needs = {"preScore": 'failed to read "PreScoreTaintToleration" from cycleState: not found'}
    idle_at = ("preScore",)
    wakes_on = Event.NODE_PUT
    awaits = "a node that it tolerates is added, or a taint is removed"

    def signature(self, pod: PodInfo) -> Hashable:
        return pod.shape.toleration_key

    def is_settled(self, cycle: Cycle) -> bool:
        return True

    def filter(self, cycle: Cycle, nodes: NodeView) -> Mask:
        return nodes.take(nodes.table.untolerated(cycle.pod.spec.tolerations, BLOCKING_EFFECTS)) > 0

    def details(self, cycle: Cycle, row: int, code: int) -> list[str]:
        return [f"does not tolerate {taint}" for taint in blocking_taints(cycle.pod, cycle.table.node(row))]

    def score(self, cycle: Cycle, nodes: NodeView) -> Ints:
        return nodes.take(nodes.table.untolerated(cycle.pod.spec.tolerations, ("PreferNoSchedule",)))

    def normalize_score(self, cycle: Cycle, scores: Ints) -> Ints:
        return scale_to_max(scores, reverse=True)

    def could_help(self, state: ClusterState, pod: Pod, change: Change) -> bool:
        was_tolerable, is_tolerable = (
            isinstance(node, Node) and not blocking_taints(pod, node) for node in change
        )
        return is_tolerable and not was_tolerable
