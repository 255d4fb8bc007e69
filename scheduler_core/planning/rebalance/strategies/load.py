"""The strategies that even out the nodes' load, or pack it onto fewer nodes."""

from collections import Counter
from collections.abc import Hashable, Iterator
from math import ceil

import numpy as np

from scheduler_core.controllers.evictions import follows_node
from scheduler_core.inspection.load import loads, placed_pods, requested_share, uncordoned
from scheduler_core.objects.grouping import grouped
from scheduler_core.planning.rebalance.plan import UtilizationBand
from scheduler_core.planning.rebalance.policy import (
    DuplicatesArgs,
    HighUtilizationArgs,
    LowUtilizationArgs,
    UtilizationArgs,
)
from scheduler_core.planning.rebalance.strategies.base import RebalanceStrategy, open_to
from scheduler_core.state.arrays import Column, Mask, Rows
from scheduler_core.state.columns import ALL_ROWS
from scheduler_core.state.pod_info import PODS, PodInfo


class DuplicatesStrategy(RebalanceStrategy):
    """Moves pods off a node that has more than its even share of a controller's pods."""

    name = "RemoveDuplicates"
    point = "balance"
    args_type = DuplicatesArgs
    args: DuplicatesArgs
    is_rule = False

    def prepare(self) -> None:
        families = grouped((key, info) for info in placed_pods(self.state) if (key := self._family(info)))
        self._shares = {family: self._share(pods) for family, pods in families.items() if len(pods) > 1}

    def begin_pass(self) -> None:
        places = Counter(map(_place_of, placed_pods(self.state)))
        self._shared = {place for place, pods in places.items() if pods > 1}
        """No move of this pass takes a node past its share, so no other place can have a complaint."""

    def complaints(self, info: PodInfo, row: int) -> Iterator[str]:
        family = self._family(info) if _place_of(info) in self._shared else None
        if family in self._shares and (count := self._count(info, row)) > self._shares[family]:
            yield f"{count} pods of its controller share the node, where {self._shares[family]} would be even"

    def strain(self, info: PodInfo, row: int, ends: tuple[int, int]) -> list[int]:
        if (family := self._family(info)) not in self._shares:
            return []
        return [sum(max(self._count(info, each) - self._shares[family], 0) for each in ends)]

    def _family(self, info: PodInfo) -> Hashable:
        pod = info.pod
        owner = pod.metadata.controller
        if owner is None or owner.kind in self.args.exclude_owner_kinds or pod.terminating:
            return None
        return pod.namespace, owner.kind, owner.name, frozenset(each.image for each in pod.spec.containers)

    def _share(self, pods: list[PodInfo]) -> int:
        nodes = int(np.count_nonzero(open_to(self.state.nodes, pods[-1]) & self.processed))
        return ceil(len(pods) / max(nodes, 1))

    def _count(self, info: PodInfo, row: int) -> int:
        """The pods of its family on a node."""
        names = {owner.name for owner in info.pod.metadata.owner_references}
        related = [
            each
            for each in self.state.node_pods(self.state.nodes.names[row]).pods
            for owner in each.pod.metadata.owner_references
            if owner.name in names and owner.controller
        ]
        family = self._family(info)
        return sum(self._family(each) == family for each in related)


def _place_of(info: PodInfo) -> tuple[str, str]:
    owner = info.pod.metadata.controller
    return info.pod.spec.node_name, owner.name if owner else ""


class UtilizationStrategy(RebalanceStrategy):
    """The base of the strategies that compare how full nodes are."""

    point = "balance"
    args: UtilizationArgs
    is_rule = False

    def prepare(self) -> None:
        self.band = UtilizationBand(self.name, dict(self.args.thresholds), {})
        self._active = False
        self._open = self.processed & uncordoned(self.state.nodes)
        for name in self.args.thresholds:
            if self.processed.any() and not self.state.nodes.allocatable(name).any():
                self.warnings.append(f"{self.name}: no node has any {name}")

    def covers(self, info: PodInfo) -> bool:
        return info.identity.namespace in self.args.evictable_namespaces

    def _per_cent(self, resource: str, rows: Rows = ALL_ROWS) -> Column:
        return requested_share(self.state, resource, rows, full=100)

    def _under_used(self, rows: Rows = ALL_ROWS) -> Mask:
        low = [self._per_cent(name, rows) <= bound for name, bound in self.band.low.items()]
        under: Mask = np.all(low, axis=0) & self._open[rows]
        return under

    def _activate(self, useful: bool) -> None:
        """The descheduler classifies nodes once a run, so it goes on once it has started."""
        self._active |= useful and int(self._under_used().sum()) > self.args.number_of_nodes


class LowUtilizationStrategy(UtilizationStrategy):
    """Moves pods from overused nodes to underused ones."""

    name = "LowNodeUtilization"
    args_type = LowUtilizationArgs
    args: LowUtilizationArgs

    def prepare(self) -> None:
        super().prepare()
        args = self.args
        self._taken: Counter[str] = Counter()
        self.band.high = dict(args.target_thresholds)
        for name in args.thresholds if args.use_deviation_thresholds else ():
            # The mean by size, which no move changes, so the goal stays fixed while pods move.
            (total,) = loads(self.state, [name], np.flatnonzero(self.processed))
            mean = 100 * total.requested / max(total.allocatable, 1)
            self.band.low[name] = max(mean - args.thresholds[name], 0)
            self.band.high[name] = min(mean + args.target_thresholds[name], 100)

    def begin_pass(self) -> None:
        self._activate(True)
        self._over = np.any([self._per_cent(name) > bound for name, bound in self.band.high.items()], axis=0)

    def complaints(self, info: PodInfo, row: int) -> Iterator[str]:
        for name, bound in self.band.high.items() if self._over[row] else ():
            if info.shape.usage.get(name) and (share := self._per_cent_of(row, name)) > bound:
                yield f"its node has {share:.3g}% of its {name} requested, above {bound:.3g}%"

    def strain(self, info: PodInfo, row: int, ends: tuple[int, int]) -> list[float]:
        bounds = self.band.high.items()
        return [max(self._per_cent_of(each, name) - bound, 0) for name, bound in bounds for each in ends]

    def overfills(self, info: PodInfo, row: int) -> bool:
        amounts = ((name, info.shape.usage.get(name, 0), bound) for name, bound in self.band.high.items())
        return any(more and self._per_cent_of(row, name, more) > bound for name, more, bound in amounts)

    def _per_cent_of(self, row: int, resource: str, more: int = 0) -> float:
        """`_per_cent` for one node, which is far quicker without arrays."""
        allocatable = self.state.nodes.allocatable(resource).item(row)
        return (
            100.0 * (self.state.columns.requested(resource).item(row) + more) / allocatable
            if allocatable
            else 0
        )

    def restraint(self, info: PodInfo) -> str | None:
        if not self._active and (wanted := self.args.number_of_nodes):
            return f"no more than {wanted} nodes are under-used"
        if not self._active:
            return "no node is below all the thresholds"
        cap = self.args.eviction_limits.node
        capped = cap is not None and self._taken[info.pod.spec.node_name] >= cap
        return f"evictionLimits.node allows only {cap}" if capped else None

    def moved(self, info: PodInfo) -> None:
        self._taken[info.pod.spec.node_name] += 1


class HighUtilizationStrategy(UtilizationStrategy):
    """Moves pods off underused nodes, so that fewer nodes are in use."""

    name = "HighNodeUtilization"
    args_type = HighUtilizationArgs
    args: HighUtilizationArgs

    def prepare(self) -> None:
        super().prepare()
        fits = [each.plugins.get("NodeResourcesFit") for each in self.scheduler.profiles.values()]
        if all(each and each.args.scoring_strategy.type == "LeastAllocated" for each in fits):
            self.warnings.append(
                f"{self.name} needs MostAllocated scoring; this scheduler favours the emptiest nodes"
            )

    def begin_pass(self) -> None:
        self._activate(bool((self._open & ~self._under_used()).any()))

    def covers(self, info: PodInfo) -> bool:
        counts = not self.args.eviction_modes or any(info.shape.requests.get(name) for name in self.band.low)
        return counts and super().covers(info) and not follows_node(info.pod)

    def complaints(self, info: PodInfo, row: int) -> Iterator[str]:
        if self._active and self._under_used(slice(row, row + 1))[0]:
            yield "its node is under-used"

    def strain(self, info: PodInfo, row: int, ends: tuple[int, int]) -> list[int]:
        rows = np.array(ends)
        return [int(self.state.columns.requested(PODS)[rows] @ self._under_used(rows))]
