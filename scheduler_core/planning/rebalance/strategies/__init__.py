"""The strategies by the names that a policy gives them, and those that also judge every other move."""

from collections.abc import Callable, Sequence

import numpy as np

from scheduler_core.objects.pod import Pod
from scheduler_core.planning.rebalance.mover import Mover
from scheduler_core.planning.rebalance.policy import PodFilterArgs, SpreadArgs
from scheduler_core.planning.rebalance.strategies import load, rules
from scheduler_core.planning.rebalance.strategies.base import RebalanceStrategy
from scheduler_core.state.pod_info import PodInfo

STRATEGIES: dict[str, type[RebalanceStrategy]] = {
    each.name: each
    for each in (
        rules.NodeTaintsStrategy,
        rules.NodeAffinityStrategy,
        rules.PodAntiAffinityStrategy,
        rules.PodAffinityStrategy,
        rules.NetworkAffinityStrategy,
        rules.TopologySpreadStrategy,
        load.DuplicatesStrategy,
        load.LowUtilizationStrategy,
        load.HighUtilizationStrategy,
    )
}


class SideEffects:
    """Finds the spread, affinity and network rules that a move breaks."""

    def __init__(self, mover: Mover) -> None:
        everywhere = np.ones(mover.state.nodes.size, np.bool_)
        self.judges: list[RebalanceStrategy] = [
            rules.TopologySpreadStrategy(mover, SpreadArgs(), everywhere),
            rules.PodAffinityStrategy(mover, PodFilterArgs(), everywhere),
            rules.NetworkAffinityStrategy(mover, PodFilterArgs(), everywhere),
        ]

    def watch(self, pods: list[Pod]) -> Callable[[], Pod | None]:
        """Call it before the pods move. Call its result afterwards, to get a pod whose move broke a rule."""
        before = list(map(self._strain, pods))
        return lambda: next(
            (pod for pod, old in zip(pods, before, strict=True) if rises(old, self._strain(pod))), None
        )

    def _strain(self, pod: Pod) -> list[float]:
        # These measure the whole cluster, wherever the pod is.
        return [each for judge in self.judges for each in judge.strain(PodInfo(pod), 0, (0, 0))]


def rises(before: Sequence[float], after: Sequence[float]) -> bool:
    return any(new > old for old, new in zip(before, after, strict=True))
