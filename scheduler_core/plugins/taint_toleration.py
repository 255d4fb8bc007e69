from collections.abc import Hashable

import numpy as np

from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.events import Event
from scheduler_core.framework.plugin import Plugin, Reads, Rejection
from scheduler_core.framework.scoring import scale_to_max
from scheduler_core.objects.catalog import Change
from scheduler_core.objects.node import Node, Taint
from scheduler_core.objects.pod import Pod, PodSpec
from scheduler_core.state import ClusterState
from scheduler_core.state.arrays import Column, Ints
from scheduler_core.state.nodes import BLOCKING_EFFECTS
from scheduler_core.state.pod_info import PodInfo
from scheduler_core.state.view import NodeView


def blocking_taints(pod: Pod, node: Node) -> list[Taint]:
    return _blocking(pod.spec, node)


def _blocking(spec: PodSpec, node: Node) -> list[Taint]:
    return [
        taint
        for taint in node.spec.taints
        if taint.effect in BLOCKING_EFFECTS and not any(each.covers(taint) for each in spec.tolerations)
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

    def filter(self, cycle: Cycle, nodes: NodeView) -> Column:
        spec, table = cycle.info.shape.spec, nodes.table
        blocked = table.untolerated(spec.tolerations, BLOCKING_EFFECTS) > 0
        if self.framework_handle.release.has("TaintMessageHidesTaint"):
            return nodes.take(blocked)
        # The message names a node's first blocking taint, so its code leads to a row with that one first.
        codes, code_of = np.zeros(table.size, np.int64), dict[tuple[Taint, ...], int]()
        for row in np.flatnonzero(blocked).tolist():
            taints = table.node(row).spec.taints
            if taints not in code_of:
                first = (_blocking(spec, table.node(row))[0],)
                code_of[taints] = code_of.setdefault(first, row + 1)
            codes[row] = code_of[taints]
        return nodes.take(codes)

    def rejection(self, cycle: Cycle, code: int) -> Rejection:
        if self.framework_handle.release.has("TaintMessageHidesTaint"):
            return self.rejections[0]
        taint = _blocking(cycle.info.shape.spec, cycle.table.node(code - 1))[0]
        message = f"node(s) had untolerated taint {{{taint.key}: {taint.value}}}"
        return Rejection.of("UntoleratedTaint", message, unresolvable=True)

    def details(self, cycle: Cycle, row: int, code: int) -> list[str]:
        taints = _blocking(cycle.info.shape.spec, cycle.table.node(row))
        return [f"does not tolerate {taint}" for taint in taints]

    def score(self, cycle: Cycle, nodes: NodeView) -> Ints:
        return nodes.take(nodes.table.untolerated(cycle.info.shape.spec.tolerations, ("PreferNoSchedule",)))

    def normalize_score(self, cycle: Cycle, scores: Ints) -> Ints:
        return scale_to_max(scores, reverse=True)

    def could_help(self, state: ClusterState, pod: Pod, change: Change) -> bool:
        was_tolerable, is_tolerable = (
            isinstance(node, Node) and not blocking_taints(pod, node) for node in change
        )
        return is_tolerable and not was_tolerable
