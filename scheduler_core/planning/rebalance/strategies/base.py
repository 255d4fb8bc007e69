"""What the planner asks of a strategy."""

from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Literal

from scheduler_core.inspection.load import uncordoned
from scheduler_core.planning.rebalance.mover import Mover
from scheduler_core.planning.rebalance.policy import DeschedulerPluginArgs, PodFilterArgs
from scheduler_core.state.arrays import Mask
from scheduler_core.state.nodes import BLOCKING_EFFECTS, NodeTable
from scheduler_core.state.pod_info import PodInfo


class RebalanceStrategy:
    """The base of every strategy: it says which pods should move, and whether a move helps."""

    name: ClassVar[str]
    point: ClassVar[Literal["deschedule", "balance"]] = "deschedule"
    args_type: ClassVar[type[DeschedulerPluginArgs]] = PodFilterArgs
    is_rule: ClassVar[bool] = True
    """Whether it repairs a rule that a pod states. That counts for more than balance."""

    def __init__(self, mover: Mover, args: Any, processed: Mask) -> None:
        """`processed` are the nodes that the policy looks at."""
        self.state = mover.state
        self.scheduler = mover.scheduler
        self.args = args
        self.processed = processed
        self.warnings: list[str] = []
        self.prepare()

    def prepare(self) -> None:
        """Called once, before any pod moves."""

    def begin_pass(self) -> None:
        """Called before each look at all the pods."""

    def in_order(self, pods: list[PodInfo]) -> list[PodInfo]:
        """The order in which to try the pods. They come sorted by `eviction_order`."""
        return pods

    def covers(self, info: PodInfo) -> bool:
        """Whether the arguments let the strategy evict the pod."""
        pod = info.pod
        return pod.namespace in self.args.namespaces and self.args.label_selector.matches(pod.metadata.labels)

    def complaints(self, info: PodInfo, row: int) -> Iterator[str]:
        """Why the pod should leave its node. The plan gives the first reason."""
        raise NotImplementedError

    def strain(self, info: PodInfo, row: int, ends: tuple[int, int]) -> Sequence[float]:
        """The distance from the goal, counting only what a move between the two nodes can change.

        Asked before the move and after it. The move helps if a number falls, and harms if one rises.
        """
        return [len(list(self.complaints(info, row)))]

    def overfills(self, info: PodInfo, row: int) -> bool:
        """Whether the pod's coming to this node is sure to raise the strain. It saves trying the move."""
        return False

    def restraint(self, info: PodInfo) -> str | None:
        """Why the strategy may not evict the pod, although the pod should move."""
        return None

    def moved(self, info: PodInfo) -> None:
        """Told of each move that is kept for this strategy."""


def open_to(table: NodeTable, info: PodInfo) -> Mask:
    """The nodes that the pod could have if they were empty of other pods."""
    tolerated = table.untolerated(info.shape.spec.tolerations, BLOCKING_EFFECTS) == 0
    allowed: Mask = table.allowed_for(info.shape) & tolerated & uncordoned(table)
    return allowed
