"""The strategies by the names that a policy gives them, and those that also judge every other move."""

from collections.abc import Callable, Sequence

import numpy as np

from scheduler_core.objects.pod import Pod
from scheduler_core.planning.rebalance.mover import Mover
from scheduler_core.planning.rebalance.policy import PodFilterArgs, SpreadArgs
from scheduler_core.planning.rebalance.strategies.base import RebalanceStrategy
from scheduler_core.planning.rebalance.strategies.load import (
    DuplicatesStrategy,
    HighUtilizationStrategy,
    LowUtilizationStrategy,
)
from scheduler_core.planning.rebalance.strategies.rules import (
    NetworkAffinityStrategy,
    NodeAffinityStrategy,
    NodeTaintsStrategy,
    PodAffinityStrategy,
    PodAntiAffinityStrategy,
    TopologySpreadStrategy,
)
from scheduler_core.state.pod_info import PodInfo

STRATEGIES: dict[str, type[RebalanceStrategy]] = {
    each.name: each
    for each in (
        NodeTaintsStrategy,
        NodeAffinityStrategy,
        PodAntiAffinityStrategy,
        PodAffinityStrategy,
        NetworkAffinityStrategy,
        TopologySpreadStrategy,
        DuplicatesStrategy,
        LowUtilizationStrategy,
        HighUtilizationStrategy,
    )
}


class SideEffects:
    """Finds the spread, affinity and network rules that a move breaks."""

    def __init__(self, mover: Mover) -> None:
        everywhere = np.ones(mover.state.nodes.size, np.bool_)
        self.judges: list[RebalanceStrategy] = [
            TopologySpreadStrategy(mover, SpreadArgs(), everywhere),
            PodAffinityStrategy(mover, PodFilterArgs(), everywhere),
            NetworkAffinityStrategy(mover, PodFilterArgs(), everywhere),
        ]

    def watch(self, pods: list[Pod]) -> Callable[[], Pod | None]:
        """Call it before the pods move. Its result, called after, gives one whose move broke a rule."""
        before = list(map(self._strain, pods))
        return lambda: next(
            (pod for pod, old in zip(pods, before, strict=True) if rises(old, self._strain(pod))), None
        )

    def _strain(self, pod: Pod) -> list[float]:
        # These measure the whole cluster, wherever the pod is.
        return [each for judge in self.judges for each in judge.strain(PodInfo(pod), 0, (0, 0))]


def rises(before: Sequence[float], after: Sequence[float]) -> bool:
    return any(new > old for old, new in zip(before, after, strict=True))
