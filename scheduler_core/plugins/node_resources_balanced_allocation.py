from collections.abc import Hashable

import numpy as np

from scheduler_core.framework.cycle import Cycle
from scheduler_core.framework.plugin import MAX_SCORE, SKIP, Args, Plugin, Reads, Skip
from scheduler_core.objects.requests import Amounts
from scheduler_core.plugins.device_totals import device_totals, scored_by_devices
from scheduler_core.plugins.scoring_strategies import (
    CPU_AND_MEMORY,
    AllocatableColumn,
    DeviceTotals,
    ResourceWeight,
    scored_resources,
)
from scheduler_core.state.arrays import Column, Ints, highest_of
from scheduler_core.state.pod_info import PodInfo
from scheduler_core.state.view import NodeView


class BalancedAllocationArgs(Args):
    """NodeResourcesBalancedAllocation's arguments."""

    resources: tuple[ResourceWeight, ...] = CPU_AND_MEMORY

    def __post_init__(self) -> None:
        if len({each.name for each in self.resources}) < len(self.resources):
            raise ValueError("resources: a name is listed twice")
        if any(each.weight > 1 for each in self.resources):
            raise ValueError("resources: weight must be 1")


class NodeResourcesBalancedAllocation(Plugin):
    """Prefers nodes whose resources would be evenly used."""

    name = "NodeResourcesBalancedAllocation"
    args_type = BalancedAllocationArgs
    args: BalancedAllocationArgs
    reads = Reads.TOTALS

    def signature(self, pod: PodInfo) -> Hashable:
        return pod.shape.size

    def is_settled(self, cycle: Cycle) -> bool:
        return self.name not in cycle.uncached

    def pre_score(self, cycle: Cycle, nodes: NodeView) -> Skip | None:
        if self.args.resources is not CPU_AND_MEMORY and scored_by_devices(cycle, self.args.resources):
            cycle.uncached += (self.name,)
        return SKIP if self._skips(cycle.info.shape.usage) else None

    def score(self, cycle: Cycle, nodes: NodeView) -> Ints | int:
        usage = cycle.info.shape.usage
        if self._skips(usage):
            return 0
        names = [each.name for each in scored_resources(self.args.resources, usage)]
        devices = device_totals(cycle, self.args.resources) if self.name in cycle.uncached else {}
        after = _balance(names, usage, nodes, devices)
        if not self.framework_handle.release.has("BalanceScoresChange"):
            return after
        # 75 where the pod leaves the balance as it was. A balance is at least 50, so nothing is negative.
        return MAX_SCORE // 2 + (MAX_SCORE // 2 + after - _balance(names, {}, nodes, devices)) // 2

    def _skips(self, usage: Amounts) -> bool:
        for each in scored_resources(self.args.resources, usage):
            if usage.get(each.name):
                return False
        return self.framework_handle.release.has("BalanceSkipsBestEffort")


def _balance(
    names: list[str], usage: Amounts, nodes: NodeView, devices: dict[str, DeviceTotals]
) -> Ints | int:
    """How evenly each node's resources would be used with this usage added."""
    if len(names) < 2:
        return MAX_SCORE
    capacities = [
        devices[name].capacity if name in devices else AllocatableColumn.of(nodes.table, name)
        for name in names
    ]
    fractions = [
        _fraction(
            nodes.take(devices[name].used) if name in devices else nodes.requested(name),
            usage.get(name, 0),
            nodes.take(capacity.float_divisor),
        )
        for name, capacity in zip(names, capacities, strict=True)
    ]
    if len(names) == 2 and capacities[0].everywhere and capacities[1].everywhere:
        gap = np.subtract(fractions[0], fractions[1], out=fractions[0])
        np.abs(gap, out=gap)
    else:
        gap = 2 * _deviation(fractions, [nodes.take(capacity.present) for capacity in capacities])
    # Upstream's (1 - deviation) * 100. Doubling and halving do not change how floats round.
    np.subtract(2.0, gap, out=gap)
    gap *= MAX_SCORE / 2
    return gap.astype(np.int64)


def _fraction(requested: Ints, amount: int, allocatable: Column) -> Column:
    # In place: at thousands of nodes, a new array costs more than the arithmetic.
    fraction = (requested + amount).astype(np.float64)
    fraction /= allocatable
    return fraction if highest_of(fraction) <= 1 else np.minimum(fraction, 1.0, out=fraction)


def _deviation(fractions: list[Column], present: list[Column]) -> Column:
    """The standard deviation over each node's resources, in upstream's order, since floats round."""
    count = np.sum(present, axis=0)
    divisor = np.maximum(count, 1)
    mean = sum(fraction * has for fraction, has in zip(fractions, present, strict=True)) / divisor
    squares = sum((fraction - mean) ** 2 * has for fraction, has in zip(fractions, present, strict=True))
    highest = np.max(fractions, axis=0, where=np.array(present), initial=0.0)
    lowest = np.min(fractions, axis=0, where=np.array(present), initial=1.0)
    return np.select([count == 2, count > 2], [(highest - lowest) / 2, np.sqrt(squares / divisor)], 0.0)
